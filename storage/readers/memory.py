"""Tables in memory, written to files so that all input is read one way."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.fs import absolute, exists
from outsift.storage.output import create_file
from outsift.storage.readers import frames
from outsift.storage.readers.batches import BATCH_BYTES, tables
from outsift.storage.readers.spooled import spooled_path

_BATCH_ROWS = 1 << 16
_FILE_BYTES = 64 << 20


def is_table(obj: object) -> bool:
    """Whether an input is data, as opposed to paths."""
    if isinstance(obj, list | tuple):
        return len(obj) > 0 and not _is_path(obj[0])
    protocols = ("__array__", "to_delayed", "toarray")
    known = frames.is_frame(obj) or any(hasattr(type(obj), name) for name in protocols)
    return not _is_path(obj) and (known or is_xarray(obj))


def is_xarray(obj: object) -> bool:
    return frames.is_of(obj, "xarray", "Dataset", "DataArray")


def is_grid(obj: Any) -> bool:
    """Whether this is an xarray object with cells for rows. A bare matrix has rows of its own."""
    return is_xarray(obj) and not (
        frames.is_of(obj, "xarray", "DataArray")
        and obj.dims in (("dim_0",), ("dim_0", "dim_1"))
        and not obj.coords
    )


def _is_path(obj: object) -> bool:
    return isinstance(obj, str | bytes) or hasattr(obj, "__fspath__")


def spool(obj: Any, folder_url: str) -> list[str]:
    """Write a table into a folder and return its files in row order.

    Files are named by their content and never rewritten, so the same table gives the same
    fingerprint again.
    """
    folder = absolute(folder_url)
    if is_grid(obj):
        from outsift.storage.readers.arrays.datasets import spool_dataset

        return [spool_dataset(obj, folder)]
    obj = obj.data if is_xarray(obj) else obj
    if hasattr(type(obj), "to_delayed"):
        return _spool_dask(obj, folder)
    if frames.is_frame(obj):
        return [_write_table(table, folder) for table in _files(frames.tables_of(obj))]
    return [_write_array(obj, folder)]


def _files(stream: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """A whole table as it is; a stream in tables of bounded size."""
    first, second = next(stream), next(stream, None)
    if second is None:
        yield first
        return
    rest = tables(chain([first, second], stream), 16 * _BATCH_ROWS, _FILE_BYTES)
    yield next(rest, first)
    yield from rest


def _spool_dask(obj: Any, folder: str) -> list[str]:
    import dask

    if hasattr(obj, "chunks"):
        _check_shape(obj.shape)
        blocks = (obj.rechunk({1: -1}) if obj.ndim == 2 else obj).to_delayed().ravel()
        tasks = [dask.delayed(_write_array)(block, folder) for block in blocks]
    else:
        # An unnamed integer index counts rows, often from zero again in every partition.
        keep_index = obj.index.name is not None or obj.index.dtype.kind not in "iu"
        tasks = [dask.delayed(_write_frame)(part, folder, keep_index) for part in obj.to_delayed()]
    return list(dask.compute(*tasks))


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (1, 2):
        raise InputError(
            f"The array's shape is {shape}. Reshape it to (rows, columns), or pass it as an "
            "xarray.DataArray to score each cell."
        )


def _write_array(obj: Any, folder: str) -> str:
    array = _as_numbers(obj)
    array = array if array.flags.f_contiguous else np.ascontiguousarray(array)
    digest = hashlib.sha256(repr((array.shape, array.dtype, array.flags.fnc)).encode())
    digest.update(array.ravel("A").view(np.uint8).data)
    path = spooled_path(folder, digest.hexdigest(), ".npy")
    return _write_once(path, lambda file: np.save(file, array, allow_pickle=False))


def _as_numbers(obj: Any) -> np.ndarray:
    if hasattr(obj, "toarray"):
        raise InputError("Sparse input is not supported. Convert it with .toarray().")
    try:
        array = _unmasked(obj)
        if array.dtype.kind in "OSTU":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The input is not a table of numbers ({error}). For mixed columns, pass a DataFrame."
        ) from error
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Pass real and imaginary parts as columns.")
    _check_shape(array.shape)
    return array


def _unmasked(obj: Any) -> np.ndarray:
    """An array with NaN for masked cells. A netCDF4 variable shows its mask only when read."""
    rows = isinstance(obj, list | tuple) and hasattr(obj[0], "mask")
    array = np.ma.asanyarray(obj) if rows else np.asanyarray(obj)
    if not hasattr(array, "mask"):
        return np.asarray(array)
    if names := array.dtype.names:
        fields = [_unmasked(array[name]) for name in names]
        return np.asarray(np.rec.fromarrays(fields, names=names))
    if not np.any(array.mask):
        return np.asarray(array)
    kind = array.dtype.kind
    gaps = array if kind in "fcMm" else array.astype(np.float64)
    return np.ma.filled(gaps, gaps.dtype.type("NaT" if kind in "Mm" else "nan"))


def _write_frame(frame: Any, folder: str, keep_index: bool) -> str:
    return _write_table(frames.from_pandas(frame, keep_index), folder)


class _HashingSink:
    closed = False

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.write = self.digest.update


def _write_table(table: pa.Table, folder: str) -> str:
    """As an Arrow file, which keeps every type and needs no encoding."""
    table = table.unify_dictionaries()
    rows = min(max(BATCH_BYTES * len(table) // max(table.nbytes, 1), 1), _BATCH_ROWS)

    def write(sink: Any) -> None:
        with pa.ipc.new_file(sink, table.schema) as file:
            file.write_table(table, rows)

    write(sink := _HashingSink())
    return _write_once(spooled_path(folder, sink.digest.hexdigest(), ".arrow"), write)


def _write_once(path: str, write: Callable[[IO[bytes]], None]) -> str:
    if not exists(path):
        with create_file(path) as file:
            write(file)
    return path
