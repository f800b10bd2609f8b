"""Grid: sort each tile's rows into small, boxed cells."""

from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput
from outsift.engine.task import Result, Task
from outsift.stages.plan import Plan
from outsift.storage.run.group import Group
from outsift.workers.neighbours.tree import Cells, build


@dataclass(frozen=True)
class Index:
    """All the rows that can be someone's neighbour."""

    plan: Plan
    group: Group
    rows: int

    def cells(self, tile: int) -> Cells:
        return Cells(**(self.group / tile).load()).widened(np.dtype(self.plan.dtype))


def run(runner: StageRunner, plan: Plan, inputs: list[ShuffleInput]) -> Index:
    stage = runner.stage("grid", _grid, [(plan, incoming) for incoming in inputs])
    return Index(plan, stage.group, stage.total("rows_out"))


def _grid(task: Task, plan: Plan, incoming: ShuffleInput) -> Result:
    pieces = [(fragment["points"], fragment["rows"]) for fragment in task.read(incoming)]
    none: tuple = (np.zeros((0, plan.used), plan.dtype), np.zeros(0, plan.row_type))
    cells = build(pieces or [none], plan.space().weights)
    return {**cells._asdict(), "rows_in": len(cells.rows), "rows_out": len(cells.rows)}
