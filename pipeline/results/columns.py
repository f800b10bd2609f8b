"""A run's results as the columns that exports and `attach` put beside the original ones."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from outsift.results.explained import explained
from outsift.results.originals import added_names
from outsift.storage.readers.convert import to_arrow, to_numpy
from outsift.storage.run.results import RESULT
from outsift.stored import StoredRun

_EXPLANATIONS = ("reason", "finding")


class ResultColumns:
    """Reads the results chunk by chunk, and is quickest when asked for rows in rising order."""

    def __init__(self, run: StoredRun) -> None:
        self.run, self._chunk_rows = run, run.manifest.chunk_rows
        self._latest: dict[str, tuple[int, Any]] = {}  # of each array: a chunk's number, and it

    def __call__(self, start: int, stop: int) -> dict[str, np.ndarray]:
        """The score, flag and status of consecutive rows."""
        return {name: self.between(name, start, stop) for name in RESULT}

    def between(self, name: str, start: int, stop: int) -> np.ndarray:
        size = self._chunk_rows
        firsts = range(start - start % size, stop, size) if stop > start else ()
        pieces = [self._chunk(name, f // size)[max(start - f, 0) : stop - f] for f in firsts]
        return _joined(pieces, name)

    def table(self, rows: np.ndarray, with_reasons: bool = True) -> pa.Table:
        """The results of sorted rows: row, score, outlier, status, and then reason and finding."""
        score, outlier, status = (self._at(name, rows) for name in RESULT)
        columns = {
            "row": to_arrow(rows),
            "score": to_arrow(score, np.isnan(score)),
            "outlier": to_arrow(outlier),
            "status": to_arrow(status),
        }
        return pa.table(columns | (self._explanations(rows, outlier) if with_reasons else {}))

    def _at(self, name: str, rows: np.ndarray) -> np.ndarray:
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:  # They are consecutive.
            return self.between(name, int(rows[0]), int(rows[-1]) + 1)
        pieces = [self._chunk(name, n)[some % self._chunk_rows] for n, some in self._by_chunk(rows)]
        return _joined(pieces, name)

    def _explanations(self, rows: np.ndarray, outlier: np.ndarray) -> dict[str, pa.Array]:
        """Null for the rows that are not flagged."""
        size, found = self._chunk_rows, []
        for n, some in self._by_chunk(rows[outlier]):
            held = self._kept(
                "explained", n, partial(explained, self.run, n * size, (n + 1) * size)
            )
            found.append(held.take(to_arrow(np.searchsorted(to_numpy(held["row"]), some))))
        if not found:
            return {name: pa.nulls(len(rows), pa.string()) for name in _EXPLANATIONS}
        flagged, places = pa.concat_tables(found), to_arrow(np.cumsum(outlier) - 1, ~outlier)
        return {name: flagged[name].take(places) for name in _EXPLANATIONS}

    def _by_chunk(self, rows: np.ndarray) -> Iterable[tuple[int, np.ndarray]]:
        numbers, starts = np.unique(rows // self._chunk_rows, return_index=True)
        return zip(numbers.tolist(), np.split(rows, starts[1:]), strict=False)

    def _chunk(self, name: str, number: int) -> np.ndarray:
        return self._kept(name, number, lambda: self.run.chunk(name, number))

    def _kept(self, name: str, number: int, read: Callable[[], Any]) -> Any:
        latest = self._latest.get(name)
        if latest is None or latest[0] != number:
            latest = self._latest[name] = number, read()
        return latest[1]


def _joined(pieces: list[np.ndarray], name: str) -> np.ndarray:
    return pieces[0] if len(pieces) == 1 else np.concatenate([np.zeros(0, RESULT[name]), *pieces])


def renamed(results: pa.Table, taken: Iterable[str]) -> pa.Table:
    """With the prefix `outsift_`, and unlike any of the names that are taken."""
    return results.rename_columns(added_names(results.column_names, taken))


def extended(table: pa.Table, results: pa.Table) -> pa.Table:
    results = renamed(results, table.column_names)
    schema = pa.schema([*table.schema, *results.schema], table.schema.metadata)
    return pa.Table.from_arrays(table.columns + results.columns, schema=schema)
