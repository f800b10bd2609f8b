"""Finding the files that a folder or a glob means, on a local disk or behind a URL."""

import glob
import os
import stat
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from outsift.storage import fs
from outsift.storage.compression import suffixes
from outsift.storage.errors import InputError
from outsift.storage.readers import registry
from outsift.storage.run.group import ZARR_MARKERS, is_run

# What file systems call a file's version, and its time. The first that a file has is used.
_VERSION_KEYS = ("ETag", "etag", "generation")
_TIME_KEYS = ("mtime", "LastModified", "last_modified", "Last-Modified", "created")


class InputFile(NamedTuple):
    """A file or a whole Zarr store.

    `stamp` changes when it is edited, and survives a move. `revision` also changes when it is
    replaced by another of the same size and time; it is empty where that cannot be known.
    """

    path: str
    size: int
    stamp: str
    format: str = ""
    revision: str = ""


class Entry(NamedTuple):
    path: str
    is_folder: bool
    info: dict[str, Any] | None = None  # what a remote listing said of it

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Walker:
    """Lists each folder once. Local paths bypass fsspec, which is slow to import."""

    def __init__(self) -> None:
        self.listed: dict[str, list[Entry]] = {}

    def entry(self, path: str) -> Entry | None:
        """What has exactly this name."""
        if fs.is_local(path):
            return Entry(path, os.path.isdir(path)) if os.path.exists(path or "/") else None
        remote, inner = fs.filesystem(path)
        try:
            info = remote.info(inner)
        except FileNotFoundError:
            return None
        # Some tools mark a folder with an empty file of the same name.
        marker = info["size"] == 0 and not _is_web(path) and bool(self.children(path))
        return Entry(path, info["type"] == "directory" or marker, info)

    def children(self, folder: str) -> list[Entry]:
        if folder not in self.listed:
            self.listed[folder] = (_local if fs.is_local(folder) else _remote)(folder)
        return self.listed[folder]

    def is_zarr(self, folder: str) -> bool:
        return any(entry.name in ZARR_MARKERS for entry in self.children(folder))

    def folders(self, root: str) -> list[str]:
        """`root` and the visible folders at any depth. A Zarr store is named, but not entered."""
        found, level = [], [root]
        while level:
            found += level
            fs.each(self.children, level)
            entered = [folder for folder in level if not self.is_zarr(folder)]
            level = [
                entry.path
                for folder in entered
                for entry in self.children(folder)
                if entry.is_folder and not is_hidden(entry.name) and not _leads_back(entry, root)
            ]
        return found

    def matches(self, pattern: str) -> list[Entry]:
        """What a glob matches. The folders that it starts with are literal, if they exist."""
        base, parts = self._literal_start(pattern)
        found = [Entry(base, True)]
        for number, part in enumerate(parts, 1):
            folders = [e.path for e in found if e.is_folder]
            if number > 1:
                folders = [folder for folder in folders if not self.is_run(folder)]
            if part == "**":
                if number < len(parts):  # At the end, each folder stands for all that is in it.
                    folders = [below for folder in folders for below in self.folders(folder)]
                found = [Entry(folder, True) for folder in folders]
            else:
                held = fs.each(self.children, folders)
                found = [entry for entries in held for entry in entries if _fits(entry, part)]
        return sorted(found, key=lambda entry: entry.path)

    def split(self, path: str) -> tuple[str, list[str]]:
        """The folder that a folder or a glob starts from, and the glob's further parts."""
        literal = self.entry(path) or not glob.has_magic(path)
        return (path, []) if literal else self._literal_start(path)

    def is_run(self, folder: str) -> bool:
        return self.is_zarr(folder) and is_run(folder)

    def _literal_start(self, pattern: str) -> tuple[str, list[str]]:
        parts = pattern.split("/")
        end = next(n for n, part in enumerate(parts) if glob.has_magic(part))
        for stop in range(end + 1, len(parts)):
            if glob.has_magic(parts[stop - 1]) and not fs.is_folder("/".join(parts[:stop])):
                break
            end = stop
        return "/".join(parts[:end]), parts[end:]


def describe(entry: Entry) -> InputFile:
    path, info = entry.path, entry.info
    if fs.is_local(path):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(
                f"{path} is a pipe or device, and input is read twice. Save it to a file."
            )
        revision = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_ctime_ns}"
        return InputFile(path, status.st_size, str(status.st_mtime_ns), revision=revision)
    if info is None or info["size"] is None:  # A web page's links come without sizes.
        remote, inner = fs.filesystem(path)
        info = remote.info(inner)
    if info["size"] is None:
        raise InputError(
            f"The server does not give the size of {path}, so it cannot be read in parts. "
            "Download it first."
        )
    if isinstance(created := info.get("created"), datetime):  # A listing gives it as a number.
        info = {**info, "created": created.timestamp()}
    version, time = (
        next((str(info[key]) for key in keys if info.get(key)), "")
        for keys in (_VERSION_KEYS, _TIME_KEYS)
    )
    # Web servers make their ETags from the size and the time.
    revision = "" if _is_web(path) else version
    return InputFile(path, info["size"], version or time, revision=revision)


def all_files(folder: str) -> list[InputFile]:
    """Every file at any depth, hidden or not."""
    if fs.is_local(folder):
        held = _local(folder)
        return [f for e in held for f in (all_files(e.path) if e.is_folder else [describe(e)])]
    remote, inner = fs.filesystem(folder)
    found = remote.find(inner, detail=True).items()
    return [describe(Entry(folder + name[len(inner) :], False, info)) for name, info in found]


def is_hidden(name: str) -> bool:
    """Spark and Hive hide names with an underscore too, but not partitions such as _day=1."""
    return name.startswith((".", "_")) and "=" not in name


def is_table(name: str) -> bool:
    return registry.by_suffix(suffixes(name)[0]) is not None


def would_find(parts: list[str], names: list[str]) -> bool:
    """Whether a new file, at these names below a folder, would be read by a glob's `parts`."""
    if not names:
        return not parts
    if not parts:
        data = is_table(names[-1]) or suffixes(names[-1])[0] in ("", ".zarr")
        return data and not any(map(is_hidden, names))
    if parts[0] == "**":
        deeper = len(names) > 1 and not is_hidden(names[0]) and would_find(parts, names[1:])
        return deeper or would_find(parts[1:], names)
    return _fits(Entry(names[0], len(names) > 1), parts[0]) and would_find(parts[1:], names[1:])


def _fits(entry: Entry, pattern: str) -> bool:
    name = entry.name
    if name == pattern:
        return True
    # A wildcard passes over what is hidden, except a table of the user's own such as _old.csv.
    own = name.startswith("_") and not entry.is_folder and is_table(name)
    hidden = (is_hidden(name) or name.startswith(".")) and not own and name[0] != pattern[0]
    return not hidden and fnmatchcase(name, pattern)


def _leads_back(entry: Entry, root: str) -> bool:
    """Whether this is a link, such as latest -> 2024, through which rows would be read twice."""
    if not (fs.is_local(root) and os.path.islink(entry.path)):
        return False
    target, root = os.path.realpath(entry.path), os.path.realpath(root or "/")
    shared = os.path.commonpath([target, root])
    return shared == target or (
        shared == root and not any(map(is_hidden, target[len(root) :].split("/")))
    )


def _is_web(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def _local(folder: str) -> list[Entry]:
    try:
        with os.scandir(folder or "/") as held:
            return [Entry(f"{folder}/{entry.name}", entry.is_dir()) for entry in held]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _remote(folder: str) -> list[Entry]:
    remote, inner = fs.filesystem(folder)
    try:
        held = remote.ls(inner, detail=True)
    except FileNotFoundError:
        return []
    entries: dict[str, Entry] = {}
    # Consoles and Hadoop mark a folder with an empty file: NAME/, NAME or NAME_$folder$.
    for info in sorted(held, key=lambda info: info["type"] == "directory"):
        path = info["name"].rstrip("/")
        if path != inner.rstrip("/") and not path.endswith("_$folder$"):
            name = path.rpartition("/")[2]
            is_folder = info["type"] == "directory" or info["name"].endswith("/")
            entries[name] = Entry(f"{folder}/{name}", is_folder, info)
    return list(entries.values())
