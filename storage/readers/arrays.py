"""NumPy files and Zarr stores, which can be cut at any row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from outsift.storage.fs import each
from outsift.storage.options import ReadOptions
from outsift.storage.readers.array_files import ArrayFile, NpyFile, ZarrFile
from outsift.storage.readers.base import Piece, Wanted, search_rows
from outsift.storage.readers.columns import merge_schemas
from outsift.storage.readers.convert import conform, to_arrow, to_matrix, to_numpy
from outsift.storage.readers.files import reading
from outsift.storage.readers.listing import InputFile


@dataclass
class ArrayPiece(Piece):
    path: str
    rows: int
    start: int
    # Opened once: NumPy parses a header with `ast`, which Python 3.11 cannot run on two threads.
    file: ArrayFile

    def numbers(self, names: Sequence[str], batch_rows: int) -> Iterator[np.ndarray]:
        for start, stop in self._spans(batch_rows):
            columns = self.file.read(start, stop, names)
            if isinstance(columns, np.ndarray) and columns.dtype.kind in "biuf":
                yield columns.T
            else:
                yield to_matrix([to_numpy(to_arrow(column)) for column in columns])

    def records(self, schema: pa.Schema, batch_rows: int) -> Iterator[pa.Table]:
        for start, stop in self._spans(batch_rows):
            yield _records(self.file, start, stop, slice(None), schema)

    def take(self, schema: pa.Schema, wanted: Wanted) -> Iterator[pa.Table]:
        for start, stop in self._spans(search_rows(schema)):
            rows = wanted.advance(stop - start)
            if len(rows):
                yield _records(
                    self.file, start + rows[0], start + rows[-1] + 1, rows - rows[0], schema
                )

    def _spans(self, rows: int) -> Iterator[tuple[int, int]]:
        return _cut(self.start, self.start + self.rows, rows, self.file.chunk_rows)


def _cut(start: int, stop: int, rows: int, chunk_rows: int) -> Iterator[tuple[int, int]]:
    """Spans of whole chunks, since reading any row of a chunk decodes all of it."""
    step = max(rows // chunk_rows, 1) * chunk_rows
    return ((first, min(first + step, stop)) for first in range(start, stop, step))


def _records(
    file: ArrayFile, start: int, stop: int, rows: slice | np.ndarray, schema: pa.Schema
) -> pa.Table:
    names = list(file.dtypes)
    columns = [to_arrow(column[rows]) for column in file.read(int(start), int(stop), names)]
    return conform(pa.Table.from_arrays(columns, names), schema)


class ArrayReader:
    counted = True

    def __init__(self, files: list[InputFile], options: ReadOptions) -> None:
        self._kind: Callable[[str], ArrayFile] = ZarrFile if files[0].format == "Zarr" else NpyFile
        paths = [file.path for file in files]
        self._files = each(self._open, paths)
        self.schema, self.columns = merge_schemas({f.path: _schema(f) for f in self._files})
        for column in self.columns:
            if column.name in self._files[0].index_names:
                column.reason = "index"
        self.rows = sum(file.rows for file in self._files)
        self.notes = [note for file in self._files[:3] for note in file.notes]

    def _open(self, path: str) -> ArrayFile:
        with reading(path):
            return self._kind(path)

    def pieces(self, rows: int) -> Iterator[Piece]:
        for file in self._files:
            for start, stop in _cut(0, file.rows, rows, file.chunk_rows):
                yield ArrayPiece(file.path, stop - start, start, file)


def _schema(file: ArrayFile) -> pa.Schema:
    with reading(file.path):
        return pa.schema([(name, _arrow_type(dtype)) for name, dtype in file.dtypes.items()])


def _arrow_type(dtype: np.dtype) -> pa.DataType:
    if dtype.kind in "OTU":
        return pa.string()
    if dtype.kind in "cV":
        raise ValueError(f"it holds values of type {dtype}, not real numbers")
    return pa.from_numpy_dtype(dtype.newbyteorder("="))
