"""Permissions that let no one read a result who could not read what it was made from."""

import contextlib
import os
import stat
from collections.abc import Iterable

from outsift.storage import fs

_OWNER, _GROUP, _OTHERS = 0o700, 0o070, 0o007
_READ, _ENTER = 0o444, 0o111


def widest_mode(target: str, sources: Iterable[str]) -> int:
    """The permissions that a new local file or folder may have; the umask narrows them further.

    A source is also hidden by any closed folder above it, unless the target lies in there too.
    Who can read an object store is unknown, so what comes from one is for its owner alone.
    """
    real = os.path.realpath(target)
    group, mode, parents = _group_of(real), 0o777, set()
    for source in sources:
        if not fs.is_local(source):
            mode &= 0o777 if source.startswith(("http://", "https://")) else _OWNER
            continue
        with contextlib.suppress(OSError):
            status = os.stat(source)
            mode &= _admitted(status, _ENTER if stat.S_ISDIR(status.st_mode) else _READ, group)
            parents.add(fs.parent(source))
    above = {folder for parent in parents for folder in fs.lineage(os.path.realpath(parent))}
    for folder in above - set(fs.lineage(os.path.dirname(real))):
        mode &= _admitted(os.stat(folder), _ENTER, group)
    return mode


def _admitted(status: os.stat_result, right: int, group: int) -> int:
    """All the permissions of each class of the target's users that has this right to a source."""
    in_group, others = (bool(status.st_mode & right & users) for users in (_GROUP, _OTHERS))
    if status.st_gid != group:  # Either class may then hold users of both of the source's.
        in_group = others = in_group and others
    return _OWNER | _GROUP * in_group | _OTHERS * others


def _group_of(target: str) -> int:
    """The group that a folder has, or that a new file or folder will have."""
    nearest = next(path for path in fs.lineage(target) if os.path.isdir(path))
    status = os.stat(nearest)
    inherited = nearest == target or status.st_mode & stat.S_ISGID or not hasattr(os, "getegid")
    return status.st_gid if inherited else os.getegid()
