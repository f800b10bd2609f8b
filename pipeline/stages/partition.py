"""Partition: send each block's rows to their tiles."""

from outsift.engine.runner import Job
from outsift.engine.shuffle import Inbox, Route
from outsift.engine.task import Result, Task
from outsift.stages.dom import Dom
from outsift.stages.plan import Plan
from outsift.stages.read import Block
from outsift.stages.scan import Scan
from outsift.storage.run.group import Group


def run(job: Job, scan: Scan, plan: Plan, dropping: Dom | None) -> list[Inbox]:
    """Rows in the dense cells of `dropping` go nowhere, as in the papers."""
    route = plan.route(len(scan.input.blocks), plan.tile_count)
    scanned = zip(scan.input.blocks, scan.stage.outputs(), strict=True)
    stage = job.stage("partition", _partition, [(plan, *pair, dropping, route) for pair in scanned])
    return job.deliver("partition", stage, route)


def _partition(
    task: Task, plan: Plan, block: Block, scanned: Group, dropping: Dom | None, route: Route
) -> Result:
    rows, points = plan.points(block, scanned)
    complete = len(rows)
    if dropping:
        kept = ~dropping.grid().drops(points)
        rows, points = rows[kept], points[kept]
    task.outbox(route).send(plan.tiles().route(points, rows), rows=rows, points=points)
    return {"rows_in": complete, "rows_out": len(rows)}
