"""Reading a box of a grid as rows."""

import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from outsift.storage.readers import vectors
from outsift.storage.readers.arrays import boxes
from outsift.storage.readers.arrays.boxes import Box
from outsift.storage.readers.arrays.grid import Grid, Place
from outsift.storage.readers.arrays.variable import Variable
from outsift.storage.readers.base import Wanted
from outsift.storage.readers.batches import BATCH_BYTES, Numbers
from outsift.storage.readers.convert import conform, to_arrow
from outsift.storage.readers.typed_piece import TypedPiece

# A stripe of chunks that is larger than this is put in row order through a temporary file.
_STRIPE_BYTES = 64 << 20

Arrays = dict[str | None, np.ndarray]  # By variable.


@dataclass
class ArrayPiece(TypedPiece):
    grid: Grid
    box: Box

    def numbers(self, names: Sequence[str], batch_rows: int) -> Iterator[Numbers]:
        places = self._places(names)
        for box, arrays in self._boxes(places):
            if (matrix := _as_matrix(places, arrays)) is not None:
                yield self.decoding.masked(matrix)
            elif list(places) == list(names):
                yield [self._numbers(place, box, arrays) for place in places.values()]
            else:
                yield self.decoding.columns(_table(places, box, arrays), names)

    def read(self, names: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        places = self._places(names)
        return (_table(places, box, arrays) for box, arrays in self._boxes(places))

    def take(self, schema: pa.Schema, wanted: Wanted) -> Iterator[pa.Table]:
        positions, places = wanted.advance(self.rows), self._places(schema.names)
        if not len(positions):
            return
        with self.grid.file.open() as variables:
            step = max(BATCH_BYTES // _row_bytes(places, variables), 1)
            for start in range(0, len(positions), step):
                index = np.unravel_index(positions[start : start + step], boxes.shape_of(self.box))
                index = tuple(at + side.start for at, side in zip(index, self.box, strict=True))
                yield conform(_picked(places, variables, index), schema)

    def _places(self, names: Sequence[str]) -> dict[str, Place]:
        known = self.grid.places
        return {name: known[name] for name, _ in vectors.stored(names, known) if name in known}

    def _numbers(self, place: Place, box: Box, arrays: Arrays) -> np.ndarray:
        if _is_direct(place, box) and _is_plain(values := _cells(place, box, arrays)):
            return self.decoding.masked(values)
        return self.decoding.column(_column(place, box, arrays))

    def _boxes(self, places: Mapping[str, Place]) -> Iterator[tuple[Box, Arrays]]:
        """Consecutive boxes, each with what the variables of these columns hold in it."""
        axes = _variables(places)
        with self.grid.file.open() as variables:
            row_bytes = _row_bytes(places, variables)
            cells = max(BATCH_BYTES // 2 // row_bytes, 1)
            for stripe in boxes.stripes(self.box, self.grid.chunks, cells):
                with ExitStack() as stack:
                    sources, parts = dict(variables), iter([stripe])
                    if boxes.cells_in(stripe) * row_bytes > _STRIPE_BYTES:
                        parts = boxes.stripes(stripe, [1] * len(stripe), cells)
                        sources |= _spilled(variables, axes, stripe, stack)
                    for box in parts:
                        yield box, {n: sources[n].read(_own(box, axes[n])) for n in axes}


def _variables(places: Mapping[str, Place]) -> dict[str, tuple[int, ...]]:
    return {p.variable: p.axes for p in places.values() if p.variable is not None}


def _own(box: Box, axes: tuple[int, ...]) -> Box:
    return tuple(box[axis] for axis in axes)


def _row_bytes(places: Mapping[str, Place], variables: Mapping[str, Variable]) -> int:
    sizes = [
        variables[name].cell_bytes * math.prod(variables[name].shape[len(axes) :])
        for name, axes in _variables(places).items()
    ]
    return max(sum(sizes), 8)


def _spilled(
    variables: Mapping[str, Variable], axes: Mapping[str, tuple], stripe: Box, stack: ExitStack
) -> dict[str, Variable]:
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    return {
        name: variable.spilled(_own(stripe, own), file)
        for name, own in axes.items()
        if len(own) == len(stripe) and (variable := variables[name]).has_fixed_cells
    }


def _is_plain(values: np.ndarray) -> bool:
    return type(values) is np.ndarray and values.dtype.kind in "biuf"


def _is_direct(place: Place, box: Box) -> bool:
    """Whether the variable's cells are the box's, in the same order."""
    return place.axes == tuple(range(len(box)))


def _as_matrix(places: Mapping[str, Place], arrays: Arrays) -> np.ndarray | None:
    """The columns as they lie, if all are of one matrix. That saves a pass over it for each."""
    parts = [place.part for place in places.values()]
    if len(arrays) != 1 or not all(isinstance(part, int) for part in parts):
        return None
    (matrix,) = arrays.values()
    if not _is_plain(matrix):
        return None
    return matrix if parts == list(range(matrix.shape[1])) else matrix.take(parts, axis=1)  # type: ignore


def _part(values: np.ndarray, part: int | str | None) -> np.ndarray:
    return values if part is None else values[part] if isinstance(part, str) else values[:, part]


def _cells(place: Place, box: Box, arrays: Arrays) -> np.ndarray:
    """A column's values along one axis, once for each cell of its own variable."""
    if place.variable is None:
        return np.arange(box[place.axes[0]].start, box[place.axes[0]].stop)
    values = _part(arrays[place.variable], place.part)
    return values.reshape(-1, *values.shape[len(place.axes) :])


def _column(place: Place, box: Box, arrays: Arrays) -> pa.Array:
    """A column's value for every cell of the box, repeated along the axes that it lacks."""
    column, shape = to_arrow(_cells(place, box, arrays)), boxes.shape_of(box)
    if _is_direct(place, box):
        return column
    index = np.arange(len(column), dtype=np.int32).reshape([shape[axis] for axis in place.axes])
    index = index.transpose(np.argsort(place.axes))
    index = index.reshape([size if axis in place.axes else 1 for axis, size in enumerate(shape)])
    return column.take(to_arrow(np.broadcast_to(index, shape).ravel()))


def _table(places: Mapping[str, Place], box: Box, arrays: Arrays) -> pa.Table:
    return pa.Table.from_arrays([_column(p, box, arrays) for p in places.values()], list(places))


def _picked(
    places: Mapping[str, Place], variables: Mapping[str, Variable], index: tuple[np.ndarray, ...]
) -> pa.Table:
    def pick(variable: Variable, axes: tuple[int, ...]) -> np.ndarray:
        if axes:
            return variable.pick(tuple(index[axis] for axis in axes))
        return variable.read(()).repeat(len(index[0]))

    arrays = {name: pick(variables[name], axes) for name, axes in _variables(places).items()}
    columns = [
        index[place.axes[0]]
        if place.variable is None
        else _part(arrays[place.variable], place.part)
        for place in places.values()
    ]
    return pa.Table.from_arrays(list(map(to_arrow, columns)), list(places))
