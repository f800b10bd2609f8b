"""Decoding a Parquet row group in bounded memory, however long, wide or full of text it is."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from outsift.storage.fs import is_local, open_file
from outsift.storage.readers.base import BAND, Wanted, bands
from outsift.storage.readers.batches import BATCH_BYTES, DECODED_BYTES
from outsift.storage.readers.convert import conform

# Text is sized by its average, so a stretch of long cells can exceed the estimate this far.
_TEXT_ROWS = 8192
_FEWEST_ROWS = 16
# While a column is decoded it holds a page, stored and unpacked, and a dictionary.
_COLUMN_BYTES = 3 << 20
_OPEN_COLUMNS_BYTES = 100 << 20


class ParquetFile:
    def __init__(self, source: Any, **options: Any) -> None:
        self._source, self._options = source, options
        self._file = pq.ParquetFile(source, **options)
        self.footer: pq.FileMetaData = self._file.metadata
        self.schema: pa.Schema = self._file.schema_arrow

    def read(self, group: int, names: Sequence[str], most_rows: int) -> Iterator[pa.Table]:
        """These columns of a row group, a few megabytes at a time."""
        return self._decode(group, names, min(self._batch_rows(group, names), most_rows))

    def read_wide(self, group: int, names: Sequence[str], most_rows: int) -> Iterator[pa.Table]:
        """`read`, but through a temporary file if the columns' pages would not fit side by side."""
        if self._fit_together(group, names):
            yield from self.read(group, names, most_rows)
            return
        rows = min(self._batch_rows(group, names), most_rows)
        with ExitStack() as stack:
            streams = [
                stack.enter_context(_spilled(self._decode(group, band, rows)))
                for band in bands(names)
            ]
            for batches in zip(*streams, strict=True):
                schema = pa.schema(field for batch in batches for field in batch.schema)
                yield pa.Table.from_arrays([c for b in batches for c in b.columns], schema=schema)

    def take(self, group: int, schema: pa.Schema, positions: np.ndarray) -> Iterator[pa.Table]:
        """Some rows of a row group. A wide one is read band by band, for as many rows as fit."""
        if self._fit_together(group, schema.names):
            yield from self._picked(group, schema, positions)
            return
        held = max(int(4 * BATCH_BYTES // self._row_bytes(group, schema.names)), 1)
        for start in range(0, len(positions), held):
            columns = []
            for band in bands(schema.names):
                part = pa.schema(map(schema.field, band))
                picked = self._picked(group, part, positions[start : start + held])
                columns += pa.concat_tables(picked).combine_chunks().columns
            yield pa.Table.from_arrays(columns, schema=schema)

    def chunks(self, group: int, names: Sequence[str]) -> list[pq.ColumnChunkMetaData]:
        """The footer's entries for these columns. A nested column has one for each leaf."""
        entry, wanted, leaf = self.footer.row_group(group), set(names), 0
        found: list[pq.ColumnChunkMetaData] = []
        for field in self.schema:
            first, leaf = leaf, leaf + _leaves(field.type)
            found += map(entry.column, range(first, leaf) if field.name in wanted else ())
        return found

    def _decode(self, group: int, names: Sequence[str], rows: int) -> Iterator[pa.Table]:
        for batch in self._file.iter_batches(rows, [group], list(names), use_threads=False):
            # Asked for 'a.b', Arrow also gives the field b of a struct named a.
            table = pa.Table.from_batches([batch])
            yield table if table.num_columns == len(names) else table.select(names)

    def _picked(self, group: int, schema: pa.Schema, positions: np.ndarray) -> Iterator[pa.Table]:
        wanted, tables = Wanted(positions), self.read(group, schema.names, positions[-1] + 1)
        while wanted:
            table = next(tables)
            yield wanted.pick(table if table.schema.equals(schema) else conform(table, schema))

    def _fit_together(self, group: int, names: Sequence[str]) -> bool:
        if len(names) <= BAND:
            return True
        sizes = (2 * chunk.total_uncompressed_size for chunk in self.chunks(group, names))
        return sum(min(size, _COLUMN_BYTES) for size in sizes) < _OPEN_COLUMNS_BYTES

    def _batch_rows(self, group: int, names: Sequence[str]) -> int:
        kinds = (self.schema.field(name).type for name in names)
        if all(map(pa.types.is_primitive, kinds)):
            # Many columns get longer batches, or the cost of each call would dominate.
            return max(DECODED_BYTES // (8 * max(len(names), 1)), 4096)
        rows = int(BATCH_BYTES / 2 / self._row_bytes(group, names))
        return min(max(rows, _FEWEST_ROWS), _TEXT_ROWS)

    def _row_bytes(self, group: int, names: Sequence[str]) -> float:
        """About how large a decoded row is."""
        size = 0.0
        for chunk in self.chunks(group, names):
            value = max(chunk.total_uncompressed_size / max(chunk.num_values, 1), 8)
            size += max(value, self._longest_entry(group, chunk)) * chunk.num_values
        return max(size / self.footer.row_group(group).num_rows, 1)

    def _longest_entry(self, group: int, chunk: pq.ColumnChunkMetaData) -> int:
        """Text that repeats is stored once, so only its dictionary shows how long it is."""
        name = chunk.path_in_schema
        coded = chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
        # No entry is longer than the whole chunk, which settles it for small ones.
        small = chunk.total_uncompressed_size * min(chunk.num_values, _TEXT_ROWS) < BATCH_BYTES
        if not coded or small or self.schema.get_field_index(name) < 0:
            return 0
        import pyarrow.compute as pc

        options = self._options | {"metadata": self.footer, "read_dictionary": [name]}
        batches = pq.ParquetFile(self._source, **options).iter_batches(1024, [group], [name], False)
        first = next(batches).column(name)
        if not pa.types.is_dictionary(first.type):  # A decimal, or an extension type.
            return 0
        return pc.max(pc.binary_length(first.dictionary)).as_py() or 0


@contextmanager
def open_parquet(path: str, int96_unit: str, columns: int = 1) -> Iterator[ParquetFile]:
    # Without a buffer size, or with pre_buffer, Arrow loads whole row groups however large.
    # There is one buffer for each column.
    buffer = 1 << 16 if is_local(path) else max((16 << 20) // max(columns, 1), 1 << 16)
    with pa.OSFile(path) if is_local(path) else open_file(path, read_ahead=False) as source:
        yield ParquetFile(
            source, pre_buffer=False, buffer_size=buffer, coerce_int96_timestamp_unit=int96_unit
        )


def _leaves(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaves(kind.field(n).type) for n in range(kind.num_fields)) or 1


@contextmanager
def _spilled(tables: Iterator[pa.Table]) -> Iterator[pa.RecordBatchReader]:
    """The same batches, read back from a temporary file."""
    with tempfile.TemporaryFile() as file:
        first = next(tables)
        with pa.ipc.new_stream(file, first.schema) as stream:
            stream.write_table(first)
            for table in tables:
                stream.write_table(table)
        file.seek(0)
        yield pa.ipc.open_stream(file)
