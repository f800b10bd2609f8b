"""Filter: clear the ordinary rows of each tile, and search the rest inside it.

Every row's score so far goes to the write stage. Possible candidates are gathered.
"""

import numpy as np

from outsift.job import Job, Stage
from outsift.mail import Inbox, Route
from outsift.stages import gather
from outsift.stages.dom import Dom
from outsift.stages.grid import Index
from outsift.stages.learn import Model
from outsift.stages.pages import Pager, bundled, exact_pages
from outsift.storage.group import Group
from outsift.storage.store import CLEARED, SCORED
from outsift.task import Result, Task
from outsift.workers.screening import Screen


def run(
    job: Job, index: Index, model: Model, adaptive: bool, dom: Dom | None
) -> tuple[list[Group], list[Inbox]]:
    """The gathered pages of possible candidates, and the scores on their way to each chunk."""
    route = index.plan.route(index.plan.tile_count, index.plan.chunks)
    arguments = [(index, model, adaptive, dom, route)] * index.plan.tile_count
    stage = job.stage("filter", _filter, arguments)
    return _gathered(job, index, model, stage, new=False), job.deliver("filter", stage, route)


def run_new(
    job: Job, index: Index, model: Model, inboxes: list[Inbox]
) -> tuple[list[Group], list[Inbox]]:
    """New rows are all searched in full, so that no score depends on its batch."""
    size = index.plan.chunk_rows
    shares = [(tile, share) for tile, inbox in enumerate(inboxes) for share in inbox.split(size)]
    route = index.plan.route(len(shares), index.plan.chunks)
    stage = job.stage("search", _search_new, [(index, model, *share, route) for share in shares])
    return _gathered(job, index, model, stage, new=True), job.deliver("search", stage, route)


def _gathered(job: Job, index: Index, model: Model, stage: Stage, new: bool) -> list[Group]:
    drafts = bundled(stage, index.plan.page_bytes)
    return exact_pages(stage) + gather.run(job, "gather", index, drafts, model.options.k, new)


def _screen(index: Index, model: Model, tile: int) -> Screen:
    plan = index.plan
    return Screen(index.cells(tile), tile, plan.tiles(), plan.space(), model.method(), model.level)


def _filter(
    task: Task, index: Index, model: Model, adaptive: bool, dom: Dom | None, route: Route
) -> Result:
    plan, screen = index.plan, _screen(index, model, task.number)
    cells, pager = screen.cells, Pager(task, plan.page_bytes, screen.method.follows)
    scores = np.zeros(len(cells.rows), plan.dtype if adaptive else np.float64)
    cleared = screen.estimate(scores, adaptive) if adaptive or dom else np.zeros(len(scores), bool)
    if dom:
        cleared = dom.grid().drops(cells.columns.T[: len(scores)])
    remaining, step = np.flatnonzero(~cleared), plan.batch_rows(model.options.k)
    for start in range(0, len(remaining), step):
        places = remaining[start : start + step]
        scores[places], found, exact = screen.settle(
            cells.rows[places], cells.points(places), not adaptive
        )
        pager.add(task.number, found, exact)
    status = {} if adaptive else {"status": np.where(cleared, np.uint8(CLEARED), np.uint8(SCORED))}
    task.outbox(route).send(cells.rows // plan.chunk_rows, rows=cells.rows, score=scores, **status)
    return {**pager.close(), "rows_in": len(scores), "searched": len(remaining)}


def _search_new(
    task: Task, index: Index, model: Model, tile: int, inbox: Inbox, route: Route
) -> Result:
    plan, screen, outbox = index.plan, _screen(index, model, tile), task.outbox(route)
    pager = Pager(task, plan.page_bytes, screen.method.follows)
    step, count = plan.batch_rows(model.options.k), 0
    for batch in task.read(inbox, plan.buffer):
        rows, points = screen.in_cell_order(batch["rows"], batch["points"])
        scores, status = np.empty(len(rows)), np.full(len(rows), SCORED, np.uint8)
        for start in range(0, len(rows), step):
            some = slice(start, start + step)
            scores[some], found, exact = screen.settle(rows[some], points[some], True, new=True)
            pager.add(tile, found, exact)
        outbox.send(rows // plan.chunk_rows, rows=rows, score=scores, status=status)
        count += len(rows)
    return {**pager.close(), "rows_in": count}
