"""Index: sort each tile's rows into a k-d tree of small, boxed cells."""

from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput
from outsift.engine.task import Result, Task
from outsift.stages.fit import Encoding
from outsift.storage.run.group import Group
from outsift.workers.neighbours.tree import Cells, build
from outsift.workers.prepare.tiles import Tiles


@dataclass(frozen=True)
class Index:
    borders: Group
    group: Group
    size: int  # tiles

    def tiles(self) -> Tiles:
        return Tiles(**self.borders.load())

    def cells(self, tile: int, dtype: str) -> Cells:
        """In a type that also holds queries of `dtype`."""
        return Cells(**(self.group / tile).load()).widened(np.dtype(dtype))

    def only(self, tile: int) -> "Index":
        return self


def run(
    runner: StageRunner, name: str, encoding: Encoding, borders: Group, inputs: list[ShuffleInput]
) -> Index:
    stage = runner.stage(name, _index, [(encoding, incoming) for incoming in inputs])
    return Index(borders, stage.group, len(inputs))


def _index(task: Task, encoding: Encoding, incoming: ShuffleInput) -> Result:
    weights = encoding.encoder().weights
    pieces = [(fragment["points"], fragment["rows"]) for fragment in task.read(incoming)]
    none: tuple = (np.zeros((0, len(weights)), encoding.dtype), np.zeros(0, np.uint32))
    cells = build(pieces or [none], weights)
    return {**cells._asdict(), "rows_in": len(cells.rows), "rows_out": len(cells.rows)}
