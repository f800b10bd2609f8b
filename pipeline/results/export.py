"""The input's rows with their results, streamed into one file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from outsift.results import destination
from outsift.results.originals import added_names, stored_values
from outsift.results.wording import counted, plain
from outsift.run import Run
from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions
from outsift.storage.readers import Source, open_source
from outsift.storage.readers.convert import no_rows, to_arrow
from outsift.storage.readers.listing import fingerprint, list_files
from outsift.storage.run.store import RESULT, SCORED
from outsift.storage.writers.table import write_table

_BATCH_VALUES = 1 << 22


@dataclass(frozen=True)
class Exported:
    path: str
    rows: int
    skipped: int  # rows among them that were never scored
    guarded: int  # CSV cells given a leading apostrophe

    def __str__(self) -> str:
        lines = [f"Wrote {counted(self.rows, 'row')} to {plain(self.path)}"]
        if self.skipped:
            lines.append(
                f"That includes {counted(self.skipped, 'row')} skipped for a missing or infinite "
                "value: status 2, no score."
            )
        if self.guarded:
            lines.append(
                f"Put an apostrophe before {counted(self.guarded, 'cell')} that a spreadsheet "
                "would run as a formula. Parquet keeps such text as it is."
            )
        return "\n".join(lines)


def export(run: Run, location: str | os.PathLike[str], rows: str, overwrite: bool) -> Exported:
    if rows not in ("outliers", "inliers", "all"):
        raise InputError(f"--rows must be one of outliers, inliers, all, not {rows!r}.")
    path = destination.checked(run, location, overwrite)
    if rows == "outliers":
        written, skipped = write_table(path, _stored_rows(run)), 0
    else:
        tables = _input_rows(run, _reopened(run), with_outliers=rows == "all")
        written, skipped = write_table(path, tables), run.summary["counts"]["skipped"]
    return Exported(os.fspath(location), written.rows, skipped, written.guarded)


class _Results:
    """The result arrays, for rows that are asked for in rising order."""

    def __init__(self, run: Run) -> None:
        self._size, self._chunk = run.summary["chunk_rows"], lru_cache(len(RESULT))(run.chunk)

    def between(self, name: str, start: int, stop: int) -> np.ndarray:
        firsts = range(start - start % self._size, stop, self._size)
        pieces = [self._chunk(name, f // self._size)[max(start - f, 0) : stop - f] for f in firsts]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def at(self, name: str, rows: np.ndarray) -> np.ndarray:
        chunks, places = np.divmod(rows, self._size)
        values = np.zeros(len(rows), RESULT[name])
        for chunk in np.unique(chunks).tolist():
            here = slice(*np.searchsorted(chunks, [chunk, chunk + 1]))
            values[here] = self._chunk(name, chunk)[places[here]]
        return values


def _stored_rows(run: Run) -> Iterator[pa.Table]:
    results = _Results(run)
    for page, _ in run.summary["value_pages"]:
        rows, table = stored_values(run, page)
        verdicts = np.ones(len(rows), bool), np.full(len(rows), SCORED, np.uint8)
        yield _extended(table, rows, results.at("score", rows), *verdicts)


def _input_rows(run: Run, source: Source, with_outliers: bool) -> Iterator[pa.Table]:
    results, total, start = _Results(run), run.summary["counts"]["rows"], 0
    batch_rows = max(_BATCH_VALUES // (len(source.names) + len(RESULT) + 1), 1024)
    empty = (np.zeros(0, dtype) for dtype in ("int64", *RESULT.values()))
    yield _extended(no_rows(source.schema), *empty)
    for part in source.parts(run.summary["chunk_rows"]):
        for table in part.records(batch_rows):
            stop = start + len(table)
            if stop > total:
                raise _changed("has more rows than it had")
            score, outlier, status = (results.between(name, start, stop) for name in RESULT)
            table = _extended(table, np.arange(start, stop), score, outlier, status)
            yield table if with_outliers else table.filter(_booleans(~outlier))
            start = stop
    # Raising here keeps the file from appearing.
    if start < total or fingerprint(list_files(source.inputs)) != source.fingerprint:
        raise _changed("changed during the export")


def _reopened(run: Run) -> Source:
    summary = run.summary
    try:
        now = fingerprint(list_files(summary["inputs"]))
    except InputError as error:
        raise _changed(f"is gone ({str(error).rstrip('.')})") from error
    if now != summary["fingerprint"]:
        raise _changed("has changed since: a file was edited, added or removed")
    given = {option.name: summary["settings"].get(option.name) for option in fields(ReadOptions)}
    options: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in given.items()}
    return open_source(summary["inputs"], ReadOptions(**options))


def _changed(how: str) -> InputError:
    return InputError(
        f"The run's input {how}. Its rows can no longer be matched to their scores, so run detect "
        "again. --rows outliers still works, since the run holds those."
    )


def _extended(
    table: pa.Table, rows: np.ndarray, score: np.ndarray, outlier: np.ndarray, status: np.ndarray
) -> pa.Table:
    columns = to_arrow(rows), _nullable(score), _booleans(outlier), to_arrow(status)
    names = added_names(("row", *RESULT), table.column_names)
    for name, column in zip(names, columns, strict=True):
        table = table.append_column(name, column)
    return table


def _booleans(values: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(values), [None, _bits(values)])


def _nullable(score: np.ndarray) -> pa.Array:
    buffers = [_bits(~np.isnan(score)), pa.py_buffer(score)]
    return pa.Array.from_buffers(pa.float64(), len(score), buffers)


def _bits(values: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(values, bitorder="little"))
