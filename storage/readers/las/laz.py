"""LAZ compresses points in chunks, usually of 50,000, and each can be decoded on its own.

Chunks are decoded straight from their bytes, since laspy's `seek` gives wrong points in COPC.
lazrs holds the GIL, but spreads the chunks of one call over the cores.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import IO, NamedTuple

import lazrs
import numpy as np

from outsift.storage.readers.las.header import CorruptError, Header, read_bytes

MOST_CHUNK_BYTES = 1 << 28  # when decoded
_UNCHUNKED, _LAYERED = 1, 3  # kinds of compressor, in the first bytes of the LASzip VLR
CHUNK_SIZE = slice(12, 16)  # in that VLR
_ITEMS_START = 34  # in that VLR, of the list of the kinds and sizes of a point's parts
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}  # by kind of item; extra bytes have one layer each


class Chunk(NamedTuple):
    points: int
    size: int  # compressed, in bytes


class Layers:
    """From point format 6, a chunk is its first point, its count, and a layer for each field."""

    def __init__(self, laszip: bytes, point_size: int) -> None:
        items = struct.iter_unpack("<HH2x", laszip[_ITEMS_START:][: 6 * laszip[_ITEMS_START - 2]])
        count = sum(_LAYERS.get(kind, size) for kind, size in items)
        self._opening = struct.Struct(f"<{point_size}sI{count}I")  # ends with the layers' sizes

    def split(self, chunk: bytes) -> tuple[bytes, int, list[bytes]]:
        size = self._opening.size
        first, points, *sizes = self._opening.unpack(chunk[:size].ljust(size))
        ends = list(accumulate(sizes, initial=size))
        if ends[-1] > len(chunk):
            raise CorruptError("a chunk is shorter than it says")
        return first, points, [chunk[start:stop] for start, stop in pairwise(ends)]

    def join(self, first: bytes, points: int, layers: list[bytes]) -> bytes:
        return b"".join([self._opening.pack(first, points, *map(len, layers)), *layers])


def is_layered(laszip: bytes) -> bool:
    return laszip[0] == _LAYERED


def read_chunks(file: IO[bytes], header: Header, laszip: bytes) -> list[Chunk]:
    """The file's chunks with their true numbers of points. The first lies at `chunks_start`."""
    point_size = int(header.fields["point_size"])
    if len(laszip) < _ITEMS_START:
        raise CorruptError("its points are compressed, but no record says how")
    if laszip[0] == _UNCHUNKED:
        raise ValueError("it is an early LAZ without chunks. Write it again with laszip.")
    with _decoding("its compression is unknown"):
        vlr = lazrs.LazVlr(laszip)
    if vlr.item_size() != point_size:
        raise CorruptError("its header and its compression disagree on the size of a point")
    if not header.points:
        return []
    # A chunk starts with one whole point. Some writers end on a shorter one, which holds none.
    chunks = [chunk for chunk in _read_table(file, header, vlr) if chunk.size >= point_size]
    if not vlr.uses_variable_size_chunks():
        # The table counts the last chunk as full.
        full = vlr.chunk_size()
        counts = (min(full, header.points - n * full) for n in range(len(chunks)))
        chunks = [Chunk(count, chunk.size) for count, chunk in zip(counts, chunks, strict=True)]
    chunks = [chunk for chunk in chunks if chunk.points > 0]
    if (held := sum(chunk.points for chunk in chunks)) != header.points:
        raise CorruptError(f"its header claims {header.points:,} points, and it holds {held:,}")
    if (largest := max(chunks).points) * point_size > MOST_CHUNK_BYTES:
        raise ValueError(
            f"it claims {largest:,} points in one chunk, and the limit is "
            f"{MOST_CHUNK_BYTES // point_size:,}. If it is not corrupt, write it again with laszip."
        )
    return chunks


def chunks_start(header: Header) -> int:
    """The first chunk follows the 8 bytes that say where the table of chunks is."""
    return len(header.data) + 8


def decode(data: bytes, laszip: bytes, chunks: Sequence[Chunk], dtype: np.dtype) -> np.ndarray:
    """The point records of consecutive chunks."""
    if is_layered(laszip):  # lazrs would allocate whatever sizes a chunk states.
        layers, start = Layers(laszip, dtype.itemsize), 0
        for chunk in chunks:
            if layers.split(data[start : start + chunk.size])[1] != chunk.points:
                raise CorruptError("a chunk does not hold the points that it should")
            start += chunk.size
    points = np.empty(sum(chunk.points for chunk in chunks), dtype)
    with _decoding("its points cannot be decoded"):
        lazrs.decompress_points_with_chunk_table(data, laszip, points.view(np.uint8), chunks)
    return points


def require_same_size_again(points: np.ndarray, laszip: bytes, chunk: Chunk) -> None:
    """LAZ has no checksum, but the nonsense that a damaged chunk gives takes another size."""
    overhead = 32  # the table of chunks, and its position
    size = len(lazrs.compress_points(lazrs.LazVlr(laszip), points.view(np.uint8), False))
    if abs(size - chunk.size) > overhead + chunk.size // 200:
        raise CorruptError("some of its points decode to nonsense")


def _read_table(file: IO[bytes], header: Header, vlr: lazrs.LazVlr) -> list[Chunk]:
    first = chunks_start(header)
    (start,) = struct.unpack("<q", read_bytes(file, first - 8, first))
    if start == -1:  # A writer that could not seek has put the position at the very end.
        (start,) = struct.unpack("<q", read_bytes(file, header.file_size - 8, header.file_size))
    if not first <= start <= header.file_size - 8:
        raise CorruptError("its table of chunks, which follows the points, is missing")
    # lazrs allocates for as many chunks as the table claims, and ends the process if it cannot.
    (count,) = struct.unpack("<4xI", read_bytes(file, start, start + 8))
    if count - 1 > (start - first) // vlr.item_size():
        raise CorruptError(f"it claims {count:,} chunks")
    file.seek(start)
    with _decoding("its table of chunks cannot be decoded"):
        chunks = [Chunk(*entry) for entry in lazrs.read_chunk_table_only(file, vlr)]
    if sum(chunk.size for chunk in chunks) > start - first:
        raise CorruptError("its chunks do not fit into it")
    return chunks


@contextmanager
def _decoding(fault: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in Rust is no Exception, and its class cannot be imported.
        if isinstance(error, lazrs.LazrsError) or type(error).__name__ == "PanicException":
            raise CorruptError(fault) from error
        raise
