"""Streaming some rows of a .npy file into another."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from outsift.storage.errors import reading
from outsift.storage.fs import open_file
from outsift.storage.output import Output

_MOST_HEADER_BYTES = 1 << 24


@dataclass(frozen=True)
class Form:
    """An array's type, and the shape of one of its rows."""

    dtype: np.dtype
    row_shape: tuple[int, ...]

    @classmethod
    def of(cls, path: str) -> "Form":
        npy = np.lib.format
        with reading(path), open_file(path) as file:
            version = npy.read_magic(file)
            read_header = (
                npy.read_array_header_1_0 if version[0] == 1 else npy.read_array_header_2_0
            )
            shape, _, dtype = read_header(file, _MOST_HEADER_BYTES)
        # Version 3 is version 2 in UTF-8, and NumPy has no public reader for it.
        if version[0] == 3 and dtype.names:
            dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
        return cls(dtype, shape[1:])

    @property
    def fields(self) -> dict[str, np.dtype]:
        """By column name."""
        if self.dtype.names:
            return {name: self.dtype[name] for name in self.dtype.names}
        return {str(j): self.dtype for j in range(self.row_shape[0] if self.row_shape else 1)}

    def with_numbers(self, schema: pa.Schema) -> "Form":
        """Records of the array's columns and of those numbers that an export has added."""
        fields = self.fields
        for field in schema:
            if field.name.startswith("outsift_") and pa.types.is_primitive(field.type):
                fields.setdefault(field.name, np.dtype(field.type.to_pandas_dtype()))
        return Form(np.dtype(list(fields.items())), ())

    def array(self, table: pa.Table) -> np.ndarray:
        array = np.zeros((len(table), *self.row_shape), self.dtype)
        for j, name in enumerate(self.fields):
            column = array[name] if self.dtype.names else array.reshape(len(table), -1)[:, j]
            values = table[name].combine_chunks()
            while pa.types.is_fixed_size_list(values.type):
                values = values.flatten()
            column[...] = values.to_numpy(zero_copy_only=False).reshape(column.shape)
        return array


def write_npy(output: Output, tables: Iterator[pa.Table], form: Form, with_results: bool) -> int:
    """Write rows in the form of the array that they came from, and return their number.

    `with_results` makes it an array of records, which can hold the results too.
    """
    first, rows = next(tables), 0
    form = form.with_numbers(first.schema) if with_results else form
    # Staged, because the header is finished last and an object store cannot go back to it.
    with output.staged() as path, open(path, "wb") as file:
        file.write(_header(form, 0))
        for table in filter(len, chain([first], tables)):
            file.write(form.array(table).tobytes())
            rows += len(table)
        file.seek(0)
        file.write(_header(form, rows))
    return rows


def _header(form: Form, rows: int) -> bytes:
    """NumPy pads a header so that any number of rows can be put in without changing its size."""
    np.save(empty := io.BytesIO(), np.zeros((0, *form.row_shape), form.dtype))
    before, _, after = empty.getvalue().rpartition(b"(0,")
    return (before + b"(%d," % rows + after.rstrip()).ljust(empty.tell() - 1) + b"\n"
