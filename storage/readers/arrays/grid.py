"""Which of a file's arrays make up its table, and where each column lies in them."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions
from outsift.storage.readers import vectors
from outsift.storage.readers.arrays.coordinates import coordinate_digest
from outsift.storage.readers.arrays.variable import ArrayFile, Variable
from outsift.storage.readers.columns import REASON_KEY
from outsift.storage.readers.convert import arrow_type

COORDINATE = "coordinate"
_MOST_COLUMNS = 100_000

Dims = tuple[tuple[str, int], ...]  # Names and lengths.


class Place(NamedTuple):
    variable: str | None  # None for the position along a dimension that has no coordinate.
    axes: tuple[int, ...]  # The grid's axis for each of the variable's.
    part: int | str | None = None  # A column of a matrix, or a field of records.


@dataclass(frozen=True)
class Grid:
    file: ArrayFile
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    places: dict[str, Place]  # Of each column.
    coordinates: dict[str, str]  # A digest of each that lies along one dimension.

    @property
    def cells(self) -> int:
        return math.prod(self.shape)


class _Array(NamedTuple):
    """A variable, seen as columns over some dimensions."""

    variable: Variable
    dims: Dims
    columns: dict[str, tuple[int | str | None, np.dtype]]  # Each one's part and type.


def lay_out(file: ArrayFile, options: ReadOptions) -> tuple[Grid, pa.Schema, list[str]]:
    """A file's grid, the schema of its records, and the variables that are not on that grid."""
    with file.open() as variables:
        arrays = _arrays(variables)
        owners = {column: name for name, array in arrays.items() for column in array.columns}
        dims = _widest(arrays, owners, options, file.path)
        named = [*(options.columns or ()), *(options.by or ()), *filter(None, [options.id])]
        asked = {owners.get(column) for column, _ in vectors.stored(named, owners)}
        kept = {name: a for name, a in arrays.items() if name in asked or _belongs(a, dims)}
        for name, array in kept.items():
            if not set(array.dims) <= set(dims):
                raise InputError(
                    f"In {file.path}, {name!r} lies on {_listed(array.dims)}, and the cells to "
                    f"score on {_listed(dims)}. Choose variables that share their dimensions."
                )
        places, schema = _columns(kept, dims)
        names, shape = zip(*dims, strict=True)
        grid = Grid(file, names, shape, _chunks(kept, dims), places, _coordinates(kept))
        return grid, schema, [name for name in variables if name not in kept]


def _arrays(variables: Mapping[str, Variable]) -> dict[str, _Array]:
    """A plain matrix is rows by columns, unless others of its shape show that it is a grid."""
    shapes = Counter(variable.shape for variable in variables.values() if variable.dims is None)
    arrays = {}
    for name, variable in variables.items():
        shape, dtype, dims = variable.shape, variable.data.dtype, variable.dims
        matrix = dims is None and len(shape) == 2 and shapes[shape] == 1 and not dtype.names
        if dims is None:
            dims = tuple(f"dim_{axis}" for axis in range(len(shape)))
            dims = ("row",) if matrix or len(shape) == 1 else dims
        prefix = name if len(variables) > 1 else ""
        columns: dict = {name or "0": (None, dtype)}
        if matrix:
            if shape[1] > _MOST_COLUMNS:
                raise ValueError(f"it has {shape[1]:,} columns; should it be transposed?")
            columns = {f"{name}[{j}]" if prefix else str(j): (j, dtype) for j in range(shape[1])}
        elif dtype.names:
            columns = {f"{prefix}.{n}" if prefix else n: (n, dtype[n]) for n in dtype.names}
        if len(set(dims)) == len(dims):
            arrays[name] = _Array(variable, tuple(zip(dims, shape, strict=False)), columns)
    return arrays


def _widest(
    arrays: Mapping[str, _Array], owners: Mapping[str, str], options: ReadOptions, path: str
) -> Dims:
    """The dimensions of the variables to score: of those named, else of those with most cells."""
    named = {owners.get(column) for column, _ in vectors.stored(options.columns or (), owners)}
    left_out = {*(options.exclude or ()), *(options.by or ()), options.id}
    shaped = {name: array for name, array in arrays.items() if array.dims}
    data = [array for array in shaped.values() if not array.variable.coordinate]
    numeric = [
        array
        for array in data
        if any(t.base.kind in "iuf" and n not in left_out for n, (_, t) in array.columns.items())
    ]
    chosen = [array for name, array in shaped.items() if name in named] or numeric or data
    if not chosen:
        raise InputError(f"{path} holds no array with data.")
    sharing = Counter(array.dims for array in chosen)
    return max(
        chosen, key=lambda a: (math.prod(a.variable.shape), len(a.dims), sharing[a.dims])
    ).dims


def _belongs(array: _Array, dims: Dims) -> bool:
    own, grid = set(array.dims), set(dims)
    return own == grid or (array.variable.coordinate and own <= grid)


def _columns(arrays: Mapping[str, _Array], dims: Dims) -> tuple[dict[str, Place], pa.Schema]:
    """Coordinates come first, in the order of the dimensions."""
    places, fields = {}, {}
    marked = {REASON_KEY: COORDINATE}
    for axis, (name, _) in enumerate(dims):
        if name in arrays or len(dims) > 1:
            places[name], fields[name] = Place(None, (axis,)), pa.field(name, "int64", True, marked)
    for name, array in sorted(arrays.items(), key=lambda item: not item[1].variable.coordinate):
        for column, (part, dtype) in array.columns.items():
            marks = {REASON_KEY: "complex numbers"} if dtype.kind == "c" else None
            marks = marked if array.variable.coordinate else marks
            places[column] = Place(name, tuple(map(dims.index, array.dims)), part)
            fields[column] = pa.field(column, arrow_type(dtype), metadata=marks)
    return places, pa.schema(fields.values())


def _chunks(arrays: Mapping[str, _Array], dims: Dims) -> tuple[int, ...]:
    """Along each axis, the longest chunk of any variable with data. Coordinates are small."""
    chunks = dict.fromkeys(dims, 1)
    for array in arrays.values():
        if not array.variable.coordinate and len(array.dims) == len(dims):
            for dim, chunk in zip(array.dims, array.variable.chunks, strict=False):
                chunks[dim] = max(chunks[dim], chunk)
    return tuple(chunks.values())


def _coordinates(arrays: Mapping[str, _Array]) -> dict[str, str]:
    def digest(variable: Variable) -> str:
        return coordinate_digest(lambda some: variable.read((some,)), variable.shape[0])

    return {
        name.rpartition("/")[2]: digest(array.variable)
        for name, array in arrays.items()
        if array.variable.coordinate and len(array.dims) == 1
    }


def _listed(dims: Dims) -> str:
    return f"({', '.join(f'{name}: {size:,}' for name, size in dims)})"
