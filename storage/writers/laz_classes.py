"""Changing classes in LAZ without compressing every field again.

From point format 6, a chunk holds each field in a layer of its own. The layer of classes is coded
from the classes, the return numbers and the scanner channel alone. So points with only those
fields, which compress over twice as fast, give the same layer, and the other layers are copied.
"""

import io
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, compress, pairwise
from typing import IO

import lazrs
import numpy as np

from outsift.storage.readers.las import laz
from outsift.storage.readers.las.pieces import LazPiece

_PLAIN_FORMAT, _PLAIN_SIZE = 6, 30  # Every later format starts with this one's fields.
_CODED_FROM = slice(14, 17)  # a point's bytes for returns, for flags and channel, and for class
_CLASS_BYTE, _CLASS_LAYER = 16, 2


def write_reclassed(
    file: IO[bytes], laszip: bytes, batches: Iterable[tuple[LazPiece, np.ndarray, np.ndarray]]
) -> None:
    """Write every chunk of a file, and their table.

    A batch is a piece, its records with their new classes, and whether each class is new.
    """
    start, table = file.tell(), []
    file.write(bytes(8))  # for the table's position
    for piece, points, changed in batches:
        for chunk, data in zip(piece.chunks, _reclassed(piece, points, changed), strict=True):
            table.append((chunk.points, file.write(data)))
    position = file.tell()
    lazrs.write_chunk_table(packed := io.BytesIO(), table, lazrs.LazVlr(laszip))
    file.write(packed.getvalue())
    file.seek(start)
    file.write(struct.pack("<q", position))


def _reclassed(piece: LazPiece, points: np.ndarray, changed: np.ndarray) -> Iterator[bytes]:
    places = _slices([chunk.points for chunk in piece.chunks])
    touched = [bool(changed[place].any()) for place in places]
    records = points.view(np.uint8).reshape(len(points), -1)
    plain_laszip = _plain_laszip(piece.laszip)
    donors = _plain_chunks([records[place] for place in compress(places, touched)], plain_laszip)
    layers, data = laz.Layers(piece.laszip, points.itemsize), piece.compressed()
    plain_layers = laz.Layers(plain_laszip, _PLAIN_SIZE)
    for place, is_touched in zip(_slices([c.size for c in piece.chunks]), touched, strict=True):
        if not is_touched:
            yield data[place]
            continue
        (first, count, own), donor = layers.split(data[place]), next(donors)
        own[_CLASS_LAYER] = plain_layers.split(donor)[2][_CLASS_LAYER]
        # A chunk's first point is stored as it is.
        first = first[:_CLASS_BYTE] + donor[_CLASS_BYTE:][:1] + first[_CLASS_BYTE + 1 :]
        yield layers.join(first, count, own)


def _plain_chunks(chunks: list[np.ndarray], laszip: bytes) -> Iterator[bytes]:
    """Each chunk's (n, size) record bytes, compressed with only the fields that classes need."""
    fields = np.concatenate([chunk[:, _CODED_FROM] for chunk in chunks])
    plain = np.zeros((len(fields), _PLAIN_SIZE), np.uint8)
    plain[:, _CODED_FROM] = fields
    vlr = lazrs.LazVlr(laszip)
    stream = io.BytesIO(lazrs.compress_points(vlr, plain.reshape(-1), True))
    table = lazrs.read_chunk_table(stream, vlr)
    stream.seek(8)
    yield from (stream.read(size) for _, size in table)


def _plain_laszip(laszip: bytes) -> bytes:
    plain = bytearray(lazrs.LazVlr.new_for_compression(_PLAIN_FORMAT, 0).record_data())
    plain[laz.CHUNK_SIZE] = laszip[laz.CHUNK_SIZE]
    return bytes(plain)


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
