"""Pages: stored tables of searched rows, each small enough for one task."""

from dataclasses import dataclass

from outsift.job import Stage
from outsift.storage.group import Group
from outsift.task import Result, Task
from outsift.workers.found import Found, join


@dataclass(frozen=True)
class Page:
    group: Group
    tile: int  # where its rows were searched first

    def load(self) -> Found:
        return Found(**self.group.load())


class Pager:
    """Collects a task's searched rows, and stores a page whenever there are enough."""

    def __init__(self, task: Task, tile: int, size: int) -> None:
        self._task, self._tile, self._size = task, tile, size
        self._waiting: list[Found] = []
        self._held = self._pages = self._rows = 0

    def add(self, found: Found) -> None:
        if len(found.rows):
            self._waiting.append(found)
            self._held += sum(array.nbytes for array in found)
            self._rows += len(found.rows)
        if self._held >= self._size:
            self._flush()

    def close(self) -> Result:
        if self._waiting:
            self._flush()
        return {"pages": self._pages, "tile": self._tile, "rows_out": self._rows}

    def _flush(self) -> None:
        self._task.save(self._task.group / self._pages, join(self._waiting)._asdict())
        self._waiting, self._held = [], 0
        self._pages += 1


def pages_by_task(stage: Stage) -> list[list[Page]]:
    return [
        [Page(output / number, result["tile"]) for number in range(result["pages"])]
        for output, result in zip(stage.outputs(), stage.results, strict=True)
    ]


def pages_of(stage: Stage) -> list[Page]:
    return [page for pages in pages_by_task(stage) for page in pages]
