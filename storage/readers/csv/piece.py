"""Parsing a byte range of a CSV file."""

import csv
import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from outsift.storage.errors import InputError
from outsift.storage.readers.base import Piece, Wanted
from outsift.storage.readers.convert import conform, to_matrix, to_numpy
from outsift.storage.readers.csv.blocks import Dialect, blocks, open_text, row_start
from outsift.storage.readers.csv.dialect import split_rows
from outsift.storage.readers.csv.layout import Layout, is_filler
from outsift.storage.readers.csv.numbers import DECIMAL_POINT, StrayCell, stray_message, to_floats
from outsift.storage.readers.csv.totals import adds_up, ends_with_label


@dataclass(frozen=True)
class Spelling:
    """How the files of one source write their text and numbers."""

    encoding: str
    marks: dict[str, str]  # The decimal mark of each column.
    missing: tuple[str, ...]


class _BadRow(Exception):
    """Its arguments are a row's position in its block, and a function from row to message."""


@dataclass
class CsvPiece(Piece):
    path: str
    rows: int
    layout: Layout
    spelling: Spelling
    # Byte offsets, each moved back to the start of its row when read. None is the file's end.
    start: int = 0
    stop: int | None = None

    def numbers(self, names: Sequence[str], batch_rows: int) -> Iterator[np.ndarray]:
        """A closing row of totals is read as missing values, so it is kept but not scored."""
        labelled = False

        def parse(block: bytes) -> np.ndarray:
            nonlocal labelled
            labelled = ends_with_label(block)
            return self._numbers(block, names)

        batches = self._each_block(parse)
        last = next(batches, np.zeros((0, len(names))))
        for batch in batches:
            yield last
            last = batch
        if labelled and self.stop is None and len(last):
            whole = replace(self, start=0)._each_block(parse)
            if adds_up(last[-1], whole):
                last[-1] = np.nan
        yield last

    def records(self, schema: pa.Schema, batch_rows: int) -> Iterator[pa.Table]:
        tables = self._each_block(lambda block: self._text(block, self.layout.names))
        return (conform(table, schema) for table in tables)

    def take(self, schema: pa.Schema, wanted: Wanted) -> Iterator[pa.Table]:
        for block in self._blocks():
            ends = _plain_line_ends(block, self.layout)
            if ends is None:
                yield conform(wanted.pick(self._text(block, self.layout.names)), schema)
            elif len(rows := wanted.advance(len(ends) - 1)):
                spans = zip(ends[rows].tolist(), ends[rows + 1].tolist(), strict=True)
                lines = b"".join(block[start:stop] for start, stop in spans)
                yield conform(self._text(lines, self.layout.names), schema)
            if not wanted:
                return

    def _blocks(self) -> Iterator[bytes]:
        first_row, dialect = self.layout.first_row, self.layout.dialect
        with open_text(self.path, self.spelling.encoding) as (read, file):
            size = math.inf
            if self.start or self.stop is not None:
                start = row_start(file, self.start, first_row, dialect)
                if self.stop is not None:
                    size = row_start(file, self.stop, first_row, dialect) - start
                file.seek(start)
            else:
                read = _after(read, first_row)
            for block in blocks(read, size, dialect):
                # Checked here so that bad text stops the first pass, not a later export.
                if not block.isascii():
                    block.decode()
                yield block

    def _each_block(self, parse: Callable[[bytes], pa.Table | np.ndarray]) -> Iterator:
        passed = 0
        for block in self._blocks():
            try:
                batch = parse(block)
            except _BadRow as error:
                position, message = error.args
                raise InputError(message(self._rows_before() + passed + position)) from None
            passed += len(batch)
            yield batch

    def _rows_before(self) -> int:
        if not self.start:
            return 0
        before = replace(self, start=0, stop=self.start)
        return sum(map(len, before._each_block(lambda b: self._text(b, self.layout.names[:1]))))

    def _numbers(self, block: bytes, names: Sequence[str]) -> np.ndarray:
        marks = {DECIMAL_POINT[self.spelling.marks[name]] for name in names}
        table = None
        if len(marks) == 1:
            types = dict.fromkeys(names, pa.float64())
            table = self._try_parse(block, types, marks.pop())
        if table is not None:
            return to_matrix([to_numpy(column) for column in table.columns])
        text = self._text(block, names)
        return to_matrix([self._convert(text[name], name) for name in names])

    def _convert(self, cells: pa.ChunkedArray, name: str) -> np.ndarray:
        """The slow path, for thousands separators, currency signs and the like."""
        try:
            values = to_floats(cells, self.spelling.marks[name], self.spelling.missing)
        except StrayCell as error:
            position, cell = error.args
            raise _BadRow(position, lambda row: stray_message(self.path, name, row, cell)) from None
        return to_numpy(values)

    def _text(self, block: bytes, names: Sequence[str]) -> pa.Table:
        types = dict.fromkeys(names, pa.string())
        table = self._try_parse(block, types)
        if table is None:
            return self._parse(self._even_out(block), Dialect(), types)
        return table

    def _try_parse(self, block: bytes, types: dict, mark: str = ".") -> pa.Table | None:
        dialect = self.layout.dialect
        if dialect.padded and _has_padding(block, dialect):  # Arrow cannot skip it.
            return None
        try:
            return self._parse(block, dialect, types, mark)
        except pa.ArrowInvalid:
            return None

    def _parse(self, block: bytes, dialect: Dialect, types: dict, mark: str = ".") -> pa.Table:
        return arrow_csv.read_csv(
            pa.BufferReader(block or b"\n"),
            arrow_csv.ReadOptions(
                column_names=self.layout.names, use_threads=False, block_size=len(block) + 1
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
            ),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=self.spelling.missing,
                decimal_point=mark,
                check_utf8=False,
            ),
        )

    def _even_out(self, block: bytes) -> bytes:
        """The block as standard CSV with rows of one length, which is all that Arrow reads."""
        width = len(self.layout.names)
        rows = split_rows(block.decode(), self.layout.dialect)
        out = io.StringIO()
        writer = csv.writer(out)
        for position, row in enumerate(row for row in rows if not is_filler(row, width)):
            if any(cell.strip() for cell in row[width:]):
                raise _BadRow(position, self._too_wide(row))
            writer.writerow(row[:width] + [""] * (width - len(row)))
        return out.getvalue().encode()

    def _too_wide(self, cells: list[str]) -> Callable[[int], str]:
        line = self.layout.dialect.delimiter.join(cells)
        return lambda row: (
            f"{self.path}: data row {row + 1:,} has {len(cells)} cells, but the table has "
            f"{len(self.layout.names)} columns: {line[:80]!r}. Put quotes around a cell that "
            "holds the delimiter, or set --delimiter or --skip-rows."
        )


def _after(read: Callable[[int], bytes], skip: int) -> Callable[[int], bytes]:
    """`read`, without its first `skip` bytes. A decoding reader may return more than asked."""
    surplus = [read(skip)[skip:]]
    return lambda size: (surplus.pop() if surplus else b"") + read(size)


def _has_padding(block: bytes, dialect: Dialect) -> bool:
    starts = (dialect.delimiter, "\n", "\r")
    return block.startswith(b" ") or any(f"{start} ".encode() in block for start in starts)


def _plain_line_ends(block: bytes, layout: Layout) -> np.ndarray | None:
    """Zero and the end of every line, if each line is provably one row; far faster than parsing."""
    dialect, gaps = layout.dialect, len(layout.names) - 1
    if not gaps or dialect.quote.encode() in block or dialect.escape or dialect.padded:
        return None
    data = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    delimiters = np.flatnonzero(data == ord(dialect.delimiter))
    if len(delimiters) != gaps * len(ends) or not block.endswith(b"\n"):
        return None
    if b"\r" in block and np.count_nonzero(data == 13) != np.count_nonzero(data[ends - 1] == 13):
        return None
    if (delimiters[gaps - 1 :: gaps] > ends).any() or (delimiters[gaps::gaps] < ends[:-1]).any():
        return None
    return np.concatenate([[0], ends + 1])
