"""Files on a local disk or behind an fsspec URL. Every name is literal, and every write atomic.

fsspec's `rm`, `mv`, `copy` and `cat` read [, ? and * as patterns, so that removing run[1].zarr
removes run1.zarr. Only this module may change a remote file, and it gives them no such name.
"""

import contextlib
import glob
import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, TypeVar
from urllib.parse import urlsplit

import numpy as np

from outsift.storage.errors import InputError

F = TypeVar("F")
T = TypeVar("T")
PARTIAL = ".partial"
AT_ONCE = 16  # requests to an object store that one caller keeps in flight
_CACHE_LINE = 64  # bytes; a vector load that spans two takes twice as long
_ABSENT = (FileNotFoundError, NotADirectoryError)


def is_local(url: str) -> bool:
    return "://" not in url


def normalise(url: str | os.PathLike[str]) -> str:
    """A name that means the same to a worker in another working directory."""
    url = os.fspath(url).removeprefix("file://").removeprefix("local://")
    return os.path.abspath(os.path.expanduser(url)) if is_local(url) else url.rstrip("/")


def absolute(url: str | os.PathLike[str]) -> str:
    """`normalise` a name that the user gave, and refuse it unless it is safe to record."""
    url = normalise(url)
    for link in [] if is_local(url) else url.split("::"):
        parts = urlsplit(link)
        # Azure writes its container before the @; elsewhere a bare user name may be a token.
        named = parts.username and not parts.scheme.startswith("abfs")
        keyed = re.search(r"[?&][\w.-]+=", f"?{parts.query}")  # Any other ? is a glob's.
        if named or parts.password or keyed or (parts.query and "http" in parts.scheme):
            raise InputError(
                f"A {parts.scheme}:// URL holds credentials or a query string, which would be "
                "recorded with the run. Give the plain URL and set credentials in the environment."
            )
    return url


def resolved(url: str) -> str:
    """The name without links, and without a cache or an archive before it, in one spelling."""
    if not is_local(url):
        url = normalise(url.rpartition("::")[2])
    if is_local(url):
        return os.path.realpath(url)
    with contextlib.suppress(OSError):
        remote, path = filesystem(url)
        if url.partition("://")[2] == path:  # s3a://bucket is s3://bucket
            return str(remote.unstrip_protocol(path))
    return url


def parent(url: str) -> str:
    """The folder that holds a file; of a link, the folder that holds what it leads to."""
    return os.path.dirname(os.path.realpath(url) if os.path.islink(url) else url)


def lineage(folder: str) -> list[str]:
    """A folder and those above it, up to the root or the bucket."""
    folders: list[str] = []
    while folder not in folders[-1:] and not folder.endswith(":"):
        folders.append(folder)
        folder = os.path.dirname(folder)
    return folders


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path within it."""
    import fsspec

    # Other processes write here too, so a cached listing would soon be wrong.
    options: dict[str, Any] = {"use_listings_cache": False}
    if url.startswith(("s3://", "s3a://")):
        # All of a process's tasks share the connections, of which there are ten by default.
        chosen = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": 8 * AT_ONCE, **chosen}
    try:
        return fsspec.core.url_to_fs(url, **options)
    except (ImportError, ValueError) as error:
        raise OSError(str(error)) from error


@contextlib.contextmanager
def _remote(url: str) -> Iterator[tuple[Any, str]]:
    """`filesystem`, with whatever its library raises turned into an OSError."""
    try:
        yield filesystem(url)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # no credentials, no connection
        raise OSError(str(error)) from error


def each(function: Callable[[F], T], files: Sequence[F], url: Callable[[F], str] = str) -> list[T]:
    """`function` of each file; of remote ones several at a time, since each call mostly waits."""
    if len(files) < 2 or is_local(url(files[0])):
        return [function(file) for file in files]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(function, files))


def exists(url: str) -> bool:
    if is_local(url):
        return os.path.exists(url)
    return size(url) is not None


def is_folder(url: str) -> bool:
    if is_local(url):
        return os.path.isdir(url)
    with _remote(url) as (remote, path):
        return bool(remote.isdir(path))


def size(url: str) -> int | None:
    """A file's bytes; 0 for a folder; None if there is neither."""
    try:
        if is_local(url):
            return 0 if os.path.isdir(url) else os.path.getsize(url)
        with _remote(url) as (remote, path):
            return int(remote.size(path) or 0)
    except _ABSENT:
        return None


def names(url: str) -> list[str]:
    """What a folder holds; nothing if it does not exist."""
    try:
        if is_local(url):
            return os.listdir(url)
        with _remote(url) as (remote, path):
            held = {name.rstrip("/") for name in remote.ls(path, detail=False)}
        # An object store lists the folder itself if a console made a marker for it.
        return [name.rpartition("/")[2] for name in held - {path}]
    except _ABSENT:
        return []


def tree(url: str) -> list[str]:
    """The files at any depth of a folder, relative to it. Links to folders are not followed."""
    if not is_local(url):
        with _remote(url) as (remote, path):
            return [name[len(path) + 1 :] for name in remote.find(path) if name != path]
    walk = () if os.path.islink(url) else os.walk(url)
    return [f"{folder}/{name}"[len(url) + 1 :] for folder, _, held in walk for name in held]


def subfolders(path: str) -> Iterator[str]:
    """A local folder, the folders at any depth of it, and the links to folders, unfollowed."""
    yield path
    for folder, held, _ in os.walk(path):
        yield from (f"{folder}/{name}" for name in held)


def open_file(url: str, read_ahead: bool = True) -> IO[bytes]:
    if is_local(url):
        return open(url, "rb")
    remote, path = filesystem(url)
    cache = "readahead" if read_ahead else "none"
    return remote.open(path, "rb", block_size=4 << 20, cache_type=cache)


def read(url: str) -> np.ndarray | None:
    """The file's bytes, writable and aligned for any type; None if there is no such file."""
    try:
        if not is_local(url):
            with _remote(url) as (remote, path):
                return np.frombuffer(_download(remote, path), np.uint8).copy()
        with open(url, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            room = np.empty(size + _CACHE_LINE, np.uint8)
            data = room[-room.ctypes.data % _CACHE_LINE :][:size]
            return data[: file.readinto(data.data)]
    except _ABSENT:
        return None


def _download(remote: Any, path: str) -> bytes:
    try:
        return remote.cat_file(path, start=0)  # Without a range, s3fs first asks for the size.
    except FileNotFoundError:
        raise
    except OSError:  # An empty file has no range.
        return remote.cat_file(path)


def write(url: str, pieces: Sequence[Any]) -> None:
    """Store these buffers, one after the other, as one file, no more open than its folder."""
    if not is_local(url):
        with _remote(url) as (remote, path):
            remote.pipe_file(path, b"".join(pieces))
        return
    partial = f"{url}.{os.urandom(4).hex()}{PARTIAL}"
    try:
        with open_new(partial, make_folder(os.path.dirname(url))) as file:
            file.writelines(pieces)
        os.replace(partial, url)
    except BaseException:
        delete([partial])
        raise


def open_new(url: str, mode: int) -> IO[bytes]:
    """Start a file that has at most these permissions from its first byte on."""
    if is_local(url):
        return open(url, "xb", opener=lambda path, flags: os.open(path, flags, mode & 0o666))
    with _remote(url) as (remote, path):
        return remote.open(path, "wb")


def make_folder(path: str) -> int:
    """Make a local folder if need be, no more open than its parent. Returns its permissions."""
    try:
        return os.stat(path).st_mode & 0o777
    except FileNotFoundError:
        mode = make_folder(os.path.dirname(path))
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, mode)
    return mode


def move(pairs: Sequence[tuple[str, str]]) -> None:
    """Move each source to its target, unless an earlier attempt did."""
    if pairs and not is_local(pairs[0][0]):
        each(_copy, pairs, lambda pair: pair[0])
        delete([source for source, _ in pairs])
        return
    for source, target in pairs:
        make_folder(os.path.dirname(target))
        with contextlib.suppress(FileNotFoundError):
            os.replace(source, target)


def _copy(pair: tuple[str, str]) -> None:
    with contextlib.suppress(FileNotFoundError), _remote(pair[0]) as (remote, source):
        remote.cp_file(source, filesystem(pair[1])[1])


def delete(urls: Sequence[str]) -> None:
    """Delete those of these files that exist. Of a link, the link itself goes."""
    if len(urls) > 1 and not is_local(urls[0]) and not any(map(glob.has_magic, urls)):
        # One request for them all. Some file systems stop at the first that is absent.
        with contextlib.suppress(FileNotFoundError), _remote(urls[0]) as (remote, _):
            remote.rm([filesystem(url)[1] for url in urls])
            return
    each(_delete, urls)


def _delete(url: str) -> None:
    with contextlib.suppress(*_ABSENT):
        if is_local(url):
            os.unlink(url)
        else:
            with _remote(url) as (remote, path):
                remote.rm_file(path)


def delete_tree(url: str, chosen: Callable[[list[str]], list[str]] = list) -> None:
    """Delete those files of a folder's `tree` that are chosen, and the folders left empty."""
    delete([f"{url}/{name}" for name in chosen(tree(url))])
    if is_local(url) and not os.path.islink(url):
        for folder, _, _ in os.walk(url, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def remove(urls: Sequence[str]) -> None:
    """Delete these files or whole folders. Of a link, the link itself goes."""
    folders = each(lambda url: is_folder(url) and not os.path.islink(url), urls)
    delete([url for url, folder in zip(urls, folders, strict=True) if not folder])
    each(delete_tree, list(itertools.compress(urls, folders)))


def free_bytes(url: str) -> int | None:
    """The room left on the disk that would hold this path; None for an object store."""
    if not is_local(url):
        return None
    while not os.path.exists(url):
        url = os.path.dirname(url)
    return shutil.disk_usage(url).free


def used_bytes(folder: str) -> int:
    return sum(size(f"{folder}/{name}") or 0 for name in tree(folder))
