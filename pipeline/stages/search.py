"""Search: the filter stage's place for new rows, which are scored against a finished run."""

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.batches import BatchWriter
from outsift.stages.calibrate import Model
from outsift.stages.filter import gathered, screen_for
from outsift.stages.index import Index
from outsift.storage.run.group import Group
from outsift.storage.run.store import SCORED


def run(
    runner: StageRunner, index: Index, model: Model, inputs: list[ShuffleInput]
) -> tuple[list[Group], list[ShuffleInput]]:
    """New rows are all searched in full, so that no score depends on its batch."""
    size = index.plan.chunk_rows
    shares = [
        (tile, share) for tile, incoming in enumerate(inputs) for share in incoming.split(size)
    ]
    route = index.plan.route(len(shares), index.plan.chunks)
    stage = runner.stage("search", _search, [(index, model, *share, route) for share in shares])
    return gathered(runner, index, model, stage, new=True), runner.deliver("search", stage, route)


def _search(
    task: Task, index: Index, model: Model, tile: int, incoming: ShuffleInput, route: ShufflePlan
) -> Result:
    plan, screen, writer = index.plan, screen_for(index, model, tile), task.writer(route)
    pager = BatchWriter(task, plan.page_bytes, screen.method.follows)
    step, count = plan.batch_rows(model.options.k), 0
    for batch in task.read(incoming, plan.buffer):
        rows, points, homes = screen.in_cell_order(batch["rows"], batch["points"])
        scores, status = np.empty(len(rows)), np.full(len(rows), SCORED, np.uint8)
        for start in range(0, len(rows), step):
            some = slice(start, start + step)
            asked = rows[some], points[some], homes[some]
            scores[some], found, exact = screen.settle(*asked, exact=True, new=True)
            pager.add(tile, found, exact)
        writer.send(rows // plan.chunk_rows, rows=rows, score=scores, status=status)
        count += len(rows)
    return {**pager.close(), "rows_in": count}
