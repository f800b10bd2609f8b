"""Permissions that let no one read a result who could not read what it was made from."""

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from outsift.storage import fs

_OWNER, _GROUP, _OTHERS = 0o700, 0o070, 0o007
_READ, _ENTER = 0o444, 0o111


def widest_mode(target: str, sources: Iterable[str]) -> int:
    """The permissions that a new local file or folder may have; the umask narrows them further.

    A source is also hidden by any closed folder above it, unless the target lies in there too.
    Who can read an object store is unknown, so what comes from one is for its owner alone.
    """
    real = Path(os.path.realpath(target))
    group, seen, mode = _group_of(real), set(real.parents), 0o777
    for source in sources:
        if not fs.is_local(source):
            mode &= 0o777 if source.startswith(("http://", "https://")) else _OWNER
            continue
        path = Path(os.path.realpath(source))
        with contextlib.suppress(OSError):
            mode &= _admitted(path.stat(), _ENTER if path.is_dir() else _READ, group)
            for folder in set(path.parents) - seen:
                mode &= _admitted(folder.stat(), _ENTER, group)
                seen.add(folder)
    return mode


def _admitted(status: os.stat_result, right: int, group: int) -> int:
    """All the permissions of each class of the target's users that has this right to a source."""
    in_group, others = (bool(status.st_mode & right & users) for users in (_GROUP, _OTHERS))
    if status.st_gid != group:  # Either class may then hold users of both of the source's.
        in_group = others = in_group and others
    return _OWNER | _GROUP * in_group | _OTHERS * others


def _group_of(target: Path) -> int:
    """The group that a folder has, or that a new file or folder will have."""
    nearest = next(path for path in (target, *target.parents) if os.path.isdir(path))
    status = nearest.stat()
    inherited = nearest == target or status.st_mode & stat.S_ISGID or not hasattr(os, "getegid")
    return status.st_gid if inherited else os.getegid()
