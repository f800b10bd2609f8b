"""One file's point records as numbers and as Arrow columns."""

from dataclasses import dataclass

import laspy
import numpy as np
import pyarrow as pa
from laspy.vlrs.known import ExtraBytesVlr

from outsift.storage.readers.convert import to_arrow
from outsift.storage.readers.las.header import CorruptError, Header

AXES = ("x", "y", "z")
_EXTRA_BYTES = ("LASF_Spec", 4)  # the VLR that describes extra fields
_DESCRIPTOR = np.dtype([("kind", "V4"), ("name", "S32"), ("values", "V124"), ("about", "S32")])


@dataclass(frozen=True)
class Layout:
    """How to read a file's records. Coordinates are stored as integers, named X, Y and Z."""

    format: laspy.PointFormat
    scales: tuple[float, ...]
    offsets: tuple[float, ...]

    @classmethod
    def of(cls, header: Header) -> "Layout":
        scales, offsets = (tuple(header.fields[name].tolist()) for name in ("scales", "offsets"))
        return cls(_point_format(header), scales, offsets)

    @property
    def dtype(self) -> np.dtype:
        return self.format.dtype()

    @property
    def names(self) -> list[str]:
        return [*AXES, *list(self.format.dimension_names)[len(AXES) :]]

    def field(self, points: np.ndarray, name: str) -> np.ndarray:
        """A field's values: scaled, or unpacked from the byte that it shares with others."""
        if name not in AXES:
            return np.asarray(laspy.PackedPointRecord(points, self.format)[name])
        values = points[name.upper()] * self.scales[AXES.index(name)]
        values += self.offsets[AXES.index(name)]
        return values

    def numbers(self, points: np.ndarray, names: list[str]) -> list[np.ndarray]:
        """These fields, with NaN for withheld points."""
        columns = [self.field(points, name) for name in names]
        withheld = self.field(points, "withheld")
        return [np.where(withheld, np.nan, c) for c in columns] if withheld.any() else columns

    def table(self, points: np.ndarray, names: list[str]) -> pa.Table:
        return pa.table([_column(self.field(points, name)) for name in names], names)

    def bounds(self, points: np.ndarray) -> np.ndarray:
        """(3, 2): the highest and lowest coordinate on each axis, as in a header."""
        stored = [np.ascontiguousarray(points[name.upper()]) for name in AXES]
        ends = np.array([(axis.max(), axis.min()) for axis in stored])
        # A scale may be negative.
        return np.sort(ends * np.c_[list(self.scales)] + np.c_[list(self.offsets)])[:, ::-1]


def _point_format(header: Header) -> laspy.PointFormat:
    if header.point_format not in laspy.supported_point_formats():
        raise CorruptError(f"there is no point format {header.point_format}")
    made, size = laspy.PointFormat(header.point_format), int(header.fields["point_size"])
    if size < made.size:
        raise CorruptError(f"{size} bytes cannot hold a point of format {made.id}")
    for extra in _extra_fields(header):
        if made.size + extra.type.itemsize > size:
            break
        _add(made, extra)
    if made.size < size:  # Bytes that no VLR describes.
        _add(made, laspy.ExtraBytesParams("extra_bytes", f"{size - made.size}u1"))
    return made


def _extra_fields(header: Header) -> list[laspy.ExtraBytesParams]:
    """laspy's own header would read only the first of these VLRs, and only if its text is UTF-8."""
    records = (r for r in header.vlrs if (r.owner, r.number) == _EXTRA_BYTES)
    data = b"".join(header.data[record.payload_start : record.stop] for record in records)
    descriptors = np.frombuffer(data, _DESCRIPTOR, len(data) // _DESCRIPTOR.itemsize).copy()
    names = (name.partition(b"\0")[0].decode(errors="ignore") for name in descriptors["name"])
    descriptors["name"], descriptors["about"] = [name.encode() for name in names], b""
    vlr = ExtraBytesVlr()
    vlr.parse_record_data(descriptors.tobytes())
    try:
        return list(vlr.type_of_extra_dims())
    except laspy.LaspyException:  # A type that is unknown leaves all of them plain bytes.
        return []


def _add(point_format: laspy.PointFormat, extra: laspy.ExtraBytesParams) -> None:
    taken = {"", *AXES, *point_format.dimension_names, *(point_format.dtype().names or ())}
    while extra.name in taken:
        extra.name += "_"
    point_format.add_extra_dimension(extra)


def _column(values: np.ndarray) -> pa.Array:
    """An extra field can hold several numbers for each point."""
    flat = to_arrow(values.reshape(-1))
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])
