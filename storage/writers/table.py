"""Streaming tables into one Parquet or CSV file."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from outsift.storage.compression import suffixes
from outsift.storage.output import Output
from outsift.storage.readers.schemas import restore_metadata
from outsift.storage.writers.csv import CsvWriter
from outsift.storage.writers.retype import with_numbers

ROW_GROUP_ROWS = 1 << 20
ROW_GROUP_BYTES = 32 << 20  # One is written while the next is gathered.


@dataclass
class Written:
    rows: int = 0
    guarded: int = 0  # CSV cells given a leading apostrophe, so that they are not formulas.

    def add(self, other: "Written") -> None:
        self.rows += other.rows
        self.guarded += other.guarded


def write_csv(
    output: Output, tables: Iterable[pa.Table], delimiter: str | None = None, decimal: str = "."
) -> Written:
    """Write one or more tables of one schema. The name sets the compression."""
    name = os.path.basename(output.path)
    suffix, codec = suffixes(name)
    with output.create() as file, _compressed(file, codec, name) as stream:
        writer = CsvWriter(
            stream, delimiter or ("\t" if suffix in (".tsv", ".tab") else ","), decimal
        )
        return Written(_write_behind(writer.write, tables), writer.guarded)


def write_parquet(output: Output, tables: Iterable[pa.Table]) -> Written:
    """Write one or more tables of one schema."""
    with output.create() as file:
        groups = _row_groups(with_numbers(tables))
        first = next(groups)
        with pq.ParquetWriter(file, restore_metadata(first.schema), **_encodings(first)) as writer:
            groups = chain(iter([first]), groups)
            del first  # So that it is freed once it is written.
            return Written(_write_behind(writer.write_table, groups))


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


def _compressed(file: IO[bytes], codec: str | None, name: str) -> Any:
    import gzip
    import lzma

    # At their default levels these two take several times as long as the rest of the export.
    if codec == "gzip":
        return gzip.GzipFile("", "wb", 1, file)
    if codec == "xz":
        return lzma.LZMAFile(file, "wb", preset=1)
    if codec == "zip":
        return _zipped(file, os.path.splitext(name)[0])
    return pa.CompressedOutputStream(file, codec) if codec else nullcontext(file)


@contextmanager
def _zipped(file: IO[bytes], member: str) -> Iterator[IO[bytes]]:
    import zipfile

    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(member, "w", force_zip64=True) as stream,
    ):
        yield stream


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
