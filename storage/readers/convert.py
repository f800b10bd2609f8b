"""Between Arrow and NumPy, through buffers: pyarrow's own conversions import pandas."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def to_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A scorable column as numbers, with NaN for null. Times count in their own unit."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_temporal(column.type):
        column = column.view(pa.int64() if column.type.bit_width == 64 else pa.int32())
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        column = column.cast(pa.float64(), safe=False)
    kind = "f" if pa.types.is_floating(column.type) else str(column.type)[0]
    dtype = np.dtype(f"{kind}{column.type.byte_width}")
    if len(column) == 0:
        return np.empty(0, dtype)
    validity, data = column.buffers()
    rows = slice(column.offset, column.offset + len(column))
    values = np.frombuffer(data, dtype, rows.stop)[rows]
    if not column.null_count:
        return values
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=rows.stop, bitorder="little")
    return np.where(valid[rows].view(bool), values, np.float32("nan"))


def to_arrow(values: np.ndarray) -> pa.Array:
    if values.dtype.kind not in "iuf":
        return pa.array(values.tolist() if values.dtype.kind == "T" else values)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def one_text(value: str) -> pa.Array:
    data = value.encode()
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), 1, buffers)


def to_matrix(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Columns side by side, as floats in Fortran order."""
    dtype = np.result_type(np.float32, *{column.dtype for column in columns})
    return np.array(columns, dtype).T


def numbers_of(records: pa.Table, names: Sequence[str]) -> np.ndarray:
    """The named columns of typed records, as an (n, d) matrix."""
    return to_matrix([to_numpy(records[name]) for name in names])


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """One file's records in the schema of the whole source; a column it lacks is null."""
    if table.schema.equals(schema):
        return pa.Table.from_arrays(table.columns, schema=schema)
    present = dict(zip(table.column_names, table.columns, strict=True))
    columns = [present.get(field.name, pa.nulls(len(table), field.type)) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def no_rows(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)
