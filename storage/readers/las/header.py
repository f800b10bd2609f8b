"""What surrounds the points in a LAS file, kept as bytes so that an export can copy it.

In order, a file holds: the header, variable-length records (VLRs), the points, and a tail of
extended records (EVLRs) and waveforms. Every size that it states is checked before it is used.
"""

import io
import struct
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

# The header of LAS 1.4. Earlier versions stop sooner, and have only the legacy counts.
FIELDS = np.dtype(
    [
        ("signature", "S4"),
        ("identity", "V20"),
        ("version", "u1", 2),
        ("origin", "V68"),
        ("header_size", "<u2"),
        ("points_start", "<u4"),
        ("vlr_count", "<u4"),
        ("point_format", "u1"),
        ("point_size", "<u2"),
        ("legacy_points", "<u4"),
        ("legacy_by_return", "<u4", 5),
        ("scales", "<f8", 3),
        ("offsets", "<f8", 3),
        ("bounds", "<f8", (3, 2)),  # for each axis, the highest and then the lowest
        ("waveforms_start", "<u8"),
        ("evlrs_start", "<u8"),
        ("evlr_count", "<u4"),
        ("points", "<u8"),
        ("by_return", "<u8", 15),
    ]
)
VLR = struct.Struct("<2x16sHH32x")  # owner, number, size of the payload
EVLR = struct.Struct("<2x16sHQ32x")
COMPRESSED, _FORMAT_BITS = 0x80, 0x3F  # both are in the field "point_format"
LASZIP = ("laszip encoded", 22204)
_SIZE_BY_MINOR_VERSION = (227, 227, 227, 235, 375, 375)


class CorruptError(ValueError):
    """Its message completes the sentence "Cannot read FILE: ..."."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"it is truncated or corrupt ({fault}).")


@dataclass(frozen=True)
class Record:
    """Where a VLR or EVLR lies in its file."""

    owner: str
    number: int
    start: int
    payload_start: int
    stop: int

    def payload(self, file: IO[bytes]) -> bytes:
        return read_bytes(file, self.payload_start, self.stop)


@dataclass(frozen=True)
class Header:
    data: bytes  # everything before the points
    fields: Any  # a record of FIELDS, with zeros for those that this version lacks
    fields_size: int  # the bytes of FIELDS that this version has
    vlrs: list[Record]
    evlrs: list[Record]
    file_size: int

    @property
    def points(self) -> int:
        return int(self.fields["points"] or self.fields["legacy_points"])

    @property
    def point_format(self) -> int:
        return int(self.fields["point_format"]) & _FORMAT_BITS

    @property
    def compressed(self) -> bool:
        return bool(self.fields["point_format"] & COMPRESSED)

    @property
    def copc(self) -> bool:
        return any(record.owner == "copc" for record in self.vlrs)

    @property
    def points_stop(self) -> int:
        """Where the room for points ends: at the EVLRs or waveforms, or at the end of the file."""
        starts = [record.start for record in self.evlrs[:1]] + [int(self.fields["waveforms_start"])]
        return min([self.file_size, *(start for start in starts if start >= len(self.data))])

    def payload(self, file: IO[bytes], owner: str, number: int) -> bytes:
        """That of the first such VLR or EVLR; empty if there is none."""
        found = (r for r in (*self.vlrs, *self.evlrs) if (r.owner, r.number) == (owner, number))
        return next((record.payload(file) for record in found), b"")


def read_header(file: IO[bytes]) -> Header:
    size = file.seek(0, io.SEEK_END)
    fields, fields_size = _read_fields(file, size)
    header_size, points_start = int(fields["header_size"]), int(fields["points_start"])
    if not fields_size <= header_size <= points_start <= size:
        raise CorruptError(f"its points should start at byte {points_start:,} of {size:,}")
    scales, offsets = fields["scales"], fields["offsets"]
    if not (np.isfinite([scales, offsets]).all() and scales.all()):
        raise CorruptError(f"its scales are {scales.tolist()} and its offsets {offsets.tolist()}")
    vlrs = _walk(file, VLR, header_size, int(fields["vlr_count"]), points_start)
    evlrs = _walk(file, EVLR, int(fields["evlrs_start"]), int(fields["evlr_count"]), size)
    if evlrs and evlrs[0].start < points_start:
        raise CorruptError("its extended records start before its points")
    return Header(read_bytes(file, 0, points_start), fields, fields_size, vlrs, evlrs, size)


def read_bytes(file: IO[bytes], start: int, stop: int) -> bytes:
    file.seek(start)
    data = file.read(stop - start)
    if len(data) != stop - start:
        raise CorruptError(f"it ends before byte {stop:,}")
    return data


def _read_fields(file: IO[bytes], size: int) -> tuple[Any, int]:
    if read_bytes(file, 0, min(size, 4)) != b"LASF":
        raise ValueError("it is not a LAS or LAZ file, which would start with 'LASF'.")
    major, minor = read_bytes(file, 24, 26)
    if major != 1 or minor >= len(_SIZE_BY_MINOR_VERSION):
        raise ValueError(f"it says that it is LAS {major}.{minor}; outsift reads 1.0 to 1.5.")
    data = read_bytes(file, 0, _SIZE_BY_MINOR_VERSION[minor])
    return np.frombuffer(data.ljust(FIELDS.itemsize, b"\0"), FIELDS)[0], len(data)


def _walk(
    file: IO[bytes], layout: struct.Struct, start: int, count: int, limit: int
) -> list[Record]:
    """The `count` records that follow each other from `start`. All must end by `limit`."""
    records = []
    overrun = CorruptError("its variable-length records do not fit into it")
    for left in range(count, 0, -1):
        if start + left * layout.size > limit:
            raise overrun
        owner, number, size = layout.unpack(read_bytes(file, start, start + layout.size))
        stop = start + layout.size + size
        if stop > limit:
            raise overrun
        name = owner.partition(b"\0")[0].decode("latin-1")
        records.append(Record(name, number, start, start + layout.size, stop))
        start = stop
    return records
