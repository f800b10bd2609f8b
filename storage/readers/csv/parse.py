"""A block of whole CSV rows, parsed."""

import csv
import io
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from outsift.storage.readers.convert import to_numpy
from outsift.storage.readers.csv.blocks import QUOTE_ADVICE, BadRow, line_breaks
from outsift.storage.readers.csv.dialect import Dialect, split_rows
from outsift.storage.readers.csv.layout import Layout
from outsift.storage.readers.csv.numbers import MISSING, is_number


def parse_plain(block: bytes, layout: Layout, names: Sequence[str]) -> list[np.ndarray] | None:
    """Some columns through Polars, or None unless the block has only plain numbers and lines.

    It takes a fifth less time than Arrow, but has other rules for quotes and odd lines.
    """
    dialect = layout.dialect
    if dialect != Dialect(dialect.delimiter) or b'"' in block or b"\r" in block:
        return None
    import polars as pl

    schema = dict.fromkeys(layout.names, pl.String()) | dict.fromkeys(names, pl.Float64())
    try:
        frame = pl.read_csv(block, has_header=False, separator=dialect.delimiter, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    # Polars makes a row with gaps of a blank line or a comment.
    if any(column.has_nulls() for column in frame) and len(frame) != len(row_spans(block, layout)):
        return None
    return [frame[name].to_numpy() for name in names]


def parse_floats(
    block: bytes, layout: Layout, names: Sequence[str], point: str, missing: Collection[str]
) -> list[np.ndarray] | None:
    """Some columns as float64, or None unless every cell is a plain number or missing."""
    types = dict.fromkeys(names, pa.float64())
    # A word that starts like a number slows Arrow down at every cell, so those are left out.
    nulls = [word for word in missing if not word.startswith(("-", "."))]
    with suppress(pa.ArrowInvalid):
        if not layout.dialect.padded:
            table = _parse(block, layout, types, decimal_point=point, null_values=nulls)
            return list(map(to_numpy, table.columns))
    return None


def parse_text(block: bytes, layout: Layout, names: Sequence[str]) -> pa.Table:
    types = dict.fromkeys(names, pa.string())
    with suppress(pa.ArrowInvalid):
        if not layout.dialect.padded:
            return _parse(block, layout, types)
    return _parse(_even_out(block, layout), layout._replace(dialect=Dialect()), types)


def _parse(block: bytes, layout: Layout, types: dict, **conversion: object) -> pa.Table:
    dialect = layout.dialect
    return arrow_csv.read_csv(
        pa.BufferReader(block or b"\n"),
        arrow_csv.ReadOptions(
            column_names=layout.names, use_threads=False, block_size=len(block) + 1
        ),
        arrow_csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quote or False,
            escape_char=dialect.escape or False,
            newlines_in_values=True,
        ),
        arrow_csv.ConvertOptions(
            column_types=types, include_columns=list(types), check_utf8=False, **conversion
        ),
    )


def row_spans(block: bytes, layout: Layout) -> np.ndarray:
    """The (n, 2) offsets at which the rows start and stop, found far faster than by parsing."""
    offsets, quoted = line_breaks(block, layout.dialect)
    ends = np.append(0, offsets[~quoted])
    spans = np.column_stack([ends[:-1], ends[1:]])
    first_bytes = np.frombuffer(block, np.uint8)[ends[:-1]]
    doubtful = np.flatnonzero((first_bytes <= ord(" ")) | (first_bytes == ord("#")))
    fillers = [n for n in doubtful if _is_filler(block[ends[n] : ends[n + 1]], layout)]
    return np.delete(spans, fillers, axis=0) if fillers else spans


def _is_filler(line: bytes, layout: Layout) -> bool:
    """Whether a line is blank or a comment, and so no row of the table."""
    delimiter, text = layout.dialect.delimiter, line.decode().rstrip("\r\n")
    if text and text.count(delimiter) + 1 >= len(layout.names):
        return layout.dialect.padded and not text.strip(" ")
    first_cell = text.split(delimiter)[0]
    return not text.strip() or (text.startswith("#") and first_cell not in MISSING)


def _even_out(block: bytes, layout: Layout) -> bytes:
    """The block as standard CSV with rows of one length, which is all that Arrow reads."""
    width, spans = len(layout.names), row_spans(block, layout).tolist()
    text = b"".join(block[start:stop] for start, stop in spans).decode()
    out = io.StringIO()
    writer = csv.writer(out)
    for (start, stop), row in zip(spans, split_rows(text, layout.dialect), strict=True):
        if len(row) > width and any(cell.strip() for cell in row[width:]):
            raise BadRow(
                start,
                f"the row has {len(row)} cells, but the table has {width} columns: "
                f"{block[start:stop].decode().rstrip()[:80]!r}. Put quotes around a cell that "
                "holds the delimiter, or set --delimiter or --skip-rows.",
            )
        writer.writerow(row[:width] + [""] * (width - len(row)))
    return out.getvalue().encode()


def check_quotes(block: bytes, layout: Layout, rows: int) -> None:
    """Refuse a quoted cell whose lines are rows of the table: a stray quote has swallowed them."""
    if not layout.dialect.quote or layout.dialect.quote.encode() not in block:
        return
    if np.count_nonzero(np.frombuffer(block, np.uint8) == block[-1]) == rows:  # A line a row.
        return
    offsets, quoted = line_breaks(block, layout.dialect)
    starts = np.append(0, offsets)  # Of lines.
    first_lines = np.append(0, np.flatnonzero(~quoted) + 1)  # Of rows.
    for row in np.flatnonzero(np.diff(first_lines) > 1):
        lines = starts[first_lines[row] : first_lines[row + 1] + 1].tolist()
        swallowed = [_is_row(block[start:stop], layout) for start, stop in pairwise(lines[1:])]
        if 2 * sum(swallowed) > len(swallowed) and _is_row(block[lines[0] : lines[1]], layout):
            raise BadRow(
                lines[0],
                f"a quote joins {len(lines) - 1:,} lines into one row, though they look like rows "
                f"of their own. {QUOTE_ADVICE}, and otherwise --quote double",
            )


def _is_row(line: bytes, layout: Layout) -> bool:
    """Whether a line has the table's cells, with numbers in the columns that hold them."""
    cells = line.decode().split(layout.dialect.delimiter)
    if len(cells) < len(layout.names):
        return False
    values = [cells[j].strip() for j in layout.numeric]
    return any(map(is_number, values)) and all(v in MISSING or is_number(v) for v in values)
