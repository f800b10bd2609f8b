"""Tables as CSV text that is safe to open in a spreadsheet.

Polars joins the lines, since it spells floats three times as fast as Arrow does. Text is
guarded and quoted here, by stricter rules than a CSV writer's own.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outsift.storage.readers.convert import one_text
from outsift.storage.readers.csv.numbers import number_pattern, with_mark
from outsift.storage.readers.csv.values import DECIMAL_KEY, HEADER_KEY

TEXT = pa.large_string()
FORMULA = r"^(?:[ \n]*[-=+@]|[\t\r])"
# What starts like a formula but is a number, or a spelling of a missing one.
HARMLESS = rf"^\s*(?:{number_pattern('.')}|{number_pattern(',')}|--?|(?i:-nan))\s*$"


class CsvWriter:
    def __init__(self, stream: IO[bytes], delimiter: str, decimal: str = ".") -> None:
        self._guarded: list[int] = []  # Threads can append to a list, but not add to a number.
        self._stream = stream
        self._delimiter = delimiter
        self._decimal = decimal
        # A copy of one input file is given that file's mark. Other outputs may join several.
        self._respells = decimal == "."
        # Between spaces, an empty cell would vanish without its quotes.
        self._empty = '""' if delimiter == " " else ""
        self._started = False

    @property
    def guarded(self) -> int:
        return sum(self._guarded)

    def write(self, table: pa.Table) -> None:
        if not self._started:
            names = [(f.metadata or {}).get(HEADER_KEY, f.name.encode()) for f in table.schema]
            self._write_lines([self._cells(one_text(name.decode())) for name in names])
            marks = set(map(_mark, table.schema))
            if self._respells and "," in marks and "." not in marks:
                self._decimal = ","
            self._started = True
        if not len(table):
            return
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            cells = list(pool.map(self._column, table.schema, table.columns))
        self._write_lines(cells)

    def _column(self, field: pa.Field, column: pa.ChunkedArray) -> pa.Array:
        """The cells of a column, whose numbers all get the output's decimal mark."""
        cells, mark = column.combine_chunks(), _mark(field)
        if self._decimal == "," and pa.types.is_floating(field.type):
            cells = pc.replace_substring(cells.cast(TEXT), ".", ",")
        elif self._respells and mark and pa.types.is_string(field.type):
            cells, other = cells.cast(TEXT), "," if self._decimal == "." else "."
            if mark == other or ord(other) in _bytes(cells):
                cells = with_mark(cells, mark, self._decimal)
        return self._cells(cells)

    def _write_lines(self, cells: list[pa.Array]) -> None:
        import polars as pl

        frame = pl.DataFrame(pa.table({str(n): column for n, column in enumerate(cells)}))
        frame.write_csv(
            self._stream,
            include_header=False,
            separator=self._delimiter,
            quote_style="never",
            null_value=self._empty,
        )

    def _cells(self, column: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_integer(column.type) or column.type in ("float", "double", "bool"):
            return column
        text = _as_text(column).fill_null(_text(""))
        if not (pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)):
            text = self._guard(text)
        return self._quote(text)

    def _guard(self, text: pa.Array) -> pa.Array:
        """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
        formulas = pc.match_substring_regex(text, FORMULA)
        if formulas.true_count:
            harmless = pc.match_substring_regex(text.filter(formulas), HARMLESS)
            formulas = pc.replace_with_mask(formulas, formulas, pc.invert(harmless))
        if not formulas.true_count:
            return text
        self._guarded.append(formulas.true_count)
        return pc.if_else(formulas, _join(_text("'"), text), text)

    def _quote(self, text: pa.Array) -> pa.Array:
        # Where the semicolon is the list separator, Excel would start a new cell after one.
        special = f'{self._delimiter}"\r\n;\t'
        data = _bytes(text).tobytes()
        if not self._empty and not any(character in data for character in special.encode()):
            return text
        quoted = _join(_text('"'), pc.replace_substring(text, '"', '""'), _text('"'))
        pattern = f"[{re.escape(special)}]" + "|^$" * bool(self._empty)
        return pc.if_else(pc.match_substring_regex(text, pattern), quoted, text)


def _mark(field: pa.Field) -> str:
    """The decimal mark by which a column of CSV text is read; "" for any other column."""
    return (field.metadata or {}).get(DECIMAL_KEY, b"").decode()


def _text(value: str) -> pa.Scalar:
    return one_text(value)[0]


def _join(*parts: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _text(""))


def _bytes(text: pa.Array) -> np.ndarray:
    """The cells' bytes, end to end."""
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64, text.offset + len(text) + 1)
    return np.frombuffer(data or b"", np.uint8)[ends[text.offset] : ends[-1]]


def _as_text(column: pa.Array) -> pa.Array:
    """Nested values become JSON, and bytes hexadecimal."""
    kind = column.type
    if not (pa.types.is_nested(kind) or "binary" in str(kind) or "extension" in str(kind)):
        try:
            return column.cast(TEXT)
        except pa.ArrowNotImplementedError:
            pass
    return pa.array([None if v is None else _spell(v) for v in column.to_pylist()], TEXT)


def _spell(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, default=_spell, ensure_ascii=False)
    return value.hex() if isinstance(value, bytes) else str(value)
