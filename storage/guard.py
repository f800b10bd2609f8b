"""The one check on where outsift may write: stores, exports and reports all pass through it.

It compares files, not names: a link, another spelling of a URL or another case on a file system
that ignores case does not get past it. What it is told can only make it refuse more.
"""

import contextlib
import os
import stat
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, cached_property

from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.output import Output, partial_stem, partials_in
from outsift.storage.permissions import widest_mode
from outsift.storage.run.group import ZARR_MARKERS, Group

Location = str | os.PathLike[str]


class Guard:
    """Protects every run, and these inputs: files or Zarr stores, by their absolute names.

    What it admits is no more readable than any of the inputs, or of the `runs` that are read.
    """

    def __init__(self, inputs: Sequence[str] = (), runs: Sequence[str] = ()) -> None:
        self._inputs, self._runs = list(inputs), list(runs)
        # An export of many files asks about the same few folders again and again.
        self._is_run, self._partials = cache(_is_run), cache(partials_in)
        self._modes: dict[str, int] = {}

    def output(self, location: Location, overwrite: bool) -> Output:
        """A place for one file, or for a Zarr store if its name ends in .zarr."""
        path = fs.absolute(location)
        folder, name = path.rsplit("/", 1)
        with _checking(path):
            self._require_apart(path)
            taken = os.path.lexists(path) if fs.is_local(path) else fs.exists(path)
            if taken:
                self._require_replaceable(path, overwrite)
            stale = tuple(self._partials(folder).get(partial_stem(name), ()))
            return Output(path, self._output_mode(path, folder), overwrite, stale)

    def folder(self, location: Location, names: Sequence[str], overwrite: bool) -> list[Output]:
        """A place for each of these files in a folder. If one is refused, none is written."""
        folder = fs.absolute(location)
        for name in names:
            if {"", ".", ".."} & set(name.split("/")):
                raise InputError(f"{name!r} is not the name of a file inside {folder}.")
        if len(set(names)) < len(names):
            repeated = max(names, key=names.count)
            raise InputError(f"Two files would be written to {folder}/{repeated}.")
        paths = [f"{folder}/{name}" for name in names]
        return fs.each(lambda path: self.output(path, overwrite), paths)

    def store(self, url: str) -> int:
        """Check a place for a run's store, and return the widest permissions that it may have."""
        with _checking(url):
            if _identity(url) in {_identity(run) for run in self._runs}:
                raise InputError(
                    "New rows need a store of their own, not that of the finished run."
                )
            self._require_apart(url)
            self._require_nothing_within(url)
            return widest_mode(url, self._sources) if fs.is_local(url) else 0o777

    @cached_property
    def _input_identities(self) -> set[Hashable]:
        return set(map(_identity, self._inputs))

    @cached_property
    def _sources(self) -> list[str]:
        """All whose permissions count. A Zarr store's metadata stands for the files in it."""
        folders = [path for path in self._inputs if fs.is_local(path) and os.path.isdir(path)]
        metadata = [f"{folder}/{name}" for folder in folders for name in ZARR_MARKERS]
        return self._inputs + self._runs + metadata

    def _require_apart(self, path: str) -> None:
        """Refuse a path that is an input, or lies in an input or in any run."""
        folders = _folders_above(path)
        if self._input_identities & set(map(_identity, [path, *folders])):
            raise InputError(f"{path} is part of the run's input. Choose another name.")
        for folder, is_run in zip(folders, fs.each(self._is_run, folders), strict=True):
            if is_run:
                raise InputError(f"{path} is inside the run {folder}. Choose a place outside it.")

    def _require_nothing_within(self, folder: str) -> None:
        identity = _identity(folder)
        # One input stands for all that share its folder, unless it is a link to elsewhere.
        for path in {os.path.dirname(_resolved(p)): p for p in self._inputs + self._runs}.values():
            if identity in map(_identity, _folders_above(path)):
                raise InputError(f"{folder} holds {path}, which is read. Choose another name.")

    def _require_replaceable(self, path: str, overwrite: bool) -> None:
        if fs.is_folder(path):
            if self._is_run(path):
                raise InputError(f"{path} is a run, and nothing is written inside the run.")
            if not path.lower().endswith(".zarr") or not set(ZARR_MARKERS) & set(fs.names(path)):
                raise InputError(f"{path} is a folder. Give the name of a file to write.")
            self._require_nothing_within(path)
            for name in fs.tree(path):
                if not _is_zarr_key(name):
                    raise InputError(f"{path} also holds {name}, so it is not replaced.")
        elif fs.is_local(path) and os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"{path} is a pipe or device. Give the name of a file to write.")
        if not overwrite:
            raise InputError(
                f"{path} exists. Add --overwrite to replace it, or choose another name."
            )

    def _output_mode(self, path: str, folder: str) -> int:
        if not fs.is_local(path):
            return 0o777
        if folder not in self._modes:
            self._modes[folder] = widest_mode(path, self._sources)
        if not os.path.exists(path):
            return self._modes[folder]
        return self._modes[folder] & widest_mode(path, [path]) & stat.S_IMODE(os.stat(path).st_mode)


@contextlib.contextmanager
def _checking(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror or error}") from error


def _resolved(url: str) -> str:
    """The name without links, caches or archives before it, in its file system's own spelling."""
    if not fs.is_local(url):
        url = fs.normalise(url.rpartition("::")[2])
    if fs.is_local(url):
        return os.path.realpath(url)
    with contextlib.suppress(OSError):
        remote, path = fs.filesystem(url)
        if "@" not in url and "://" not in path and url.partition("://")[2] == path:
            return str(remote.unstrip_protocol(path))
    return url


def _identity(url: str) -> Hashable:
    """Equal for two names of one file or folder."""
    url = _resolved(url)
    with contextlib.suppress(OSError):
        if fs.is_local(url) and (status := os.stat(url)).st_ino:
            return status.st_dev, status.st_ino
    return url


def _folders_above(url: str) -> list[str]:
    """The folders that hold a file; of a link, both those that hold it and what it leads to."""
    folders = []
    starts = [os.path.dirname(_resolved(url))]
    if fs.is_local(url):
        starts.append(os.path.realpath(os.path.dirname(url)))
    for folder in starts:
        while folder not in folders and not folder.endswith(":"):
            folders.append(folder)
            folder = os.path.dirname(folder)
    return folders


def _is_run(folder: str) -> bool:
    try:
        return "outsift_format" in (Group(folder).attributes() or {})
    except OSError:  # Credentials often reach one prefix of a bucket, and nothing above it.
        return False


def _is_zarr_key(name: str) -> bool:
    """Whether a file in a Zarr store is metadata or a chunk, and not part of a run kept there."""
    *folders, last = name.split("/")
    chunk = last.removeprefix("c").replace(".", "0").isdigit() or last == "c"
    return "stages" not in folders and (chunk or last.startswith((".z", ".DS_Store", "zarr.json")))
