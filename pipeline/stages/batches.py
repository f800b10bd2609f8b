"""Pages: stored tables of searched rows, each small enough for one task."""

from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import Stage
from outsift.engine.task import Result, Task
from outsift.storage.run.group import Group
from outsift.workers.neighbours.table import Found, join

NOWHERE = -1


@dataclass(frozen=True)
class Draft:
    """A page whose rows have been searched in one tile only, or NOWHERE yet."""

    page: Group
    tile: int
    bytes: int


def load(page: Group) -> Found:
    return Found(**page.load())


class BatchWriter:
    """Collects a task's searched rows, and stores a draft whenever there are enough.

    Rows whose neighbours are already exact skip the gather stage, if they fill a page.
    """

    def __init__(self, task: Task, size: int, keep_points: bool = True) -> None:
        self._task, self._size, self._keep_points = task, size, keep_points
        self._open: list[Found] = []
        self._exact: list[Found] = []
        self._result: Result = {"drafts": [], "pages": [], "rows_out": 0}
        self._tile = self._stored = 0

    def add(self, tile: int, found: Found, exact: np.ndarray | None = None) -> None:
        if tile != self._tile or _bytes(self._open) >= self._size:
            self._store_draft()
        self._tile = tile
        self._result["rows_out"] += len(found.rows)
        self._open.append(found if exact is None else found.take(~exact))
        self._exact += [] if exact is None else [found.take(exact)]
        if _bytes(self._exact) >= self._size:
            page = join(self._exact)
            self._result["pages"].append(
                self._store(page if self._keep_points else page.summed_up())
            )
            self._exact = []

    def close(self) -> Result:
        self._open += self._exact
        self._store_draft()
        return self._result

    def _store_draft(self) -> None:
        if size := _bytes(self._open):
            self._result["drafts"].append((self._store(join(self._open)), self._tile, size))
        self._open = []

    def _store(self, found: Found) -> int:
        self._stored += 1
        self._task.save(self._task.group / self._stored, found._asdict())
        return self._stored


def _bytes(tables: list[Found]) -> int:
    return sum(array.nbytes for table in tables for array in table)


def exact_pages(stage: Stage) -> list[Group]:
    tasks = zip(stage.outputs(), stage.results, strict=True)
    return [output / name for output, result in tasks for name in result["pages"]]


def drafts_by_task(stage: Stage) -> list[list[Draft]]:
    return [
        [Draft(output / name, tile, size) for name, tile, size in result["drafts"]]
        for output, result in zip(stage.outputs(), stage.results, strict=True)
    ]


def bundled(stage: Stage, size: int) -> list[list[Draft]]:
    """A stage's drafts in bundles of about `size` bytes, so that small ones share a task."""
    bundles: list[list[Draft]] = []
    room = 0
    for draft in (draft for drafts in drafts_by_task(stage) for draft in drafts):
        if draft.bytes > room:
            bundles.append([])
            room = size
        bundles[-1].append(draft)
        room -= draft.bytes
    return bundles
