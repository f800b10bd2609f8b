"""CSV and TSV files, opened: their columns judged from the first rows, and cut into pieces."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from outsift.storage.compression import suffixes
from outsift.storage.errors import InputError, reading
from outsift.storage.fs import each
from outsift.storage.options import ReadOptions
from outsift.storage.readers.base import ROOM, Piece
from outsift.storage.readers.columns import Column, scored_names
from outsift.storage.readers.convert import no_rows, to_arrow
from outsift.storage.readers.csv import values
from outsift.storage.readers.csv.blocks import is_utf8, open_text
from outsift.storage.readers.csv.dialect import MAX_ROW_BYTES
from outsift.storage.readers.csv.judge import Sample, decimal_marks, judge, scored_form
from outsift.storage.readers.csv.layout import Layout, find_layout
from outsift.storage.readers.csv.numbers import DECIMAL_POINT, is_number
from outsift.storage.readers.csv.piece import CsvPiece
from outsift.storage.readers.listing import InputFile

SAMPLE_ROWS = 500  # Of each column; fewer in a wide table.
SAMPLE_CELLS = 20_000
SAMPLED_FILES = 10
MAX_NOTES = 5
LARGE_BYTES = 1 << 27
# The size of a compressed file says little; this is typical of numeric text.
ASSUMED_COMPRESSION = 3


class CsvReader:
    counted = False

    def __init__(self, files: list[InputFile], options: ReadOptions) -> None:
        self._options, self._utf8 = options, is_utf8(options.encoding)
        self._missing = options.missing or ()
        self._samples: dict[str, Sample] = {}
        self._sampled_rows = 0
        self._known: dict[bytes, Layout] = {}  # By the bytes above the data.
        self._row_bytes = 1.0
        self._spellings: dict[str, values.Spelling] = {}  # Shared with the pieces.
        self.notes: list[str] = []
        self._files = [file for file in files if file.size] or files[:1]
        self._wholes = self._open_files()  # One piece for each file.
        if not self._sampled_rows:
            raise InputError(f"{self._files[0].path} has no rows of data, only a header.")
        self.rows = sum(piece.rows for piece in self._wholes)
        self.columns = self._judge_columns()
        marks = decimal_marks(self._samples, self._wholes[0].delimiter)
        scored = set(scored_names(self.columns, options))
        fields = []
        for column, sample in zip(self.columns, self._samples.values(), strict=True):
            form = options.decimal or marks[column.name]
            if column.name in scored:
                form = scored_form(column, sample, form)
                self._spellings[column.name] = values.Spelling(form, self._missing)
            fields.append(self._field(column.name, sample, form))
        self.schema = pa.schema(fields)
        del self.notes[MAX_NOTES:]

    def pieces(self, rows: int) -> Iterator[Piece]:
        large = sum(file.size for file in self._files) >= LARGE_BYTES
        for file, whole in zip(self._files, self._wholes, strict=True):
            # A look back from the middle of a file cannot tell whether it starts in an escape.
            seekable = self._utf8 and not suffixes(file.path)[1] and not whole.layout.dialect.escape
            count = max(min(math.ceil(whole.rows * ROOM / rows), whole.rows), 1) if seekable else 1
            cuts = [file.size * n // count for n in range(count)]
            piece = replace(whole, rows=whole.rows // count, large=large)
            for start, stop in pairwise([*cuts, None]):
                yield replace(piece, start=start or 0, stop=stop)

    def _open_files(self) -> list[CsvPiece]:
        """Study files until there are rows enough; most of the rest need only their header read."""
        opened: list[CsvPiece] = []
        for file in self._files:
            if self._sampled_rows >= (SAMPLE_ROWS if len(opened) < SAMPLED_FILES else 1):
                break
            opened.append(self._study(file))
        rest = self._files[len(opened) :]
        starts = each(self._read_start, rest, lambda file: file.path)
        for file, start in zip(rest, starts, strict=True):
            layout = next((v for top, v in self._known.items() if start.startswith(top)), None)
            opened.append(self._piece(file, layout) if layout else self._study(file))
        return opened

    def _read_start(self, file: InputFile) -> bytes:
        with reading(file.path), open_text(file.path, self._options.encoding) as (read, _):
            return read(max(map(len, self._known)))

    def _piece(self, file: InputFile, layout: Layout) -> CsvPiece:
        size = file.size * (ASSUMED_COMPRESSION if suffixes(file.path)[1] else 1)
        rows = round(size / self._row_bytes)
        return CsvPiece(file.path, rows, layout, self._options, self._spellings)

    def _study(self, file: InputFile) -> CsvPiece:
        with reading(file.path), open_text(file.path, self._options.encoding) as (read, _):
            head = read(MAX_ROW_BYTES)
            whole = not read(1)
            layout, notes = find_layout(file.path, head, whole, self._options)
            schema = pa.schema(dict.fromkeys(layout.names, pa.string()))
            # A last row without a line end comes in a block of its own.
            blocks = self._piece(file, layout).records(schema, SAMPLE_ROWS)
            table = pa.concat_tables([no_rows(schema), *islice(blocks, 2 if whole else 1)])
        self.notes += notes
        self._sample(table)
        if len(table):
            self._known[head[: layout.first_row]] = layout
            self._row_bytes = max(len(head) - layout.first_row, 1) / len(table)
        piece = self._piece(file, layout)
        return replace(piece, rows=len(table) if whole else max(piece.rows, len(table)))

    def _sample(self, table: pa.Table) -> None:
        self._sampled_rows += len(table)
        most = min(max(SAMPLE_CELLS // table.num_columns, 30), SAMPLE_ROWS)
        spelling = values.Spelling(".", self._missing)
        for name, column in zip(table.column_names, table.columns, strict=True):
            sample = self._samples.setdefault(name, Sample())
            present = spelling.present(column).drop_null()
            sample.filled, sample.rows = sample.filled + len(present), sample.rows + len(table)
            if len(present) and len(sample.cells) < most * SAMPLED_FILES:
                # At random, since evenly spaced rows can keep step with a pattern in the file.
                rows = random.Random(0).sample(range(len(present)), min(most, len(present)))
                cells = present.take(to_arrow(np.sort(rows))).to_pylist()
                sample.cells += cells
                sample.numbers += filter(is_number, cells)

    def _judge_columns(self) -> list[Column]:
        headers = {piece.layout.names: piece.path for piece in reversed(self._wholes)}
        present = [(set(names), path) for names, path in headers.items()]
        columns = [judge(n, s, self.rows == self._sampled_rows) for n, s in self._samples.items()]
        for column in columns:
            column.absent_from = next((p for names, p in present if column.name not in names), "")
        return columns

    def _field(self, name: str, sample: Sample, form: str) -> pa.Field:
        layout, metadata = self._wholes[0].layout, {}
        if layout.header and name not in layout.header and name in layout.names:
            metadata[values.HEADER_KEY] = layout.header[layout.names.index(name)]
        scored = name in self._spellings
        if form in DECIMAL_POINT and (scored or (sample.numeric and not sample.codes)):
            metadata |= {values.DECIMAL_KEY: form, values.MISSING_KEY: "\n".join(self._missing)}
            metadata |= {values.SCORED_KEY: ""} if scored else {}
        elif scored:
            metadata[values.FORM_KEY] = form
        return pa.field(name, pa.string(), metadata=metadata or None)
