"""Consecutive points of one file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from outsift.storage.errors import DamagedRunError
from outsift.storage.fs import open_file
from outsift.storage.readers.base import Piece, Wanted
from outsift.storage.readers.convert import conform, numbers_of, to_numpy
from outsift.storage.readers.las import laz
from outsift.storage.readers.las.header import read_bytes
from outsift.storage.readers.las.points import Layout
from outsift.storage.run.group import Group

_SLAB_POINTS = (
    1 << 14
)  # Records are gone through once for each field, so they should stay in cache.


@dataclass
class LasPiece(Piece):
    path: str
    rows: int
    layout: Layout
    start: int  # in bytes

    def points(self, save: bool = True) -> np.ndarray:
        """The records as they would lie in an uncompressed file, for the caller to keep or change.

        `save` lets a piece that has a cache add to it.
        """
        points = np.empty(self.rows, self.layout.dtype)
        with open_file(self.path, read_ahead=False) as file:
            file.seek(self.start)
            if file.readinto(points.view(np.uint8)) != points.nbytes:  # type: ignore[attr-defined]
                raise ValueError("it has become shorter.")
        return points

    def numbers(self, names: Sequence[str], batch_rows: int) -> Iterator[list[np.ndarray]]:
        return (self.layout.numbers(slab, list(names)) for slab in self._slabs())

    def numbers_of(self, records: pa.Table, names: Sequence[str]) -> np.ndarray:
        withheld = to_numpy(records["withheld"])[:, None]
        return np.where(withheld, np.nan, numbers_of(records, names))

    def records(self, schema: pa.Schema, batch_rows: int) -> Iterator[pa.Table]:
        return (self._table(slab, schema) for slab in self._slabs())

    def keys(self, schema: pa.Schema, names: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        return self.records(pa.schema([schema.field(name) for name in names]), batch_rows)

    def take(self, schema: pa.Schema, wanted: Wanted) -> Iterator[pa.Table]:
        if len(positions := wanted.advance(self.rows)):
            yield self._table(self.points()[positions], schema)

    def _slabs(self) -> Iterator[np.ndarray]:
        points = self.points()
        return (points[n : n + _SLAB_POINTS] for n in range(0, self.rows, _SLAB_POINTS))

    def _table(self, points: np.ndarray, schema: pa.Schema) -> pa.Table:
        names = [name for name in self.layout.names if name in schema.names]
        return conform(self.layout.table(points, names or self.layout.names[:1]), schema)


@dataclass
class LazPiece(LasPiece):
    """A few chunks. Decoding is most of a run's work, so the run can keep the result."""

    chunks: list[laz.Chunk]
    laszip: bytes  # the VLR that says how they are compressed
    bounds: np.ndarray  # (3, 2), as the header states them
    name: str  # in the cache
    cache: Group | None = None

    def cached(self, cache: Group) -> "LazPiece":
        return replace(self, cache=cache / self.name)

    def points(self, save: bool = True) -> np.ndarray:
        if self.cache is None:
            return self._decoded()
        try:
            return self.cache.array("points").view(self.layout.dtype)
        except DamagedRunError:  # Not saved yet, dropped or damaged.
            points = self._decoded()
        if save:
            self.cache.save({"points": points.view(np.uint8)})
        return points

    def compressed(self) -> bytes:
        with open_file(self.path, read_ahead=False) as file:
            return read_bytes(file, self.start, self.start + sum(c.size for c in self.chunks))

    def _decoded(self) -> np.ndarray:
        points, first = (
            laz.decode(self.compressed(), self.laszip, self.chunks, self.layout.dtype),
            0,
        )
        for chunk in self.chunks:
            own, first = points[first : first + chunk.points], first + chunk.points
            # Damage throws points out of bounds. So does a careless header, which is no fault.
            if self._out_of_bounds(own):
                laz.require_same_size_again(own, self.laszip, chunk)
        return points

    def _out_of_bounds(self, points: np.ndarray) -> bool:
        excess = (self.layout.bounds(points) - self.bounds) * [1, -1]
        return bool((excess > np.abs(np.c_[list(self.layout.scales)])).any())
