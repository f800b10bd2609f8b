"""Streaming tables into one Parquet or CSV file."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from outsift.storage.errors import InputError
from outsift.storage.readers.files import absolute, create_file, suffixes
from outsift.storage.readers.listing import FORMATS
from outsift.storage.readers.parquet import restore_metadata
from outsift.storage.writers.csv import CsvWriter
from outsift.storage.writers.retype import with_numbers

ROW_GROUP_ROWS = 1 << 20
ROW_GROUP_BYTES = 64 << 20


@dataclass
class Written:
    rows: int = 0
    guarded: int = 0  # CSV cells given a leading apostrophe, so that they are not formulas.


def write_table(path_or_url: str | os.PathLike[str], tables: Iterable[pa.Table]) -> Written:
    """Write one or more tables of one schema to a file, which appears only when complete."""
    path = absolute(path_or_url)
    suffix, codec = suffixes(path)
    parquet = FORMATS.get(suffix) == "Parquet" and codec is None
    if not parquet and (FORMATS.get(suffix) != "CSV" or codec == "zip"):
        raise InputError(
            f"Cannot tell which format to write from the name {path}. End it in .parquet, .csv or "
            ".tsv; the last two may be followed by .gz, .bz2, .zst, .lz4 or .xz."
        )
    with create_file(path) as file:
        if parquet:
            return _write_parquet(file, tables)
        with _compressed(file, codec) as stream:
            writer = CsvWriter(stream, "," if suffix == ".csv" else "\t")
            return Written(_write_behind(writer.write, tables), writer.guarded)


def _write_behind(write: Callable[[pa.Table], None], tables: Iterable[pa.Table]) -> int:
    """Write each table in a thread while the next is read, and return the number of rows."""
    rows = 0
    writing: Future[None] | None = None
    with ThreadPoolExecutor(1) as pool:
        for table in tables:
            if writing:
                writing.result()
            writing = pool.submit(write, table)
            rows += len(table)
    if writing:
        writing.result()
    return rows


def _compressed(file: IO[bytes], codec: str | None) -> Any:
    import gzip
    import lzma

    # At their default levels these two take several times as long as the rest of the export.
    if codec == "gzip":
        return gzip.GzipFile("", "wb", 1, file)
    if codec == "xz":
        return lzma.LZMAFile(file, "wb", preset=1)
    return pa.CompressedOutputStream(file, codec) if codec else nullcontext(file)


def _write_parquet(file: IO[bytes], tables: Iterable[pa.Table]) -> Written:
    groups = _row_groups(with_numbers(tables))
    first = next(groups)
    with pq.ParquetWriter(file, restore_metadata(first.schema), **_encodings(first)) as writer:
        return Written(_write_behind(writer.write_table, chain([first], groups)))


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small tables, so that an export of scattered rows is not a file of tiny groups."""
    held: list[pa.Table] = []
    rows = size = 0
    for table in tables:
        if rows >= ROW_GROUP_ROWS or size >= ROW_GROUP_BYTES:
            yield pa.concat_tables(held)
            held, rows, size = [], 0, 0
        if len(table) or not held:
            held.append(table)
            rows += len(table)
            size += table.nbytes
    yield pa.concat_tables(held)


def _encodings(sample: pa.Table) -> dict:
    """Settings by column. A dictionary of values that never repeat costs more than all else."""
    repeating, compression = [], {}
    for name, column in zip(sample.column_names, sample.columns, strict=True):
        if pa.types.is_nested(column.type):
            return {"use_dictionary": False, "compression": "snappy"}
        if _repeats(column[:4096]):
            repeating.append(name)
        # Measured floats do not compress.
        noise = pa.types.is_floating(column.type) and name not in repeating
        compression[name] = "none" if noise else "snappy"
    return {"use_dictionary": repeating, "compression": compression}


def _repeats(column: pa.ChunkedArray) -> bool:
    try:
        return len(column.unique()) * 2 < len(column)
    except pa.ArrowNotImplementedError:
        return False
