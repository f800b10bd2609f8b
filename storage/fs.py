"""Whole objects on a local disk or behind an fsspec URL. Every write is atomic."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F")
T = TypeVar("T")
PARTIAL = ".partial"
_AT_ONCE = 16


def is_local(url: str) -> bool:
    return "://" not in url


def normalise(url: str | os.PathLike[str]) -> str:
    """A name that means the same to a worker in another working directory."""
    url = os.fspath(url).removeprefix("file://")
    return os.path.abspath(os.path.expanduser(url)) if is_local(url) else url.rstrip("/")


@contextlib.contextmanager
def _remote(url: str) -> Iterator[Any]:
    """The URL's file system. Whatever its library raises becomes an OSError."""
    import fsspec

    try:
        # Other processes write here too, so a cached listing would soon be wrong.
        yield fsspec.core.url_to_fs(url, use_listings_cache=False)[0]
    except (OSError, MemoryError):
        raise
    except Exception as error:  # a missing package, no credentials, no connection
        raise OSError(str(error)) from error


def each(function: Callable[[F], T], files: Sequence[F], url: Callable[[F], str] = str) -> list[T]:
    """`function` of each file; of remote ones several at a time, since each call mostly waits."""
    if len(files) < 2 or is_local(url(files[0])):
        return [function(file) for file in files]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(function, files))


def size(url: str) -> int | None:
    """An object's bytes; 0 for a folder; None if there is neither."""
    try:
        if is_local(url):
            return 0 if os.path.isdir(url) else os.path.getsize(url)
        with _remote(url) as remote:
            return int(remote.size(url) or 0)
    except (FileNotFoundError, NotADirectoryError):
        return None


def read(url: str) -> np.ndarray | None:
    """The object's bytes, writable and aligned for any type; None if there is no such object."""
    try:
        if not is_local(url):
            with _remote(url) as remote:
                return np.frombuffer(remote.cat_file(url), np.uint8).copy()
        with open(url, "rb") as file:
            data = np.empty(os.fstat(file.fileno()).st_size, np.uint8)
            return data[: file.readinto(data.data)]
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(url: str, pieces: Sequence[Any]) -> None:
    """Store these buffers, one after the other, as one object."""
    if not is_local(url):
        with _remote(url) as remote:
            remote.pipe_file(url, b"".join(pieces))
        return
    folder, partial = os.path.dirname(url), f"{url}.{os.urandom(4).hex()}{PARTIAL}"
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
    try:
        with open(partial, "wb") as file:
            file.writelines(pieces)
        os.replace(partial, url)
    except BaseException:
        delete([partial])
        raise


def names(url: str) -> list[str]:
    """What a folder holds; nothing if it does not exist."""
    try:
        if is_local(url):
            return os.listdir(url)
        with _remote(url) as remote:
            return [path.rstrip("/").rpartition("/")[2] for path in remote.ls(url, detail=False)]
    except FileNotFoundError:
        return []


def move(pairs: Sequence[tuple[str, str]]) -> None:
    """Move each source to its target, unless an earlier attempt did."""
    if pairs and not is_local(pairs[0][0]):
        sources, targets = map(list, zip(*pairs, strict=True))
        with _remote(sources[0]) as remote:
            remote.copy(sources, targets, on_error="ignore")  # ignores only "not found"
        delete(sources)
        return
    for source, target in pairs:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.replace(source, target)


def delete(urls: Sequence[str]) -> None:
    """Delete those of these objects that exist."""
    each(lambda url: _delete(url, os.unlink, lambda remote: remote.rm_file(url)), urls)


def delete_tree(url: str) -> None:
    _delete(url, shutil.rmtree, lambda remote: remote.rm(url, recursive=True))


def _delete(url: str, locally: Callable[[str], None], remotely: Callable[[Any], None]) -> None:
    with contextlib.suppress(FileNotFoundError):
        if is_local(url):
            locally(url)
        else:
            with _remote(url) as remote:
                remotely(remote)


def free_bytes(url: str) -> int | None:
    """The room left on the disk that would hold this path; None for an object store."""
    if not is_local(url):
        return None
    while not os.path.exists(url):
        url = os.path.dirname(url)
    return shutil.disk_usage(url).free


def used_bytes(folder: str) -> int:
    paths = (f"{parent}/{name}" for parent, _, held in os.walk(folder) for name in held)
    return sum(map(os.path.getsize, paths))
