"""Partition: send each block's rows to their tiles."""

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.dom import Dom
from outsift.stages.plan import Plan
from outsift.stages.read import Block
from outsift.stages.scan import Scan
from outsift.storage.run.group import Group


def run(runner: StageRunner, scan: Scan, plan: Plan, dropping: Dom | None) -> list[ShuffleInput]:
    """Rows in the dense cells of `dropping` go nowhere, as in the papers."""
    route = plan.route(len(scan.input.blocks), plan.tile_count)
    scanned = zip(scan.input.blocks, scan.stage.outputs(), strict=True)
    stage = runner.stage(
        "partition", _partition, [(plan, *pair, dropping, route) for pair in scanned]
    )
    return runner.deliver("partition", stage, route)


def _partition(
    task: Task, plan: Plan, block: Block, scanned: Group, dropping: Dom | None, route: ShufflePlan
) -> Result:
    rows, points = plan.points(block, scanned)
    complete = len(rows)
    if dropping:
        kept = ~dropping.grid().drops(points)
        rows, points = rows[kept], points[kept]
    task.writer(route).send(plan.tiles().route(points, rows), rows=rows, points=points)
    return {"rows_in": complete, "rows_out": len(rows)}
