"""Where the table starts in a CSV file, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions
from outsift.storage.readers.csv.blocks import TOO_LONG
from outsift.storage.readers.csv.dialect import Dialect, find_dialect, split_rows
from outsift.storage.readers.csv.numbers import MISSING, SPACES, SYMBOL, evident_mark, is_number

TOP_ROWS = 1_000
TOP_CELLS = 10_000
UNIT = re.compile(rf"{SYMBOL}|\[.+\]|\(.+\)")
YEAR = re.compile("(18|19|20|21)[0-9][0-9]")
BOM = "\ufeff"

Row = list[str]


class Layout(NamedTuple):
    dialect: Dialect
    names: tuple[str, ...]
    header: tuple[str, ...]  # The names as written; empty if there are none.
    first_row: int  # The offset of the data in the text, as UTF-8.
    numeric: tuple[int, ...]  # The columns that start with numbers.
    decimal: str | None = None  # The mark that those numbers show.


def find_layout(
    path: str, head: bytes, whole: bool, options: ReadOptions
) -> tuple[Layout, list[str]]:
    """From the first bytes of a file: its layout, and notes on what was assumed."""
    lines = (head if whole else head[: max(map(head.rfind, b"\r\n")) + 1]).splitlines(True)
    skipped = options.skip_rows or 0
    text = b"".join(lines[skipped:]).decode().removeprefix(BOM)
    if text.count("\0") > len(text) // 4:  # UTF-16 without a byte-order mark is valid UTF-8.
        raise UnicodeError
    dialect = find_dialect(text, options)
    rows, ends = _first_rows(text, dialect)
    if not any(cell.strip(SPACES) for row in rows for cell in row):
        raise InputError(f"{path} is empty: it has no rows." if whole else f"{path}: {TOO_LONG}.")
    top = _Top(rows, MISSING.union(options.missing or ()))
    title, start, header = top.locate(path, options)
    first_row = sum(map(len, lines[: skipped + ends[start]]))
    if first_row == 0 and head.startswith(BOM.encode()):
        first_row = len(BOM.encode())
    names = _unique_names(header) if header else tuple(map(str, range(top.width)))
    numeric = tuple(j for j in top.numeric if j < len(names))
    notes = top.notes(path, title, start, header, options)
    mark = evident_mark(row[j] for row in top.rows[start:] for j in numeric if j < len(row))
    return Layout(dialect, names, tuple(header), first_row, numeric, mark), notes


def _first_rows(text: str, dialect: Dialect) -> tuple[list[Row], list[int]]:
    """The first rows, and the number of lines before each."""
    reader = split_rows(text, dialect)
    rows, ends, cells = [], [0], 0
    for row in islice(reader, TOP_ROWS):
        rows.append(row)
        ends.append(reader.line_num)
        cells += len(row)
        if cells > TOP_CELLS and len(rows) > 50:
            break
    return rows, ends


def _unique_names(header: Row) -> tuple[str, ...]:
    """Names for blank and repeated header cells, as pandas gives them."""
    names: dict[str, None] = {}
    for index, cell in enumerate(header):
        cell = cell.removeprefix("# ") if index == 0 else cell  # As numpy.savetxt writes it.
        name = base = cell.strip(SPACES + BOM) or f"Unnamed: {index}"
        copies = 0
        while name in names:
            copies += 1
            name = f"{base}.{copies}"
        names[name] = None
    return tuple(names)


def _used(row: Row) -> int:
    """The length of a row without its empty last cells."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


class _Top:
    """The first rows of a file. A header has words where the rows below have numbers."""

    def __init__(self, rows: list[Row], missing: Collection[str]) -> None:
        self.written = rows
        self.rows = [[cell.strip(SPACES) for cell in row] for row in rows]
        self.missing = missing
        self.filled = [index for index, row in enumerate(self.rows) if any(row)]
        body = [self.rows[index] for index in self.filled[len(self.filled) // 2 :][-30:]]
        lengths = Counter(map(len, body))
        self.width = max(lengths, key=lambda length: (lengths[length], length))
        self.used = max(_used(row[: self.width]) for row in body)
        self.numeric = [j for j in range(self.width) if self._mostly_numbers(body, j)]

    def _mostly_numbers(self, rows: list[Row], column: int) -> bool:
        cells = [row[column] for row in rows if column < len(row)]
        present = [cell for cell in cells if cell not in self.missing]
        return 2 * sum(map(is_number, present)) >= len(present) > 0

    def _count(self, index: int) -> tuple[int, int]:
        """The numbers and the words that a row has in the numeric columns."""
        row = self.rows[index]
        cells = [row[j] for j in self.numeric if j < len(row) and row[j] not in self.missing]
        numbers = sum(map(is_number, cells))
        return numbers, len(cells) - numbers

    def locate(self, path: str, options: ReadOptions) -> tuple[int, int, Row]:
        """The number of title rows, the index of the first data row, and the header."""
        top, named = self.filled[0], options.header
        if options.skip_rows is None and self.numeric:
            top = self._find_top()
        if named is None:
            named = self._is_header(top)
        if not named:
            if options.header is None and options.delimiter is None:
                self._check_one_column(path, top)
            return top, top, []
        header = self.written[top]
        if header[0] == "#" and len(header) > self.width:  # A comment sign, split off at a space.
            header = header[1:]
        if len(header) == self.used - 1 == self.width - 1 and self._has_row_names(top + 1):
            header = ["", *header]
        header = header + [""] * (self.used - len(header))
        return top, top + 1 + self._is_units(top + 1), header

    def _find_top(self) -> int:
        """The header if there is one, else the first data row."""
        first = self.filled[0]
        data = next((i for i in self.filled if 2 * self._count(i)[0] > len(self.numeric)), None)
        above = [i for i in self.filled if i < (len(self.rows) if data is None else data)]
        headers = [i for i in above if self._could_be_header(i)]
        if headers:
            return max(headers, key=self._header_rank)
        return first if data is None else next((i for i in above if self._count(i)[0]), data)

    def _could_be_header(self, index: int) -> bool:
        row = self.rows[index]
        if len(row) == 1 and self.used == 2:  # R leaves out the name of its row names.
            return self._has_row_names(index + 1) and " " not in row[0]
        return 2 * _used(row) > self.used and (self._count(index)[1] > 0 or len(row) < self.width)

    def _header_rank(self, index: int) -> tuple[int, bool, int, int]:
        """Prefer a full row, then no comment, then the first row of the last paragraph."""
        row = self.rows[index]
        blanks_above = index - self.filled.index(index)
        remark = row[0].startswith(("#", "sep="))
        return min(_used(row), self.used), not remark, blanks_above, -index

    def _has_row_names(self, start: int) -> bool:
        names = [row[0] for row in self.rows[start:] if row]
        counting = len(names) > 2 and names == [str(n + 1) for n in range(len(names))]
        return counting or (self.used > 2 and len(set(names)) == len(names))

    def _is_header(self, index: int) -> bool:
        row = self.rows[index]
        if not self.numeric or self._count(index)[1]:
            return True
        # pandas names the columns of an array 0, 1, 2, ...; wide tables are headed by years.
        labels = [row[j] for j in self.numeric if j < len(row) and row[j]]
        if not labels or not all(re.fullmatch("[0-9]{1,4}", label) for label in labels):
            return False
        below = [r[j] for r in self.rows[index + 1 :][:20] for j in self.numeric if j < len(r)]
        if labels == [str(n) for n in range(len(labels))]:
            return len(labels) > 2 or not row[0] or not all(cell.isdigit() for cell in below)
        years = all(map(YEAR.fullmatch, labels)) and len(set(labels)) == len(labels)
        years_below = sum(YEAR.fullmatch(cell) is not None for cell in below)
        return years and len(row) > 1 and 2 * years_below < len(below)

    def _is_units(self, index: int) -> bool:
        if index + 1 >= len(self.rows):
            return False
        numbers, words = self._count(index)
        # One plain word is more likely a stray cell of the first row.
        units = words > 1 or (words == 1 and any(map(UNIT.fullmatch, self.rows[index])))
        # A dash stands for a column without a unit.
        filled = [cell for cell in self.rows[index] if cell]
        units |= len(filled) > 1 and set(filled) == {"-"}
        return numbers == 0 and units and self._count(index + 1)[0] > 0

    def _check_one_column(self, path: str, top: int) -> None:
        """'price' above rows such as 1,5 is a title over two columns, or one column's name."""
        if top == 0 or self.width != 2 or len(self.rows[top - 1]) != 1:
            return
        if all(is_number(",".join(row)) for row in self.rows[top:] if row):
            raise InputError(
                f"{path}: {','.join(self.rows[top])!r} may be one number or two. For one column, "
                "give --delimiter ';'. For two, give --delimiter ,"
            )

    def notes(
        self, path: str, title: int, start: int, header: Row, options: ReadOptions
    ) -> list[str]:
        notes = []
        if title > self.filled[0]:
            words = " ".join(self.rows[self.filled[0]]).strip()[:40]
            lines = f"{title} line{'s' * (title > 1)}"
            notes.append(f"Skipped {lines} above the table in {path}, starting {words!r}.")
        if start > title + 1:
            units = ", ".join(self.rows[title + 1])[:40]
            notes.append(f"Skipped a second header row in {path}: {units!r}.")
        if options.header is None and not header:
            notes.append(f"{path} has no header, so its columns are named 0, 1, ... (--header).")
        elif options.header is None and self._count(title)[0]:
            notes.append(f"Took the first row of {path} as its header (--no-header).")
        return notes
