"""A copy of a LAS or LAZ file in which points are classed as noise, or left out.

Point records and everything around them are copied as bytes. The header changes only where the
copy makes it untrue.
"""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import laspy
import lazrs
import numpy as np

from outsift.storage.errors import InputError, reading
from outsift.storage.fs import open_file
from outsift.storage.output import Output
from outsift.storage.readers.las import laz
from outsift.storage.readers.las.header import (
    COMPRESSED,
    LASZIP,
    VLR,
    Header,
    Record,
    read_bytes,
    read_header,
)
from outsift.storage.readers.las.points import Layout
from outsift.storage.writers.laz_classes import write_reclassed

# A file's pieces in order, each with its points' flags; and the same with their records.
Flagged = Iterable[tuple[Any, np.ndarray]]
Batches = Iterator[tuple[Any, np.ndarray, np.ndarray]]

NOISE, HIGH_NOISE = 7, 18
_FIRST_FORMAT_WITH_HIGH_NOISE = 6
_USUAL_CHUNK, _LARGEST_CHUNK = 50_000, 1_000_000
_COPY_BYTES = 1 << 22


def header_of(path: str) -> Header:
    with reading(path), open_file(path) as file:
        return read_header(file)


def require_class(path: str, header: Header, noise_class: int) -> None:
    point_format = header.point_format
    if noise_class == HIGH_NOISE and point_format < _FIRST_FORMAT_WITH_HIGH_NOISE:
        raise InputError(
            f"{path} has point format {point_format}, and class {HIGH_NOISE} exists from format "
            f"{_FIRST_FORMAT_WITH_HIGH_NOISE}. Use --noise-class {NOISE}."
        )


def write_las(
    output: Output,
    like: str,
    flagged: Flagged,
    rows: str,
    noise_class: int,
    compressed: bool | None = None,
) -> int:
    """Write "all" the points of the file `like`, its "inliers" or its "outliers".

    The copy is compressed if `like` is, unless `compressed` says otherwise. Returns the number
    of points written.
    """
    # Staged, because the header is finished last and an object store cannot go back to it.
    with open_file(like) as source, output.staged() as path, open(path, "wb") as file:
        header = read_header(source)
        layout, fields = Layout.of(header), header.fields.copy()
        compressed = header.compressed if compressed is None else compressed
        laszip = _laszip(source, header, layout) if compressed else b""
        file.write(_head(header, fields, laszip))
        batches, totals = _classed(flagged, noise_class), _Totals(layout)
        if rows != "all":
            _write_points(file, map(totals.add, _kept(batches, rows == "outliers")), laszip)
            totals.put(fields)
        elif laszip and laz.is_layered(laszip) and laszip == header.payload(source, *LASZIP):
            write_reclassed(file, laszip, batches)
        else:
            _write_points(file, (points for _, points, _ in batches), laszip)
        _copy_tail(source, file, header, fields)
        file.seek(0)
        file.write(fields.tobytes()[: header.fields_size])
    return header.points if rows == "all" else totals.points


def _classed(flagged: Flagged, noise_class: int) -> Batches:
    for piece, outlier in flagged:
        with reading(piece.path):
            points = piece.points(save=False)
        # In formats 0 to 5 the class shares its byte with three flags, which stay as they are.
        classes = laspy.PackedPointRecord(points, piece.layout.format)["classification"]
        classes[np.flatnonzero(outlier)] = noise_class
        yield piece, points, outlier


def _kept(batches: Batches, outliers: bool) -> Iterator[np.ndarray]:
    for _, points, outlier in batches:
        # As plain bytes, which NumPy copies many times faster than it does records.
        yield points.view(f"V{points.itemsize}")[outlier == outliers].view(points.dtype)


class _Totals:
    """What a header says about the points."""

    def __init__(self, layout: Layout) -> None:
        self.points = 0
        self._layout = layout
        self._by_return = np.zeros(16, np.int64)  # from return 0, which is not counted
        self._bounds: list[np.ndarray] = []

    def add(self, points: np.ndarray) -> np.ndarray:
        self.points += len(points)
        if len(points):
            returns = self._layout.field(points, "return_number")
            self._by_return += np.bincount(returns, minlength=len(self._by_return))
            self._bounds.append(self._layout.bounds(points))
        return points

    def put(self, fields: Any) -> None:
        # In LAS 1.4 the legacy counts may be left at zero, and must be from point format 6.
        if fields["legacy_points"]:
            fields["legacy_points"], fields["legacy_by_return"] = self.points, self._by_return[1:6]
        fields["points"], fields["by_return"] = self.points, self._by_return[1:]
        bounds = np.hstack(self._bounds or [np.zeros((3, 2))])
        fields["bounds"] = np.c_[bounds.max(axis=1), bounds.min(axis=1)]


def _laszip(source: IO[bytes], header: Header, layout: Layout) -> bytes:
    """The VLR that says how the copy is compressed."""
    if not header.compressed:
        vlr = lazrs.LazVlr.new_for_compression(layout.format.id, layout.format.num_extra_bytes)
        return bytes(vlr.record_data())
    laszip = bytearray(header.payload(source, *LASZIP))
    # The largest number of all stands for chunks of varying size, as in COPC.
    if not 0 < int.from_bytes(laszip[laz.CHUNK_SIZE], "little") <= _LARGEST_CHUNK:
        laszip[laz.CHUNK_SIZE] = _USUAL_CHUNK.to_bytes(4, "little")
    return bytes(laszip)


def _head(header: Header, fields: Any, laszip: bytes) -> bytes:
    """All that comes before the points. Brings `fields` into line with it."""
    data, start, vlrs, placed = header.data, int(fields["header_size"]), [], not laszip
    for record in header.vlrs:
        if (record.owner, record.number) == LASZIP and header.compressed:
            vlrs += [data[record.start : record.payload_start] + laszip] if laszip else []
            placed = True
        elif not _is_copc(record) and not (laszip and (record.owner, record.number) == LASZIP):
            vlrs.append(data[record.start : record.stop])
    if not placed:
        vlrs.append(VLR.pack(LASZIP[0].encode(), LASZIP[1], len(laszip)) + laszip)
    padding = data[header.vlrs[-1].stop if header.vlrs else start :]
    head = b"".join([data[:start], *vlrs, padding])
    fields["vlr_count"], fields["points_start"] = len(vlrs), len(head)
    fields["point_format"] = header.point_format | COMPRESSED * bool(laszip)
    return head


def _write_points(file: IO[bytes], batches: Iterable[np.ndarray], laszip: bytes) -> None:
    if not laszip:
        file.writelines(batch.view(np.uint8).data for batch in batches)
        return
    try:
        compressor = lazrs.ParLasZipCompressor(file, lazrs.LazVlr(laszip))
        compressor.reserve_offset_to_chunk_table()
        for batch in batches:
            compressor.compress_many(batch.view(np.uint8))
        compressor.done()
    except lazrs.LazrsError as error:  # It wraps the file's errors, such as a full disk.
        raise OSError(f"Cannot write the compressed points: {error}") from error


def _copy_tail(source: IO[bytes], file: IO[bytes], header: Header, fields: Any) -> None:
    """Copy what follows the points, except COPC's index, and say in `fields` where it now is."""
    start = header.points_stop
    if not header.compressed:
        start = len(header.data) + header.points * int(fields["point_size"])
    dropped = [record for record in header.evlrs if _is_copc(record)]
    shift = file.seek(0, 2) - start
    for name in ("waveforms_start", "evlrs_start"):
        if start <= (old := int(fields[name])) <= header.file_size:
            fields[name] = old + shift - sum(r.stop - r.start for r in dropped if r.start < old)
    fields["evlr_count"] = len(header.evlrs) - len(dropped)
    if dropped and not fields["evlr_count"]:
        fields["evlrs_start"] = 0
    starts = [start, *(record.stop for record in dropped)]
    stops = [*(record.start for record in dropped), header.file_size]
    for first, stop in zip(starts, stops, strict=True):
        for place in range(first, stop, _COPY_BYTES):
            file.write(read_bytes(source, place, min(place + _COPY_BYTES, stop)))


def _is_copc(record: Record) -> bool:
    """These records index the original's chunks, and would be wrong for the copy's."""
    return record.owner == "copc"
