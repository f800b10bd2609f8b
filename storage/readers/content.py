"""A checksum of local files, which tells a copy from a replacement of the same size and time."""

import os
import zlib
from collections.abc import Iterator, Sequence

from outsift.storage import fs
from outsift.storage.errors import reading
from outsift.storage.readers import registry
from outsift.storage.readers.listing import InputFile, zarr_files

_MOST_BYTES = 1 << 24  # Shared by all files, so that the cost does not grow with the input.
_MOST_FILES = 1 << 13
_STRETCH_BYTES = 1 << 18


def checksum(inputs: Sequence[InputFile]) -> str:
    """Of all of a small input, and otherwise of stretches from the start to the end of each file.

    Remote files are passed over: an object store's stamp already follows the content.
    """
    files = [
        file
        for given in inputs
        if fs.is_local(given.path)
        for file in (zarr_files(given.path) if given.format == registry.ZARR.name else [given])
    ]
    files = files[:: len(files) // _MOST_FILES + 1]
    whole, total = sum(file.size for file in files) <= _MOST_BYTES, 0
    for file in files:
        for stretch in _stretches(file, _MOST_BYTES if whole else _MOST_BYTES // len(files)):
            total = zlib.crc32(stretch, total)
    return f"{total:08x}"


def _stretches(file: InputFile, most_bytes: int) -> Iterator[bytes]:
    count = 1 if file.size <= most_bytes else max(most_bytes // _STRETCH_BYTES, 2)
    size = min(file.size, most_bytes // count)
    with reading(file.path), open(file.path, "rb", buffering=0) as stream:
        for n in range(count):
            yield os.pread(stream.fileno(), size, (file.size - size) * n // max(count - 1, 1))
