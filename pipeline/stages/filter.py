"""Filter: clear the ordinary rows of each tile, and search the rest inside it.

Every row's score so far goes to the write stage. Possible candidates are gathered.
"""

import numpy as np

from outsift.engine.runner import Stage, StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages import halo
from outsift.stages.batches import BatchWriter, bundled, exact_pages
from outsift.stages.calibrate import Model
from outsift.stages.dom import Dom
from outsift.stages.index import Index
from outsift.storage.run.group import Group
from outsift.storage.run.store import CLEARED, SCORED
from outsift.workers.filters.screening import Screen


def run(
    runner: StageRunner, index: Index, model: Model, adaptive: bool, dom: Dom | None
) -> tuple[list[Group], list[ShuffleInput]]:
    """The gathered pages of possible candidates, and the scores on their way to each chunk."""
    route = index.plan.route(index.plan.tile_count, index.plan.chunks)
    arguments = [(index, model, adaptive, dom, route)] * index.plan.tile_count
    stage = runner.stage("filter", _filter, arguments)
    return gathered(runner, index, model, stage, new=False), runner.deliver("filter", stage, route)


def gathered(
    runner: StageRunner, index: Index, model: Model, stage: Stage, new: bool
) -> list[Group]:
    drafts = bundled(stage, index.plan.page_bytes)
    return exact_pages(stage) + halo.run(runner, "gather", index, drafts, model.options.k, new)


def screen_for(index: Index, model: Model, tile: int) -> Screen:
    plan = index.plan
    return Screen(index.cells(tile), tile, plan.tiles(), plan.space(), model.method(), model.level)


def _filter(
    task: Task, index: Index, model: Model, adaptive: bool, dom: Dom | None, route: ShufflePlan
) -> Result:
    plan, screen = index.plan, screen_for(index, model, task.number)
    cells, pager = screen.cells, BatchWriter(task, plan.page_bytes, screen.method.follows)
    scores = np.zeros(len(cells.rows), plan.dtype if adaptive else np.float64)
    cleared = screen.estimate(scores, adaptive) if adaptive or dom else np.zeros(len(scores), bool)
    if dom:
        cleared = dom.grid().drops(cells.columns.T[: len(scores)])
    remaining, step = np.flatnonzero(~cleared), plan.batch_rows(model.options.k)
    for start in range(0, len(remaining), step):
        places = remaining[start : start + step]
        scores[places], found, exact = screen.settle(
            cells.rows[places], cells.points(places), places, not adaptive
        )
        pager.add(task.number, found, exact)
    status = {} if adaptive else {"status": np.where(cleared, np.uint8(CLEARED), np.uint8(SCORED))}
    task.writer(route).send(cells.rows // plan.chunk_rows, rows=cells.rows, score=scores, **status)
    return {**pager.close(), "rows_in": len(scores), "searched": len(remaining)}
