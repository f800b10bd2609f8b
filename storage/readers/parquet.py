"""Parquet files, cut at row groups."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from outsift.storage.fs import each, is_local
from outsift.storage.options import ReadOptions
from outsift.storage.readers.base import Piece, Wanted, bands, group_by_rows, search_rows
from outsift.storage.readers.columns import merge_schemas
from outsift.storage.readers.convert import conform, to_matrix, to_numpy
from outsift.storage.readers.files import open_file, reading
from outsift.storage.readers.listing import InputFile

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
ASIDE = b"outsift.original."
_HELD_VALUES = 1 << 22


@dataclass
class ParquetPiece(Piece):
    path: str
    rows: int
    groups: dict[int, int]  # Row group number to its rows.
    partition: dict[str, Any]  # Columns whose one value stands in the folder names.
    columnar = True

    def numbers(self, names: Sequence[str], batch_rows: int) -> Iterator[np.ndarray]:
        stored = [name for name in names if name not in self.partition]
        with _open(self.path, len(stored)) as file:
            for batch in file.iter_batches(batch_rows, self.groups, stored, use_threads=False):
                yield to_matrix([self._numbers_of(batch, name) for name in names])

    def _numbers_of(self, batch: pa.RecordBatch, name: str) -> np.ndarray:
        if name in self.partition:
            return np.full(len(batch), self.partition[name], np.float64)
        return to_numpy(batch.column(name))

    def records(self, schema: pa.Schema, batch_rows: int) -> Iterator[pa.Table]:
        with _open(self.path, len(schema)) as file:
            for batch in file.iter_batches(batch_rows, self.groups, use_threads=False):
                yield self._complete(pa.Table.from_batches([batch]), schema)

    def take(self, schema: pa.Schema, wanted: Wanted) -> Iterator[pa.Table]:
        if not wanted.any_within(self.rows):
            wanted.advance(self.rows)
            return
        with _open(self.path, len(schema)) as file:
            for group, rows in self.groups.items():
                for table in _take(file, group, wanted.advance(rows), search_rows(schema)):
                    yield self._complete(table, schema)

    def _complete(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        for name, value in self.partition.items():
            constant = pa.scalar(value, schema.field(name).type)
            table = table.append_column(name, pa.repeat(constant, len(table)))
        return conform(table, schema)


def _take(file: pq.ParquetFile, group: int, positions: np.ndarray, step: int) -> Iterator[pa.Table]:
    """Some rows of a row group. A wide one is read band by band, for as many rows as fit."""

    def picked(names: Sequence[str], positions: np.ndarray) -> Iterator[pa.Table]:
        wanted, batches = Wanted(positions), file.iter_batches(step, [group], names, False)
        while wanted:
            yield wanted.pick(pa.Table.from_batches([next(batches)])).select(names)

    names = file.schema_arrow.names
    if len(bands(names)) == 1:
        yield from picked(names, positions)
        return
    held = _HELD_VALUES // len(names)
    for start in range(0, len(positions), held):
        tables = (picked(band, positions[start : start + held]) for band in bands(names))
        columns = [c for some in tables for c in pa.concat_tables(some).combine_chunks().columns]
        yield pa.table(columns, names)


@contextmanager
def _open(path: str, columns: int = 1) -> Iterator[pq.ParquetFile]:
    # Without a buffer size, or with pre_buffer, Arrow loads whole row groups however large.
    # There is one buffer for each column.
    buffer = 1 << 16 if is_local(path) else max((16 << 20) // max(columns, 1), 1 << 16)
    with pa.OSFile(path) if is_local(path) else open_file(path, read_ahead=False) as source:
        yield pq.ParquetFile(source, pre_buffer=False, buffer_size=buffer)


class ParquetReader:
    counted = True

    def __init__(self, files: list[InputFile], options: ReadOptions) -> None:
        self._paths = [file.path for file in files]
        footers = each(_read_footer, self._paths)
        self._groups = [groups for _, groups in footers]
        self._partitions, keys = _hive_partitions(self._paths, footers[0][0].names)
        # Files nearly always share a schema, so only the first of each run is looked into.
        runs = groupby(zip(self._paths, footers, strict=True), key=lambda file: file[1][0])
        schemas = {next(run)[0]: pa.schema([*schema, *keys]) for schema, run in runs}
        self.schema, self.columns = merge_schemas(schemas)
        if len(schemas) == 1:
            self.schema = self.schema.with_metadata(_set_aside(footers[0][0].metadata or {}))
        labels = dict.fromkeys(_pandas_index(footers[0][0]), "index")
        labels |= {key.name: "partition" for key in keys}
        for column in self.columns:
            column.reason = labels.get(column.name, column.reason)
        self.rows = sum(map(sum, self._groups))
        self.notes: list[str] = []

    def pieces(self, rows: int) -> Iterator[Piece]:
        for path, sizes, partition in zip(self._paths, self._groups, self._partitions, strict=True):
            for run in group_by_rows(sizes, rows):
                groups = {n: size for n, size in enumerate(sizes[run], run.start) if size}
                if groups:
                    yield ParquetPiece(path, sum(groups.values()), groups, partition)


def _read_footer(path: str) -> tuple[pa.Schema, list[int]]:
    with reading(path), _open(path) as file:
        footer = file.metadata
        sizes = [footer.row_group(n).num_rows for n in range(footer.num_row_groups)]
        return file.schema_arrow, sizes


def _set_aside(metadata: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """Keep a file's metadata for exports, where pandas will not turn columns into an index."""
    return {ASIDE + key: value for key, value in metadata.items()}


def restore_metadata(schema: pa.Schema) -> pa.Schema:
    metadata = schema.metadata or {}
    return schema.with_metadata({key.removeprefix(ASIDE): v for key, v in metadata.items()})


def _pandas_index(schema: pa.Schema) -> list[str]:
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    return [entry for entry in entries if isinstance(entry, str)]


def _hive_partitions(paths: list[str], stored: list[str]) -> tuple[list[dict], list[pa.Field]]:
    """Each file's values from folders named key=value, and the fields that they make."""
    partitions = [_folder_values(path) for path in paths]
    fields = []
    for key in dict.fromkeys(key for partition in partitions for key in partition):
        values = [partition.pop(key, None) for partition in partitions]
        if key in stored:
            continue
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", v) for v in values if v is not None)
        fields.append(pa.field(key, pa.int64() if whole else pa.string()))
        for partition, value in zip(partitions, values, strict=True):
            partition[key] = int(value) if whole and value is not None else value
    return partitions, fields


def _folder_values(path: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for folder in reversed(path.split("/")[:-1]):
        key, equals, value = folder.partition("=")
        if not equals:
            break
        values = {unquote(key): None if value == HIVE_NULL else unquote(value), **values}
    return values
