"""Reading a byte range of a CSV file."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions
from outsift.storage.readers.base import Piece, Wanted
from outsift.storage.readers.convert import conform, to_matrix
from outsift.storage.readers.csv.blocks import BadRow, blocks, open_text, row_start
from outsift.storage.readers.csv.layout import Layout
from outsift.storage.readers.csv.numbers import DECIMAL_POINT, OWN_POINT, UNCLEAR, is_ambiguous
from outsift.storage.readers.csv.parse import (
    check_quotes,
    parse_floats,
    parse_plain,
    parse_text,
    row_spans,
)
from outsift.storage.readers.csv.values import Spelling

BLOCK_BYTES = 1 << 20
Parsed = TypeVar("Parsed")


@dataclass
class CsvPiece(Piece):
    path: str
    rows: int
    layout: Layout
    options: ReadOptions
    spellings: dict[str, Spelling]  # Of the scored columns.
    # Byte offsets, each moved back to the start of its row when read. None is the file's end.
    start: int = 0
    stop: int | None = None
    large: bool = False  # Whether the input repays importing Polars, and longer blocks.
    _odd: bool = False  # Whether Polars has left a block to Arrow. More are then likely.
    counted = False

    @property
    def delimiter(self) -> str:
        return self.layout.dialect.delimiter

    @property
    def decimal(self) -> str:
        """The mark of this file, which need not be that of the input's other files."""
        marks = [self.options.decimal, self.layout.decimal]
        marks += ["," for spelling in self.spellings.values() if spelling.form == ","]
        return "," if next((m for m in marks if m in (".", ",")), ".") == "," else OWN_POINT

    def numbers(self, names: Sequence[str], batch_rows: int) -> Iterator[list[np.ndarray]]:
        # The checks are made in this first pass, so that a bad file cannot stop a later one.
        def checked(block: bytes) -> list[np.ndarray]:
            if not block.isascii():
                block.decode()
            columns = self._numbers(block, names)
            if self.options.quote is None:
                check_quotes(block, self.layout, len(columns[0]))
            return columns

        # Each call of Polars costs over a millisecond.
        return self._each_block(checked, BLOCK_BYTES * (8 if self.large else 1))

    def numbers_of(self, records: pa.Table, names: Sequence[str]) -> np.ndarray:
        return to_matrix([self.spellings[name].read(records[name]) for name in names])

    def records(self, schema: pa.Schema, batch_rows: int) -> Iterator[pa.Table]:
        return self._each_block(lambda block: self._records(block, schema))

    def keys(self, schema: pa.Schema, names: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        return self.records(pa.schema(map(schema.field, names)), batch_rows)

    def take(self, schema: pa.Schema, wanted: Wanted) -> Iterator[pa.Table]:
        def wanted_lines(block: bytes) -> bytes:
            spans = row_spans(block, self.layout)
            return b"".join(block[a:b] for a, b in spans[wanted.advance(len(spans))].tolist())

        held = bytearray()
        for lines in self._each_block(wanted_lines):
            held += lines
            if not wanted:
                break
            if len(held) > BLOCK_BYTES:
                yield self._records(bytes(held), schema)
                held.clear()
        yield self._records(bytes(held), schema)

    def _records(self, block: bytes, schema: pa.Schema) -> pa.Table:
        names = [name for name in self.layout.names if schema.get_field_index(name) >= 0]
        return conform(parse_text(block, self.layout, names), schema)

    def _numbers(self, block: bytes, names: Sequence[str]) -> list[np.ndarray]:
        point, *others = {DECIMAL_POINT.get(self.spellings[name].form) for name in names}
        spelling = self.spellings[names[0]]
        if point and not others:
            suits = self.large and point == "." and not self._odd
            plain = parse_plain(block, self.layout, names) if suits else None
            self._odd = plain is None
            if columns := plain or parse_floats(block, self.layout, names, point, spelling.missing):
                return list(map(spelling.without_missing, columns))
        text = parse_text(block, self.layout, names)
        return [self._convert(block, text[name], name) for name in names]

    def _convert(self, block: bytes, cells: pa.ChunkedArray, name: str) -> np.ndarray:
        """The slower way, for stray words, thousands separators, dates and the like."""
        spelling = self.spellings[name]
        values = spelling.read(cells)
        for row in np.flatnonzero(values == np.inf) if spelling.form in UNCLEAR else ():
            if is_ambiguous(cell := cells[row].as_py().strip()):
                raise BadRow(
                    row_spans(block, self.layout)[row, 0],
                    f"column {name!r} has {cell!r}, and nothing shows whether that is a decimal "
                    "mark. Give the mark with --decimal . or --decimal ,",
                )
        return values

    def _each_block(self, parse: Callable[[bytes], Parsed], step: int = 0) -> Iterator[Parsed]:
        offset, dialect = self.layout.first_row, self.layout.dialect
        with open_text(self.path, self.options.encoding) as (read, file):
            size, rest = math.inf, b""
            if self.stop is not None:
                size = row_start(file, self.stop, offset, dialect)
            if self.start or self.stop is not None:
                offset = row_start(file, self.start, offset, dialect)
                file.seek(offset)
            else:
                rest = read(offset)[offset:]  # A decoding reader may return more than was asked.
            try:
                for block in blocks(read, size - offset, step or BLOCK_BYTES, dialect, rest):
                    yield parse(block)
                    offset += len(block)
            except BadRow as error:
                line = self._line_at(offset + int(error.args[0]))
                raise InputError(f"{self.path}, line {line:,}: {error.args[1]}") from None

    def _line_at(self, offset: int) -> int:
        newlines = returns = 0
        with open_text(self.path, self.options.encoding) as (read, _):
            while offset > 0 and (data := read(BLOCK_BYTES)[:offset]):
                newlines, returns = newlines + data.count(b"\n"), returns + data.count(b"\r")
                offset -= len(data)
        return max(newlines, returns) + 1
