"""Parquet files, cut at row groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from outsift.storage.errors import reading
from outsift.storage.fs import each
from outsift.storage.options import ReadOptions
from outsift.storage.readers import hive
from outsift.storage.readers.base import Piece, Wanted, group_by_rows
from outsift.storage.readers.convert import conform, one_text, to_arrow, to_numpy
from outsift.storage.readers.decoding import Decoding
from outsift.storage.readers.listing import InputFile
from outsift.storage.readers.row_groups import open_parquet
from outsift.storage.readers.schemas import Filled, mark_sparse, plain_schema, settle
from outsift.storage.readers.typed_piece import TypedPiece, held_in

_INT96_SAMPLE = 1 << 20


@dataclass
class ParquetPiece(TypedPiece):
    groups: dict[int, int]  # Row group number to its rows.
    partition: dict[str, Any]  # Columns whose one value stands in the folder names.
    int96_unit: str
    columnar = True

    def read(self, names: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        with open_parquet(self.path, self.int96_unit, len(names)) as file:
            stored = held_in(file.schema, names)
            for group in self.groups:
                # A group that fits in one batch is allowed its size in memory.
                read = file.read if self.groups[group] <= batch_rows else file.read_wide
                for table in read(group, stored, batch_rows):
                    yield self._with_partition(table, names)

    def take(self, schema: pa.Schema, wanted: Wanted) -> Iterator[pa.Table]:
        if not wanted.any_within(self.rows):
            wanted.advance(self.rows)
            return
        with open_parquet(self.path, self.int96_unit, len(schema)) as file:
            stored = schema if file.schema.equals(schema) else plain_schema(file.schema)
            for group, rows in self.groups.items():
                if len(positions := wanted.advance(rows)):
                    for table in file.take(group, stored, positions):
                        yield conform(self._with_partition(table, schema.names), schema)

    def _with_partition(self, table: pa.Table, names: Sequence[str]) -> pa.Table:
        for name, value in self.partition.items():
            if name in names:
                table = table.append_column(name, _repeated(value, len(table)))
        return table


def _repeated(value: int | str | None, rows: int) -> pa.Array:
    if isinstance(value, str):
        return pa.repeat(one_text(value)[0], rows)
    return pa.nulls(rows) if value is None else to_arrow(np.full(rows, value))


class Footer(NamedTuple):
    schema: pa.Schema
    groups: list[int]  # The rows of each.


class ParquetReader:
    counted = True

    def __init__(self, files: list[InputFile], options: ReadOptions) -> None:
        self._paths = [file.path for file in files]
        self.notes: list[str] = []
        self._int96_unit = "us"
        self._footers = dict(zip(self._paths, each(self._footer, self._paths), strict=True))
        if self._int96_needs_nanoseconds():
            self._int96_unit = "ns"
            self._footers = dict(zip(self._paths, each(self._footer, self._paths), strict=True))
        first = self._footers[self._paths[0]].schema
        self._partitions, keys = hive.partitions(self._paths, first.names)
        schemas = {path: _with(footer.schema, keys) for path, footer in self._footers.items()}
        self.schema, self.columns, self.lengths = settle(schemas, self._cells)
        self.rows = sum(sum(self._footers[path].groups) for path in self._paths)
        for column in self.columns:
            column.reason = "partition" if column.name in self._partitions[0] else column.reason
        mark_sparse(self.columns, self.rows, self._filled)
        self._decoding = Decoding.of(options)

    def pieces(self, rows: int) -> Iterator[Piece]:
        for path, partition in zip(self._paths, self._partitions, strict=True):
            sizes = self._footers[path].groups
            for run in group_by_rows(sizes, rows):
                groups = {n: size for n, size in enumerate(sizes[run], run.start) if size}
                if total := sum(groups.values()):
                    unit = self._int96_unit
                    yield ParquetPiece(path, total, self._decoding, groups, partition, unit)

    def _footer(self, path: str) -> Footer:
        with reading(path), open_parquet(path, self._int96_unit) as file:
            groups = map(file.footer.row_group, range(file.footer.num_row_groups))
            return Footer(file.schema, [group.num_rows for group in groups])

    def _groups(self, path: str) -> list[int]:
        return [n for n, rows in enumerate(self._footers[path].groups) if rows]

    def _cells(self, path: str, name: str, unit: str = "") -> Iterator[pa.ChunkedArray]:
        with reading(path), open_parquet(path, unit or self._int96_unit) as file:
            for group in self._groups(path) if name in file.schema.names else ():
                yield from (table[0] for table in file.read(group, [name], 1 << 16))

    def _filled(self, names: set[str]) -> Filled:
        for path in self._paths:
            with reading(path), open_parquet(path, self._int96_unit) as file:
                for group in self._groups(path):
                    yield [(c.path_in_schema, _values_in(c)) for c in file.chunks(group, [*names])]

    def _int96_needs_nanoseconds(self) -> bool:
        """Arrow reads INT96 times as nanoseconds, which end in 2262, or as microseconds.

        Spark writes microseconds, so only times that start out finer are looked at to the end.
        """
        fine, far, seen = False, False, 0
        for micro, nano in self._int96_times():
            beyond = np.abs(micro) > 2**63 // 1000
            fine, far = fine or bool((nano % 1000)[~beyond].any()), far or bool(beyond.any())
            seen += len(micro)
            if fine and far:
                self.notes.append("INT96 times lose their nanoseconds: some lie outside 1677-2262.")
            if far if fine else seen >= _INT96_SAMPLE:
                return False
        return fine

    def _int96_times(self) -> Iterator[list[np.ndarray]]:
        """Batches of such times, each as microseconds and as nanoseconds."""
        schema, names = None, []
        for path, footer in self._footers.items():
            if schema is None or not footer.schema.equals(schema):
                schema, names = footer.schema, _int96_columns(path, footer.schema)
            for name in names:
                both = (self._cells(path, name, unit) for unit in ("us", "ns"))
                for pair in zip(*both, strict=True):
                    yield [to_numpy(cells.drop_null().cast(pa.int64())) for cells in pair]


def _with(schema: pa.Schema, keys: list[pa.Field]) -> pa.Schema:
    return pa.schema([*schema, *keys], schema.metadata) if keys else schema


def _int96_columns(path: str, schema: pa.Schema) -> list[str]:
    times = {field.name for field in schema if pa.types.is_timestamp(field.type)}
    if not times:
        return []
    with reading(path), open_parquet(path, "us") as file:
        return [
            c.path for c in file.footer.schema if c.physical_type == "INT96" and c.path in times
        ]


def _values_in(chunk: Any) -> int:
    """How many cells of a column chunk are not null, at most."""
    known = chunk.statistics
    return chunk.num_values - (known.null_count if known and known.has_null_count else 0)
