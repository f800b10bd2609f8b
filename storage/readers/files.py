"""Reading and writing single files, local or behind a URL, compressed or not."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any
from urllib.parse import urlsplit

import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.fs import PARTIAL, delete, is_local, normalise

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz", ".zip": "zip"}


def absolute(path: str | os.PathLike[str]) -> str:
    """The form of a path or URL that means the same on every worker and is safe to record."""
    path = normalise(path)
    if is_local(path):
        return path
    for link in path.split("::"):
        url = urlsplit(link)
        # Azure writes its container before the @; elsewhere a bare user name may be a token.
        named = url.username and not url.scheme.startswith("abfs")
        if named or url.password or "=" in url.query or (url.query and "http" in url.scheme):
            raise InputError(
                f"A {url.scheme}:// URL holds credentials or a query string, which would be "
                "recorded with the run. Give the plain URL and set credentials in the environment."
            )
    return path


def filesystem(path: str) -> tuple[Any, str]:
    """The fsspec file system of a path, and the path within it."""
    import fsspec

    try:
        fs, inner = fsspec.core.url_to_fs(path)
        # A cached listing would hide a file that changed since this process last looked.
        fs.invalidate_cache()
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {path}: {error}") from error
    return fs, inner


def suffixes(path: str) -> tuple[str, str | None]:
    """The format suffix and the compression of a file name: ('.csv', 'gzip') for a.csv.gz."""
    stem, suffix = os.path.splitext(path.lower())
    if suffix in CODECS:
        return os.path.splitext(stem)[1], CODECS[suffix]
    return suffix, None


def open_file(path: str, read_ahead: bool = True) -> IO[bytes]:
    if is_local(path):
        return open(path, "rb")
    fs, inner = filesystem(path)
    return fs.open(
        inner, "rb", block_size=4 << 20, cache_type="readahead" if read_ahead else "none"
    )


def decompressed(file: IO[bytes], codec: str | None) -> IO[bytes]:
    if codec is None:
        return file
    if codec == "xz":
        import lzma

        return lzma.open(file)
    if codec == "zip":
        import zipfile

        archive = zipfile.ZipFile(file)
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise ValueError(f"the archive holds {len(names)} files, not one; unpack it first")
        return archive.open(names[0])
    return pa.CompressedInputStream(file, codec)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Report a library's complaint about a file as an error that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Every codec and file system has exception types of its own.
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}") from error


def exists(path: str) -> bool:
    if is_local(path):
        return os.path.exists(path)
    fs, inner = filesystem(path)
    return bool(fs.exists(inner))


@contextmanager
def create_file(path: str) -> Iterator[IO[bytes]]:
    """Write a file that appears under its name only once it is complete."""
    folder, name = os.path.split(path)
    draft = f"{folder}/.{name[:100]}.{os.urandom(4).hex()}{PARTIAL}"
    fs = None if is_local(path) else filesystem(path)[0]
    try:
        if fs is None:
            os.makedirs(folder or "/", exist_ok=True)
        file = (fs.open if fs else open)(draft, "wb")
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"Cannot write into {folder}: {error.strerror or error}") from error
    try:
        with file:
            yield file
        (fs.mv if fs else os.replace)(draft, path)
    except BaseException:
        delete([draft])
        raise
