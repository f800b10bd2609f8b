"""Search: the filter stage's place for new rows, which are scored against a finished run."""

import numpy as np

from outsift.engine.runner import Job
from outsift.engine.shuffle import Inbox, Route
from outsift.engine.task import Result, Task
from outsift.stages.batches import Pager
from outsift.stages.calibrate import Model
from outsift.stages.filter import gathered, screen_for
from outsift.stages.index import Index
from outsift.storage.run.group import Group
from outsift.storage.run.store import SCORED


def run(
    job: Job, index: Index, model: Model, inboxes: list[Inbox]
) -> tuple[list[Group], list[Inbox]]:
    """New rows are all searched in full, so that no score depends on its batch."""
    size = index.plan.chunk_rows
    shares = [(tile, share) for tile, inbox in enumerate(inboxes) for share in inbox.split(size)]
    route = index.plan.route(len(shares), index.plan.chunks)
    stage = job.stage("search", _search, [(index, model, *share, route) for share in shares])
    return gathered(job, index, model, stage, new=True), job.deliver("search", stage, route)


def _search(
    task: Task, index: Index, model: Model, tile: int, inbox: Inbox, route: Route
) -> Result:
    plan, screen, outbox = index.plan, screen_for(index, model, tile), task.outbox(route)
    pager = Pager(task, plan.page_bytes, screen.method.follows)
    step, count = plan.batch_rows(model.options.k), 0
    for batch in task.read(inbox, plan.buffer):
        rows, points, homes = screen.in_cell_order(batch["rows"], batch["points"])
        scores, status = np.empty(len(rows)), np.full(len(rows), SCORED, np.uint8)
        for start in range(0, len(rows), step):
            some = slice(start, start + step)
            asked = rows[some], points[some], homes[some]
            scores[some], found, exact = screen.settle(*asked, exact=True, new=True)
            pager.add(tile, found, exact)
        outbox.send(rows // plan.chunk_rows, rows=rows, score=scores, status=status)
        count += len(rows)
    return {**pager.close(), "rows_in": count}
