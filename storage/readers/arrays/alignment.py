"""What a run records of its input's grid, and how an xarray dataset is matched to that."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from outsift.storage.errors import InputError
from outsift.storage.readers.arrays.coordinates import coordinate_digest
from outsift.storage.readers.arrays.grid import Grid

Record = Mapping[str, Any]


def record_of(grids: Sequence[Grid]) -> dict[str, Any] | None:
    """The files' grids, joined along their first dimension. `layers` are their lengths in it."""
    if not grids:
        return None
    first = grids[0]
    joins = all((g.dims, g.shape[1:]) == (first.dims, first.shape[1:]) for g in grids)
    return {
        "dims": list(first.dims),
        "layers": [grid.shape[0] for grid in grids] if joins else None,
        "inner_shape": list(first.shape[1:]),
        "coordinates": {
            name: _joint([grid.coordinates[name] for grid in grids])
            for name in first.coordinates
            if all(name in grid.coordinates for grid in grids)
        },
    }


def row_order(dataset: Any, variable: Any, record: Record | None) -> tuple[Hashable, ...]:
    """The variable's dimensions, in the order in which the run's rows go through its cells."""
    if record is None:
        if variable.ndim > 1:
            raise InputError("The run's input was a table, so its rows have no place on a grid.")
        return tuple(variable.dims)
    if record["layers"] is None:
        raise InputError("The run's files lie on different grids. Export to a folder instead.")
    names, shape = record["dims"], (sum(record["layers"]), *record["inner_shape"])
    own = {str(dim): dim for dim in variable.dims}
    dims = tuple(own[name] for name in names) if own.keys() == set(names) else None
    if dims is None and names in (["row"], [f"dim_{axis}" for axis in range(len(names))]):
        dims = tuple(variable.dims)  # A plain array has no names to go by.
    if dims is None or tuple(variable.sizes[dim] for dim in dims) != shape:
        raise InputError(
            f"The run's grid is {dict(zip(names, shape, strict=True))}, and this dataset's is "
            f"{dict(variable.sizes)}. attach needs the dimensions that were scored."
        )
    _require_coordinates(dataset, dims[0], record)
    return dims


def _require_coordinates(dataset: Any, outer: Hashable, record: Record) -> None:
    from outsift.storage.readers.arrays.datasets import readings

    for name, coordinate in dataset.coords.items():
        if (expected := record["coordinates"].get(str(name))) and coordinate.ndim == 1:
            found = (_digests(values, outer, record["layers"]) for values in readings(coordinate))
            if expected not in map(_joint, found):
                raise InputError(
                    f"The dataset's coordinate {name!r} has other values, or another order, than "
                    "in the run's input. Attach the results first, and then sort or change it."
                )


def _digests(values: Any, outer: Hashable, layers: list[int]) -> list[str]:
    """What each of the run's files would hold of this coordinate."""
    if values.dims != (outer,):
        return [coordinate_digest(values.__getitem__, values.size)] * len(layers)
    parts = (values[stop - n : stop] for n, stop in zip(layers, accumulate(layers), strict=True))
    return [coordinate_digest(part.__getitem__, part.size) for part in parts]


def _joint(digests: list[str]) -> str:
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]
