"""Where an export or a report may be written."""

import contextlib
import os

from outsift.run import Run
from outsift.storage.errors import InputError
from outsift.storage.fs import is_local
from outsift.storage.readers.files import absolute, exists
from outsift.storage.readers.listing import list_files


def checked(run: Run, location: str | os.PathLike[str], overwrite: bool) -> str:
    """The absolute path, if writing there loses nothing that the user has not given up."""
    path = absolute(os.fspath(location))
    for store in filter(None, (run.store.url, run.summary.get("reference"))):
        if _within(path, store):
            raise InputError(f"{path} is inside the run {store}. Choose a place outside it.")
    if is_local(path) and os.path.isdir(path):
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if any(_within(path, file) for file in _input_files(run)):
        raise InputError(f"{path} is part of the run's input. Choose another name.")
    if exists(path) and not overwrite:
        raise InputError(f"{path} exists. Add --overwrite to replace it, or choose another name.")
    return path


def _input_files(run: Run) -> list[str]:
    files = []
    for given in run.summary["inputs"]:
        with contextlib.suppress(InputError):  # Input that is gone needs no protection.
            files += [file.path for file in list_files([given])]
    return files


def _within(path: str, place: str) -> bool:
    if is_local(path) and is_local(place):
        path, place = os.path.realpath(path), os.path.realpath(place)
        # A file system that ignores case has other names for the same file.
        with contextlib.suppress(OSError):
            if os.path.samefile(path, place):
                return True
    return f"{path}/".startswith(f"{place}/")
