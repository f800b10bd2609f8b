"""Between Arrow and NumPy, through buffers: pyarrow's own conversions import pandas."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

_ARROW_UNITS = ("s", "ms", "us", "ns")
_NUMBERS = ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
_DTYPES = {pa.from_numpy_dtype(np.dtype(name)).id: name for name in _NUMBERS}
_CATEGORY_BYTES = 1 << 16


def to_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A scorable column as numbers, with NaN for null. Dates and times count in seconds."""
    column = one_chunk(column)
    kind = column.type
    if (dtype := _DTYPES.get(kind.id)) is None:
        if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
            return to_numpy(cast(column, kind.value_type))
        if not pa.types.is_temporal(kind):
            return to_numpy(column.cast(pa.float64(), safe=False))
    if len(column) == 0:
        return np.empty(0, dtype)
    validity, data = column.buffers()
    rows = slice(column.offset, column.offset + len(column))
    values = np.frombuffer(data, dtype or f"i{kind.byte_width}", rows.stop)[rows]
    if dtype is None:
        values = _seconds(values, kind)
    if not column.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=rows.stop, bitorder="little")
    return np.where(valid[rows].view(bool), values, np.float32("nan"))


def numpy_type(kind: pa.DataType) -> str:
    """Of an integer or a float."""
    return _DTYPES[kind.id]


def _seconds(ticks: np.ndarray, kind: pa.DataType) -> np.ndarray:
    if pa.types.is_date32(kind):
        return ticks * 86_400.0
    per_second = 1000 ** _ARROW_UNITS.index("ms" if pa.types.is_date64(kind) else kind.unit)
    # In two steps, so that one instant is rounded alike whatever unit it was stored in.
    whole, rest = np.divmod(ticks, per_second)
    return whole + rest / per_second


def one_chunk(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def arrow_type(dtype: np.dtype) -> pa.DataType:
    """The type that `to_arrow` gives. What Arrow has no type for becomes text."""
    if dtype.subdtype:
        return pa.list_(arrow_type(dtype.base), int(np.prod(dtype.shape)))
    return pa.from_numpy_dtype(_nearest(dtype)) if dtype.kind in "biufMm" else pa.large_string()


def _nearest(dtype: np.dtype) -> np.dtype:
    """The closest NumPy type that Arrow has, which lacks minutes, picoseconds and long doubles."""
    if dtype.kind not in "Mm":
        return np.dtype(f"{dtype.kind}{min(dtype.itemsize, 8)}")
    unit = np.datetime_data(dtype)[0]
    if dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        return np.dtype("M8[D]")
    fine = unit in ("ps", "fs", "as")
    return np.dtype(f"{dtype.kind}8[{unit if unit in _ARROW_UNITS else 'ns' if fine else 's'}]")


def to_arrow(values: np.ndarray, missing: Any = np.False_) -> pa.Array:
    """A column. What is `missing`, masked or NaT is null, and the rows of a matrix are lists."""
    if values.ndim > 1:
        length = int(np.prod(values.shape[1:]))
        return pa.FixedSizeListArray.from_arrays(to_arrow(values.reshape(-1)), length)
    if values.dtype.kind not in "biufMm":
        return pa.array(map(_text, values.tolist()), pa.large_string())
    kind = arrow_type(values.dtype)
    missing = missing | getattr(values, "mask", np.False_)
    values = np.ascontiguousarray(values, _nearest(values.dtype))
    if values.dtype.kind in "Mm":
        missing = missing | np.isnat(values)
        values = values.view(np.int64).astype(f"i{kind.byte_width}", copy=False)
    validity = _bits(~missing) if missing.any() else None
    data = _bits(values) if values.dtype.kind == "b" else pa.py_buffer(values)
    return pa.Array.from_buffers(kind, len(values), [validity, data])


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    # xarray marks missing text with NaN.
    return None if value is None or (isinstance(value, float) and value != value) else str(value)


def texts(values: Iterable[str]) -> pa.Array:
    encoded = [value.encode(errors="replace") for value in values]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def one_text(value: str) -> pa.Array:
    return texts([value]).cast(pa.large_string())


def to_matrix(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Columns side by side, as floats in Fortran order."""
    dtype = np.result_type(np.float32, *{column.dtype for column in columns})
    return np.array(columns, dtype).T


def numbers_of(records: pa.Table, names: Sequence[str]) -> np.ndarray:
    """Plain typed columns as an (n, d) matrix."""
    return to_matrix([to_numpy(records[name]) for name in names])


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """One file's records in the schema of the whole source; a column it lacks is null."""
    if table.schema.equals(schema, check_metadata=True):
        return table
    if table.schema.equals(schema):
        return pa.Table.from_arrays(table.columns, schema=schema)
    present = dict(zip(table.column_names, table.columns, strict=True))
    columns = [
        cast(present[field.name], field.type)
        if field.name in present
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def cast(column: Any, kind: pa.DataType) -> Any:
    """Arrow's cast, which fails rather than change a value, and a few that it lacks."""
    if column.type == kind:
        return column
    if pa.types.is_run_end_encoded(column.type):
        import pyarrow.compute as pc

        return cast(pc.run_end_decode(column), kind)
    if pa.types.is_dictionary(column.type) and not pa.types.is_dictionary(kind):
        return cast(one_chunk(column).dictionary, kind).take(one_chunk(column).indices)
    return column.cast(kind)


def without_unused_categories(table: pa.Table) -> pa.Table:
    """A few rows, without the long lists of categories that they would drag into a run."""
    if table.get_total_buffer_size() <= _CATEGORY_BYTES:
        return table
    for index, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and table[index].nbytes > _CATEGORY_BYTES:
            import pyarrow.compute as pc

            cells = one_chunk(table[index])
            used = cells.indices.unique().drop_null().sort()
            codes = pc.index_in(cells.indices, used).cast(field.type.index_type)
            kept = pa.DictionaryArray.from_arrays(
                codes, cells.dictionary.take(used), ordered=field.type.ordered
            )
            table = table.set_column(index, field, kept)
    return table


def no_rows(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)
