"""Tables in memory, written to files so that all input is read one way."""

import hashlib
import sys
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.inputs.files import absolute, create_file, exists

GROUP_VALUES = 1 << 21


def is_table(obj: object) -> bool:
    """Whether an input is data, as opposed to paths."""
    if isinstance(obj, list | tuple):
        return len(obj) > 0 and not any(_is_path(item) for item in obj[:1])
    protocols = ("__array__", "__arrow_c_stream__", "__dask_graph__", "toarray")
    return not _is_path(obj) and any(hasattr(type(obj), name) for name in protocols)


def _is_path(obj: object) -> bool:
    return isinstance(obj, str | bytes) or hasattr(obj, "__fspath__")


def spool(obj: Any, folder_url: str) -> list[str]:
    """Write a table into a folder and return its files in row order.

    Files are named by their content and never rewritten, so the same table gives the same
    fingerprint again.
    """
    folder = absolute(folder_url)
    if hasattr(type(obj), "__dask_graph__"):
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
    columns = [(str(name), _pandas_to_arrow(values, name)) for name, values in frame.items()]
    index_names = []
    for level, name in enumerate(frame.index.names if keep_index else ()):
        if name is None:
            name = "index" if frame.index.nlevels == 1 else f"level_{level}"
        while str(name) in dict(columns):
            name = f"{name}_"
        index_names.append(str(name))
        columns.insert(level, (str(name), _pandas_to_arrow(frame.index.get_level_values(level))))
    names = [name for name, _ in columns]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"The DataFrame has two columns named {repeated[0]!r}. Rename one.")
    table = pa.Table.from_arrays([values for _, values in columns], names)
    return _write_arrow(table.replace_schema_metadata(_index_metadata(index_names)), folder)


def _index_metadata(names: list[str]) -> dict[str, str]:
    import json

    return {"pandas": json.dumps({"index_columns": names, "columns": [], "column_indexes": []})}


def _pandas_to_arrow(values: Any, name: object = None) -> pa.Array:
    if hasattr(values.array, "to_dense"):
        values = values.array.to_dense()
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        values = values.to_series() if name is None else values
    # Python objects of mixed types are carried as text, unless they are numbers but for a few.
    present = values.reset_index(drop=True).dropna()
    words = present[[isinstance(value, str) for value in present]]
    numbers = sum(isinstance(value, int | float) for value in present)
    if name is not None and 0 < len(words) <= numbers:
        raise InputError(
            f"Column {name!r} holds numbers, but {words.iloc[0]!r} at position "
            f"{words.index[0]:,}. Convert it with pandas.to_numeric or .astype(str)."
        )
    return pa.array(values.astype("string"), from_pandas=True)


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
