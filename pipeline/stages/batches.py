"""Batches: stored tables of searched rows, each small enough for one task."""

from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import Stage
from outsift.engine.task import Result, Task
from outsift.storage.run.group import Group
from outsift.workers.neighbours.table import Found, join

NOWHERE = -1


@dataclass(frozen=True)
class OpenBatch:
    """A batch whose neighbours may not be the nearest yet."""

    group: Group
    tile: int  # the one tile that its rows were searched in, or NOWHERE
    bytes: int = 0
    asking: Group | None = None  # holds the "places" of the only rows that other tiles can help


def load(batch: Group) -> Found:
    return Found(**batch.load())


class BatchWriter:
    """Collects a task's searched rows, and stores a batch whenever there are enough.

    Rows whose neighbours are final skip the halo stage, if they fill a batch or are all there is.
    """

    def __init__(self, task: Task, size: int, tile: int) -> None:
        self._task, self._size, self._tile = task, size, tile
        self._open: list[Found] = []
        self._final: list[Found] = []
        self._result: Result = {"open": [], "final": [], "rows_out": 0}
        self._stored = 0

    def add(self, found: Found, final: np.ndarray) -> None:
        self._result["rows_out"] += len(found.rows)
        self._open.append(found.take(~final))
        self._final.append(found.take(final))
        if _bytes(self._open) >= self._size:
            self._store_open()
        if _bytes(self._final) >= self._size:
            self._store_final()

    def close(self) -> Result:
        if _bytes(self._open):
            self._open += self._final
            self._store_open()
        elif _bytes(self._final):
            self._store_final()
        return self._result

    def _store_open(self) -> None:
        self._result["open"].append((self._store(self._open), self._tile, _bytes(self._open)))
        self._open = []

    def _store_final(self) -> None:
        self._result["final"].append(self._store(self._final))
        self._final = []

    def _store(self, tables: list[Found]) -> int:
        self._stored += 1
        self._task.save(self._task.group / self._stored, join(tables)._asdict())
        return self._stored


def _bytes(tables: list[Found]) -> int:
    return sum(array.nbytes for table in tables for array in table)


def open_by_task(stage: Stage) -> list[list[OpenBatch]]:
    return [
        [OpenBatch(output / name, tile, size) for name, tile, size in result["open"]]
        for output, result in zip(stage.outputs(), stage.results, strict=True)
    ]


def bundled(stage: Stage, size: int) -> list[list[OpenBatch]]:
    """A stage's open batches in bundles of about `size` bytes, so that small ones share a task."""
    bundles: list[list[OpenBatch]] = []
    room = 0
    for batch in (batch for batches in open_by_task(stage) for batch in batches):
        if batch.bytes > room:
            bundles.append([])
            room = size
        bundles[-1].append(batch)
        room -= batch.bytes
    return bundles
