"""The one check on where outsift may write: stores, exports and reports all pass through it.

It compares files, not names: a link, another spelling of a URL or another case on a file system
that ignores case does not get past it. What it is told can only make it refuse more.
"""

import contextlib
import os
import stat
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property

from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.output import Output, partial_stem, partials_in
from outsift.storage.permissions import widest_mode
from outsift.storage.readers.walking import Walker, would_find
from outsift.storage.run.group import ZARR_MARKERS, is_run, zarr_keys

Location = str | os.PathLike[str]


class Guard:
    """Protects every run, and what is being read. All are given by their absolute names.

    `inputs` are files or Zarr stores; nothing that is admitted is more readable than any of them.
    `runs` are the runs that are read, and `folders` the folders and globs that must gain no file.
    `was_input` says whether a file is an input that has been given another name.
    """

    def __init__(
        self,
        inputs: Sequence[str] = (),
        runs: Sequence[str] = (),
        folders: Sequence[str] = (),
        was_input: Callable[[str], bool] = lambda path: False,
    ) -> None:
        self._inputs, self._runs, self._folders = list(inputs), list(runs), list(folders)
        self._was_input = was_input
        # An export of many files asks about the same few folders again and again.
        self._above, self._partials = cache(_survey), cache(partials_in)
        self._readers = cache(self._readers_of)
        self._modes: dict[str, int] = {}

    def output(self, location: Location, overwrite: bool) -> Output:
        """A place for one file, or for a Zarr store if its name ends in .zarr."""
        path = fs.absolute(location)
        folder, name = path.rsplit("/", 1)
        with _checking(path):
            self._require_apart(path)
            self._require_unread(path)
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
            repeated = Counter(names).most_common(1)[0][0]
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
        return self._inputs + metadata

    def _require_apart(self, path: str) -> None:
        """Refuse a path that is an input, or lies in an input or in any run."""
        # Of a link, both where it lies and where it leads count.
        folders = [
            f for near in {os.path.dirname(path), fs.parent(path)} for f in self._above(near)
        ]
        for folder, _, holds_run in folders:
            if holds_run:
                raise InputError(f"{path} is inside the run {folder}. Choose a place outside it.")
        if self._input_identities & {_identity(path), *(identity for _, identity, _ in folders)}:
            raise InputError(f"{path} is part of the run's input. Choose another name.")

    def _require_unread(self, path: str) -> None:
        """Refuse a file that the next run of the same input would read."""
        folder, name = path.rsplit("/", 1)
        for given, parts, between in self._readers(folder):
            if would_find(parts, [*between, name]):
                raise InputError(
                    f"{path} would become part of the run's input, {given}, and the next run "
                    "would read it too. Choose a place outside it."
                )

    def _readers_of(self, folder: str) -> list[tuple[str, list[str], list[str]]]:
        """The inputs that start at or above a folder: each, its glob's parts, and the way down."""
        ways = [
            (_identity(above), [name for name in near[len(above) :].split("/") if name])
            for near in {folder, fs.resolved(folder)}
            for above in fs.lineage(near)
        ]
        return [
            (given, parts, between)
            for given, start, parts in self._starts
            for identity, between in ways
            if identity == start
        ]

    @cached_property
    def _starts(self) -> list[tuple[str, Hashable, list[str]]]:
        splits = ((given, *Walker().split(given)) for given in self._folders)
        return [(given, _identity(start), parts) for given, start, parts in splits]

    def _require_nothing_within(self, folder: str) -> None:
        identity = _identity(folder)
        for parent, path in {fs.parent(path): path for path in self._inputs + self._runs}.items():
            if identity in map(_identity, fs.lineage(fs.resolved(parent))):
                raise InputError(f"{folder} holds {path}, which is read. Choose another name.")

    def _require_replaceable(self, path: str, overwrite: bool) -> None:
        if fs.is_folder(path):
            if is_run(path):
                raise InputError(f"{path} is a run, and nothing is written inside the run.")
            if not path.lower().endswith(".zarr") or not set(ZARR_MARKERS) & set(fs.names(path)):
                raise InputError(f"{path} is a folder. Give the name of a file to write.")
            self._require_nothing_within(path)
            files = fs.tree(path)
            for name in set(files) - set(zarr_keys(files)):
                if not name.endswith(".DS_Store"):
                    raise InputError(f"{path} also holds {name}, so it is not replaced.")
        elif fs.is_local(path) and os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"{path} is a pipe or device. Give the name of a file to write.")
        if self._was_input(path):
            raise InputError(f"{path} is part of the run's input, moved. Choose another name.")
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


def _survey(folder: str) -> list[tuple[str, Hashable, bool]]:
    """This folder and each above it, with its identity and whether it is a run."""
    return fs.each(lambda f: (f, _identity(f), is_run(f)), fs.lineage(fs.resolved(folder)))


def _identity(url: str) -> Hashable:
    """Equal for two names of one file or folder."""
    path = url if fs.is_local(url) else fs.resolved(url)
    with contextlib.suppress(OSError):
        if fs.is_local(path) and (status := os.stat(path)).st_ino:
            return status.st_dev, status.st_ino
    return fs.resolved(url)
