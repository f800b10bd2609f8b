"""xarray objects in memory, written to Zarr so that they are read as any other grid."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from outsift.storage import fs
from outsift.storage.errors import InputError
from outsift.storage.readers.arrays.boxes import stripe_shape
from outsift.storage.readers.arrays.decoded import NAME_ATTRIBUTE, ORDER_ATTRIBUTE, quietly
from outsift.storage.readers.arrays.zarr import zarr_store
from outsift.storage.readers.spooled import spooled_path

_CHUNK_CELLS = 1 << 19
_COMPLETE = ".complete"


def as_dataset(obj: Any) -> xr.Dataset:
    """An array without a name, or with a coordinate's, is called 'value'."""
    if isinstance(obj, xr.Dataset):
        return obj
    return obj.to_dataset(name="value" if obj.name is None or obj.name in obj.coords else obj.name)


def spool_dataset(obj: Any, folder: str) -> str:
    """The store is named by its content, so a lazy dataset is computed twice if it is new."""
    dataset = _storable(as_dataset(obj))
    path = spooled_path(folder, _digest(dataset), ".zarr")
    if not fs.exists(f"{path}/{_COMPLETE}"):
        plain: Any = {name: {"compressors": None} for name in dataset.variables}
        try:
            with quietly():
                writes = dataset.to_zarr(
                    zarr_store(path),
                    mode="w",
                    encoding=plain,
                    compute=False,
                    consolidated=False,
                    zarr_format=3,
                    write_empty_chunks=True,
                )
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot read the dataset: {error}") from error
        writes.compute()
        fs.write(f"{path}/{_COMPLETE}", [b""])
    return path


def readings(coordinate: xr.DataArray) -> Iterator[xr.Variable]:
    """A coordinate as it is, and as it would be read from a file if it is not decoded yet."""
    yield (variable := _with_numpy_type(coordinate.variable.to_base_variable()))
    with quietly(), suppress(ValueError, OverflowError):
        variable = xr.decode_cf(xr.Dataset({"values": variable})).variables["values"]
    yield variable


def _storable(dataset: xr.Dataset) -> xr.Dataset:
    """With text for names, and no stacked index."""
    if not dataset.data_vars:
        raise InputError("The dataset has no variables.")
    stacked = [dim for dim in dataset.dims if getattr(dataset.indexes.get(dim), "nlevels", 1) > 1]
    dataset = dataset.reset_index(stacked)
    data: dict[str, xr.Variable] = {}
    coordinates: dict[str, xr.Variable] = {}
    for name, variable in dataset.variables.items():
        key, stored = str(name).replace("/", "%2F"), _stored(variable.to_base_variable())
        if key != str(name):  # Zarr would take it for a path.
            stored.attrs[NAME_ATTRIBUTE] = str(name)
        (coordinates if name in dataset.coords else data)[key] = stored
    order = {ORDER_ATTRIBUTE: list(map(str, dataset.variables))}
    return xr.Dataset(data, xr.Coordinates(coordinates, indexes={}), order)


def _with_numpy_type(variable: xr.Variable) -> xr.Variable:
    """One of pandas' own types becomes floats or text."""
    if isinstance(variable.dtype, np.dtype):
        return variable
    cells = pd.Series(variable.data)
    numeric = pd.api.types.is_numeric_dtype(cells)
    values = cells.to_numpy(float) if numeric else cells.astype(str).to_numpy(object)
    return xr.Variable(variable.dims, values, variable.attrs)


def _stored(variable: xr.Variable) -> xr.Variable:
    """With a NumPy type, plain attributes, and chunks in C order."""
    variable = _with_numpy_type(variable)
    if variable.size > 1:
        chunks = stripe_shape(variable.shape, [1] * variable.ndim, _CHUNK_CELLS)
        variable = variable.chunk(dict(zip(variable.dims, chunks, strict=True)))
    plain = str | int | float | np.number
    attrs = {str(key): value for key, value in variable.attrs.items() if isinstance(value, plain)}
    return xr.Variable(map(str, variable.dims), variable.data, attrs)


def _digest(dataset: xr.Dataset) -> str:
    described = []
    for name, variable in dataset.variables.items():
        data = variable.data
        blocks = data.to_delayed().ravel() if hasattr(data, "to_delayed") else [data]
        facts = repr((name, name in dataset.coords, variable.sizes, variable.dtype, variable.attrs))
        described.append((facts, [dask.delayed(_block_digest)(block) for block in blocks]))
    return hashlib.sha256(repr(dask.compute(described)).encode()).hexdigest()


def _block_digest(block: np.ndarray) -> str:
    block = np.ascontiguousarray(block)
    content = repr(block.tolist()).encode() if block.dtype.hasobject else block.view(np.uint8).data
    return hashlib.sha256(content).hexdigest()
