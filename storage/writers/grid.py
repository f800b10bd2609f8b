"""Results back on the input's grid: in an xarray dataset, or in a NetCDF or Zarr file."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from outsift.storage.errors import InputError
from outsift.storage.output import Output
from outsift.storage.readers import registry
from outsift.storage.readers.arrays import boxes
from outsift.storage.readers.arrays.alignment import Record, row_order
from outsift.storage.readers.arrays.datasets import as_dataset
from outsift.storage.readers.arrays.decoded import LOCK, quietly
from outsift.storage.readers.arrays.grid import Grid
from outsift.storage.readers.arrays.variable import Variable
from outsift.storage.readers.arrays.zarr import zarr_store

Results = Callable[[int, int], Mapping[str, np.ndarray]]  # Of the run's rows from start to stop.

_CHUNK_CELLS = 1 << 20
_TYPES = {"score": np.float64, "outlier": np.bool_, "status": np.uint8}
_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "score": {"long_name": "outlier score; higher is more outlying"},
    "outlier": {"long_name": "flagged as an outlier"},
    "status": {
        "long_name": "how the cell was scored",
        "flag_values": [0, 1, 2],
        "flag_meanings": "scored_in_full estimated not_scored",
    },
}
_TIME_ENCODING = ("units", "calendar", "dtype", "_FillValue")


def write_grid(output: Output, grid: Grid, results: Results, first_row: int = 0) -> None:
    """The results of one file's cells with its coordinates, a chunk at a time.

    The output is Zarr if its name ends in .zarr or it has no NetCDF suffix, else NetCDF-4.
    """
    netcdf = output.path.lower().endswith(registry.NETCDF.suffixes)
    if netcdf:
        registry.NETCDF.require(output.path)
    added = _lazy(grid.dims, grid.shape, results, first_row)
    with grid.file.open() as variables, output.staged() as path:
        coordinates = xr.Coordinates(_coordinates(grid, variables), indexes={})
        dataset = xr.Dataset({f"outsift_{name}": v for name, v in added.items()}, coordinates)
        with quietly():
            if netcdf:
                writes = dataset.to_netcdf(path, engine="h5netcdf", compute=False)
            else:
                writes = dataset.to_zarr(zarr_store(path), compute=False)
        # This may itself be a task of a cluster, which must not be given these chunks to write.
        with LOCK if netcdf else nullcontext():
            writes.compute(scheduler="synchronous")


def attach_grid(
    obj: Any, columns: Sequence[str], rows: int, grid: Record | None, results: Results
) -> xr.Dataset:
    """The caller's dataset with the results as lazy variables, if it lies on the run's `grid`."""
    dataset = as_dataset(obj)
    variables = {str(name): variable for name, variable in dataset.variables.items()}
    scored = [variables[name] for name in columns if name in variables]
    # An array that was saved on its own has no name to go by.
    candidates = scored or [array.variable for array in dataset.data_vars.values()]
    widest = max(candidates, key=lambda variable: (variable.size, variable.ndim), default=None)
    if widest is None or widest.size != rows:
        found = f"{widest.size:,} ({dict(widest.sizes)})" if widest is not None else "none"
        raise InputError(f"The run has {rows:,} cells, and this dataset has {found}.")
    dims = row_order(dataset, widest, grid)
    added = _lazy(dims, tuple(widest.sizes[dim] for dim in dims), results, 0)
    return dataset.assign({f"outsift_{n}": v.transpose(*widest.dims) for n, v in added.items()})


def _lazy(
    dims: Sequence[Any], shape: tuple[int, ...], results: Results, first_row: int
) -> dict[str, xr.Variable]:
    """Each chunk is a stretch of consecutive rows."""
    return {
        name: xr.Variable(
            dims,
            _chunked(_Result(shape, np.dtype(dtype), name, results, first_row)),
            _ATTRIBUTES[name],
        )
        for name, dtype in _TYPES.items()
    }


@dataclass
class _Result:
    shape: tuple[int, ...]
    dtype: np.dtype
    name: str
    results: Results
    first_row: int

    def read(self, box: boxes.Box) -> np.ndarray:
        corner = np.ravel_multi_index([side.start for side in box], self.shape)
        start = self.first_row + int(corner)
        values = self.results(start, start + boxes.cells_in(box))[self.name]
        return values.astype(self.dtype, copy=False).reshape(boxes.shape_of(box))


def _chunked(source: Any, dtype: np.dtype | None = None) -> Any:
    """A Dask array of whatever has a shape and can `read` a box."""
    shape, dtype = source.shape, dtype or source.dtype
    if 0 in shape:
        return np.empty(shape, dtype)
    steps = boxes.stripe_shape(shape, [1] * len(shape), _CHUNK_CELLS)
    chunks = da.core.normalize_chunks(steps, shape)

    def block(block_info: Any = None) -> np.ndarray:
        return source.read(tuple(slice(*side) for side in block_info[None]["array-location"]))

    # A name of its own, since Dask cannot tell two runs' results apart by looking at `source`.
    name = f"outsift-{np.random.default_rng().bytes(16).hex()}"
    return da.map_blocks(block, name=name, chunks=chunks, meta=np.empty([0] * len(shape), dtype))


def _coordinates(grid: Grid, variables: Mapping[str, Variable]) -> dict[str, xr.Variable]:
    found = {}
    for name, place in grid.places.items():
        if place.variable is not None and (variable := variables[place.variable]).coordinate:
            data = variable.data
            small = data.size <= _CHUNK_CELLS or not variable.has_fixed_cells
            values = variable.read(()) if small else _chunked(variable, data.dtype)
            timed = "units" in data.encoding
            encoding = {k: v for k, v in data.encoding.items() if timed and k in _TIME_ENCODING}
            dims = [grid.dims[axis] for axis in place.axes]
            found[name.rpartition("/")[2]] = xr.Variable(dims, values, data.attrs, encoding)
    return found
