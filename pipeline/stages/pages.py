"""Pages: stored tables of searched rows, each small enough for one task."""

from dataclasses import dataclass

from outsift.job import Stage
from outsift.storage.group import Group
from outsift.task import Result, Task
from outsift.workers.found import Found, join


@dataclass(frozen=True)
class Draft:
    """A page whose rows have been searched in one tile only."""

    page: Group
    tile: int
    bytes: int


def load(page: Group) -> Found:
    return Found(**page.load())


class Pager:
    """Collects a task's searched rows, and stores a draft whenever there are enough."""

    def __init__(self, task: Task, size: int) -> None:
        self._task, self._size = task, size
        self._waiting: list[Found] = []
        self._drafts: list[tuple[int, int]] = []
        self._tile = self._held = self._rows = 0

    def add(self, tile: int, found: Found) -> None:
        if tile != self._tile or self._held >= self._size:
            self._flush()
        if len(found.rows):
            self._waiting.append(found)
            self._tile, self._rows = tile, self._rows + len(found.rows)
            self._held += sum(array.nbytes for array in found)

    def close(self) -> Result:
        self._flush()
        return {"drafts": self._drafts, "rows_out": self._rows}

    def _flush(self) -> None:
        if self._waiting:
            self._task.save(self._task.group / len(self._drafts), join(self._waiting)._asdict())
            self._drafts.append((self._tile, self._held))
            self._waiting, self._held = [], 0


def drafts_by_task(stage: Stage) -> list[list[Draft]]:
    return [
        [Draft(output / number, *draft) for number, draft in enumerate(result["drafts"])]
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
