"""The rows of an export, in input order: original records with their results."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from outsift.results.columns import ResultColumns, extended
from outsift.results.originals import stored_values
from outsift.storage.errors import InputError
from outsift.storage.readers.base import Part, Piece
from outsift.storage.readers.convert import no_rows, texts, to_arrow
from outsift.storage.readers.listing import InputFile, list_files

_BATCH_ROWS = 1 << 18  # at most; a reader gives fewer when they take many bytes


class FileRows(NamedTuple):
    """The name of each input file, and the number of its first row."""

    names: Sequence[str]
    starts: Sequence[int]


@dataclass(frozen=True)
class Stretch:
    """The rows of consecutive input files, which go into one output."""

    files: list[InputFile]
    parts: list[list[Part]]  # of each file
    names: list[str] | None  # of each file, if the input has several
    schema: pa.Schema
    start: int
    stop: int

    def require_unchanged(self, stop: int) -> None:
        """Called after the last row: an error keeps the output from appearing."""
        if stop != self.stop or list_files([file.path for file in self.files]) != self.files:
            raise changed("The run's input changed during the export.")


def changed(how: str) -> InputError:
    return InputError(
        f"{how} Its rows can no longer be matched to their scores, so run detect again. "
        "--rows outliers to a Parquet or CSV file still works, since the run holds those."
    )


def stored_rows(
    results: ResultColumns, start: int, stop: int, files: FileRows | None
) -> Iterator[pa.Table]:
    """The flagged rows among these, from the run alone. Gives at least one table."""
    pages = results.run.manifest.value_pages
    first = max(bisect_right(pages, start, key=lambda page: page[1]) - 1, 0)
    last = bisect_left(pages, stop, key=lambda page: page[1])
    names = texts(list(files.names)) if files else None
    for page, _ in pages[first : max(last, first + 1)]:
        rows, table = stored_values(results.run, page)
        within = slice(*np.searchsorted(rows, [start, stop]).tolist())
        added = results.table(rows[within])
        if files and names:
            owners = np.searchsorted(files.starts, rows[within], "right") - 1
            added = added.append_column("file", names.take(to_arrow(owners)))
        yield extended(table[within], added)


def input_rows(results: ResultColumns, stretch: Stretch, inliers: bool) -> Iterator[pa.Table]:
    """Every row, or only the inliers, read from the input again. The first table is empty."""

    def with_results(table: pa.Table, start: int, file: int) -> pa.Table:
        stop = start + len(table)
        if stop > stretch.stop:
            raise changed("The run's input has more rows than it had.")
        added = results.table(np.arange(start, stop), with_reasons=not inliers)
        if stretch.names:
            added = added.append_column("file", pa.repeat(names[file], len(table)))
        table = extended(table, added)
        return (
            table.filter(to_arrow(~results.between("outlier", start, stop))) if inliers else table
        )

    start, names = stretch.start, texts(stretch.names or [])
    yield with_results(no_rows(stretch.schema), start, 0)
    for file, parts in enumerate(stretch.parts):
        for table in (table for part in parts for table in part.records(_BATCH_ROWS)):
            yield with_results(table, start, file)
            start += len(table)
    stretch.require_unchanged(start)


def flagged_pieces(results: ResultColumns, stretch: Stretch) -> Iterator[tuple[Piece, np.ndarray]]:
    """Each piece of one file whose rows are counted, with the flags of its rows."""
    start = stretch.start
    for piece in (piece for part in stretch.parts[0] for piece in part.pieces):
        yield piece, results.between("outlier", start, start + piece.rows)
        start += piece.rows
    stretch.require_unchanged(start)
