"""Tables in memory, written to files so that all input is read one way."""

import hashlib
import sys
from collections.abc import Callable
from numbers import Real
from typing import IO, Any

import numpy as np
import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.readers.columns import PROBLEM_KEY, REASON_KEY
from outsift.storage.readers.files import absolute, create_file, exists

GROUP_VALUES = 1 << 21


def is_table(obj: object) -> bool:
    """Whether an input is data, as opposed to paths."""
    if isinstance(obj, list | tuple):
        return len(obj) > 0 and not _is_path(obj[0])
    protocols = ("__array__", "__arrow_c_stream__", "to_delayed", "toarray")
    return not _is_path(obj) and any(hasattr(type(obj), name) for name in protocols)


def _is_path(obj: object) -> bool:
    return isinstance(obj, str | bytes) or hasattr(obj, "__fspath__")


def spool(obj: Any, folder_url: str) -> list[str]:
    """Write a table into a folder and return its files in row order.

    Files are named by their content and never rewritten, so the same table gives the same
    fingerprint again.
    """
    folder = absolute(folder_url)
    if type(obj).__name__ == "DataArray":  # xarray's wrapper of a NumPy or Dask array.
        obj = obj.data
    if hasattr(type(obj), "to_delayed"):
        return _spool_dask(obj, folder)
    if _is_pandas(obj):
        return [_write_frame(obj, folder, not _has_default_index(obj))]
    if isinstance(obj, pa.RecordBatch) or hasattr(obj, "__arrow_c_stream__"):
        one_column = isinstance(obj, pa.ChunkedArray)
        return [_write_arrow(pa.table({"0": obj} if one_column else obj), folder)]
    return [_write_array(obj, folder)]


def _is_pandas(obj: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(obj, pandas.DataFrame | pandas.Series)


def _has_default_index(frame: Any) -> bool:
    default = sys.modules["pandas"].RangeIndex(len(frame))
    return frame.index.names == [None] and frame.index.equals(default)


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
        raise InputError(f"The array's shape is {shape}. Reshape it to (rows, columns).")


def _write_array(obj: Any, folder: str) -> str:
    array = np.ascontiguousarray(_as_numbers(obj))
    digest = hashlib.sha256(repr((array.shape, array.dtype)).encode())
    digest.update(array.reshape(-1).view(np.uint8).data)
    path = f"{folder}/{digest.hexdigest()[:32]}.npy"
    return _write_once(path, lambda file: np.save(file, array, allow_pickle=False))


def _as_numbers(obj: Any) -> np.ndarray:
    if hasattr(obj, "toarray"):
        raise InputError("Sparse input is not supported. Convert it with .toarray().")
    try:
        masked = np.any(getattr(obj, "_mask", False))
        array = obj.astype(np.float64).filled(np.nan) if masked else np.asarray(obj)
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


def _write_frame(frame: Any, folder: str, keep_index: bool) -> str:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        repeated = max(names, key=names.count)
        raise InputError(f"The DataFrame has two columns named {repeated!r}. Rename one.")
    columns = _index_columns(frame.index, names) if keep_index else []
    columns += [_column(str(name), values) for name, values in frame.items()]
    schema = pa.schema([field for field, _ in columns])
    return _write_arrow(pa.table([values for _, values in columns], schema=schema), folder)


def _index_columns(index: Any, taken: list[str]) -> list[tuple[pa.Field, pa.Array]]:
    columns = []
    for level, label in enumerate(index.names):
        unnamed = "index" if index.nlevels == 1 else f"level_{level}"
        name = unnamed if label is None else str(label)
        while name in taken:
            name += "_"
        taken = [*taken, name]
        field, values = _column(name, index.get_level_values(level).to_series())
        columns.append((field.with_metadata({REASON_KEY: "index"}), values))
    return columns


def _column(name: str, series: Any) -> tuple[pa.Field, pa.Array]:
    # Parquet forgets that numbers were categories.
    marks = {REASON_KEY: "categories"} if series.dtype == "category" else None
    dense = series.array.to_dense() if hasattr(series.array, "to_dense") else series
    try:
        values = pa.array(dense, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        values, marks = pa.array(series.astype("string"), from_pandas=True), _mixed(name, series)
    return pa.field(name, values.type, metadata=marks), values


def _mixed(name: str, series: Any) -> dict[bytes, str] | None:
    """Objects of mixed types are carried as text, but not in silence if most are numbers."""
    words = [(n, value) for n, value in enumerate(series) if isinstance(value, str)]
    numbers = sum(isinstance(value, Real) for value in series.dropna())
    if not 0 < len(words) <= numbers:
        return None
    position, word = words[0]
    return {
        PROBLEM_KEY: f"Column {name!r} has {word[:60]!r} at position {position:,}, which is not "
        "a number. Convert the column with pandas.to_numeric, or exclude it."
    }


class _HashingSink:
    closed = False

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.write = self.digest.update


def _write_arrow(table: pa.Table, folder: str) -> str:
    import pyarrow.parquet as pq

    sink = _HashingSink()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    path = f"{folder}/{sink.digest.hexdigest()[:32]}.parquet"
    rows = max(GROUP_VALUES // max(table.num_columns, 1), 1 << 14)
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    return _write_once(path, lambda file: pq.write_table(table, file, rows, **plain))


def _write_once(path: str, write: Callable[[IO[bytes]], None]) -> str:
    if not exists(path):
        with create_file(path) as file:
            write(file)
    return path
