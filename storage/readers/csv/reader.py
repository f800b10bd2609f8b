"""CSV and TSV files, opened: their columns judged from the first rows, and cut into pieces."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.fs import each
from outsift.storage.options import ReadOptions
from outsift.storage.readers.base import Piece
from outsift.storage.readers.columns import Column, label_reason, reason_left_out
from outsift.storage.readers.csv import numbers as numbers
from outsift.storage.readers.csv.blocks import MAX_ROW_BYTES, is_utf8, open_text
from outsift.storage.readers.csv.layout import SAMPLE_ROWS, Layout, find_layout
from outsift.storage.readers.csv.piece import CsvPiece, Spelling
from outsift.storage.readers.files import reading, suffixes
from outsift.storage.readers.listing import InputFile

SAMPLED_FILES = 10
MAX_NOTES = 5
# The size of a compressed file says little; this is typical of numeric text.
ASSUMED_COMPRESSION = 3
WHOLE = re.compile(r"-?[0-9]+([.,]0)?")
CODE = re.compile(r"0[0-9]+|[0-9]{16,}")


class Cell(NamedTuple):
    text: str
    path: str
    row: int


@dataclass
class CsvFile:
    file: InputFile
    layout: Layout
    rows: int = 0


class CsvReader:
    counted = False

    def __init__(self, files: list[InputFile], options: ReadOptions) -> None:
        _check_encoding(options.encoding)
        self._options = options
        self._missing = numbers.MISSING.union(options.missing or ())
        self._cells: dict[str, list[Cell]] = {}  # The sampled cells that are not missing.
        self._sampled_rows = 0
        self._known: dict[bytes, Layout] = {}  # By the bytes above the data.
        self._row_bytes = 1.0
        self.notes: list[str] = []
        self._files = self._open_files(files)
        self.rows = sum(file.rows for file in self._files)
        headers = {entry.layout.names: entry.file.path for entry in reversed(self._files)}
        self._headers = [(set(names), path) for names, path in headers.items()]
        marks = self._decimal_marks()
        self.columns = [self._judge(name, mark) for name, mark in marks.items()]
        self.schema = pa.schema([self._field(c, marks[c.name]) for c in self.columns])
        self._spelling = Spelling(options.encoding, marks, tuple(sorted(self._missing)))
        del self.notes[MAX_NOTES:]

    def pieces(self, rows: int) -> Iterator[Piece]:
        for entry in self._files:
            file, layout = entry.file, entry.layout
            seekable = suffixes(file.path)[1] is None and is_utf8(self._options.encoding)
            count = max(round(entry.rows / rows), 1) if seekable else 1
            if layout.dialect.escape:  # A look back cannot tell whether it starts in an escape.
                count = 1
            cuts = [file.size * n // count for n in range(count)]
            for start, stop in pairwise([*cuts, None]):
                size = entry.rows // count
                yield CsvPiece(file.path, size, layout, self._spelling, start or 0, stop)

    def _open_files(self, files: list[InputFile]) -> list[CsvFile]:
        """Study files until there are rows enough; most of the rest need only their header read."""
        files = [file for file in files if file.size] or files[:1]
        opened: list[CsvFile] = []
        while len(opened) < len(files) and self._needs_rows(len(opened)):
            opened.append(self._study(files[len(opened)]))
        rest = files[len(opened) :]
        starts = each(self._read_start, rest, lambda file: file.path)
        for file, start in zip(rest, starts, strict=True):
            layout = next((v for top, v in self._known.items() if start.startswith(top)), None)
            opened.append(
                CsvFile(file, layout, self._estimate(file)) if layout else self._study(file)
            )
        return opened

    def _needs_rows(self, studied: int) -> bool:
        enough = self._sampled_rows >= SAMPLE_ROWS // 2 or studied >= SAMPLED_FILES
        return not (enough and self._sampled_rows)

    def _read(self, file: InputFile, size: int) -> bytes:
        with reading(file.path), open_text(file.path, self._options.encoding) as (read, _):
            return read(size)

    def _read_start(self, file: InputFile) -> bytes:
        return self._read(file, max(map(len, self._known)) + 1024)

    def _study(self, file: InputFile) -> CsvFile:
        with reading(file.path), open_text(file.path, self._options.encoding) as (read, _):
            head = read(MAX_ROW_BYTES)
            whole = not read(1)
            layout, rows, notes = find_layout(file.path, head, whole, self._options)
        self.notes += notes
        if rows:
            self._known[head[: layout.first_row]] = layout
        wanted = rows if self._sampled_rows < SAMPLE_ROWS else []
        for j, name in enumerate(layout.names):
            if name in self._cells and rows and not wanted:
                continue
            texts = [row[j].strip(numbers.SPACES) if j < len(row) else "" for row in rows]
            self._cells.setdefault(name, []).extend(
                Cell(text, file.path, n)
                for n, text in enumerate(texts)
                if text not in self._missing
            )
        self._sampled_rows += len(wanted)
        data = head[layout.first_row :]
        lines = max(data.count(b"\n"), data.count(b"\r"), len(rows))
        if lines:
            self._row_bytes = len(data) / lines
        return CsvFile(file, layout, lines if whole else max(self._estimate(file), lines))

    def _estimate(self, file: InputFile) -> int:
        ratio = ASSUMED_COMPRESSION if suffixes(file.path)[1] else 1
        return round(file.size * ratio / self._row_bytes)

    def _decimal_marks(self) -> dict[str, str]:
        """Each column's decimal mark: as given, as its cells show, or as the other columns do."""
        if self._options.decimal:
            return dict.fromkeys(self._cells, self._options.decimal)
        shown = {
            name: numbers.evident_mark({cell.text for cell in cells})
            for name, cells in self._cells.items()
            if self._is_numeric(cells)
        }
        found = set(shown.values()) - {None}
        # Semicolons go with decimal commas, so there 1.234 may well be a thousand and more.
        semicolons = self._files[0].layout.dialect.delimiter == ";"
        usual = found.pop() if len(found) == 1 else None
        unknown = numbers.NO_MARK if semicolons else numbers.LIKELY_POINT
        return {
            name: shown.get(name)
            or (None if _suggests_thousands(cells, usual) else usual)
            or unknown
            for name, cells in self._cells.items()
        }

    @staticmethod
    def _is_numeric(cells: list[Cell]) -> bool:
        return 2 * sum(numbers.is_number(cell.text) for cell in cells) >= len(cells) > 0

    def _judge(self, name: str, mark: str) -> Column:
        cells = self._cells[name]
        column = Column(name, self._reason(name, cells))
        column.absent_from = next((p for names, p in self._headers if name not in names), "")
        if stray := next((c for c in cells if not numbers.reads_as(c.text, mark)), None):
            column.problem = numbers.stray_message(stray.path, name, stray.row, stray.text)
        return column

    def _reason(self, name: str, cells: list[Cell]) -> str:
        if not self._sampled_rows:
            raise InputError(f"{self._files[0].file.path} has no rows of data, only a header.")
        if not cells:
            partly = self.rows > self._sampled_rows + 10
            return f"empty in the first {self._sampled_rows:,} rows" if partly else "empty"
        if not self._is_numeric(cells):
            return "text, with some numbers" if self._has_numbers(cells) else "text"
        whole = all(WHOLE.fullmatch(cell.text) for cell in cells)
        if name == "Unnamed: 0" and not whole:
            return "index"
        codes = whole and any(CODE.fullmatch(cell.text) for cell in cells)
        return label_reason(name, whole) or ("codes" if codes else "")

    @staticmethod
    def _has_numbers(cells: list[Cell]) -> bool:
        return any(numbers.is_number(cell.text) for cell in cells)

    def _field(self, column: Column, mark: str) -> pa.Field:
        metadata = {}
        layout = self._files[0].layout
        if layout.header and column.name in layout.names:
            written = layout.header[layout.names.index(column.name)]
            if written != column.name:
                metadata[numbers.HEADER_KEY] = written
        if not column.problem and column.reason != "codes":
            metadata[numbers.DECIMAL_KEY] = mark
            if self._options.missing:
                metadata[numbers.MISSING_KEY] = "\n".join(self._options.missing)
            if not reason_left_out(column, self._options):
                metadata[numbers.SCORED_KEY] = ""
        return pa.field(column.name, pa.string(), metadata=metadata or None)


def _suggests_thousands(cells: list[Cell], usual_mark: str | None) -> bool:
    """Whether a column such as 512 and 3,287 casts doubt on the other columns' decimal comma."""
    return usual_mark == "," and len({"," in cell.text for cell in cells}) == 2


def _check_encoding(encoding: str) -> None:
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise InputError(f"Unknown --encoding {encoding!r}. Try cp1252.") from None
