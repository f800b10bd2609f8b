"""One file's point records as numbers and as Arrow columns."""

from dataclasses import dataclass

import laspy
import numpy as np
import pyarrow as pa

from outsift.storage.readers.convert import to_arrow

AXES = ("x", "y", "z")


@dataclass(frozen=True)
class Layout:
    """How to read a file's records. Coordinates are stored as integers, named X, Y and Z."""

    format: laspy.PointFormat
    scales: tuple[float, ...]
    offsets: tuple[float, ...]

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


def _column(values: np.ndarray) -> pa.Array:
    """An extra field can hold several numbers for each point."""
    flat = to_arrow(values.reshape(-1))
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])
