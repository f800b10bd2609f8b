"""Probe: find the exact neighbours of a sample of the rows, to learn what is usual."""

from outsift.budget import probe_count
from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.stages import halo
from outsift.stages.batches import BatchWriter, bundled
from outsift.stages.index import Index
from outsift.storage.run.group import Group
from outsift.workers.neighbours.search import search
from outsift.workers.neighbours.table import look_up
from outsift.workers.prepare.sampling import sample


def run(runner: StageRunner, index: Index, k: int) -> list[Group]:
    runner.depend_on(k)
    stage = runner.stage("probe", _probe, [(index, k)] * index.plan.tile_count)
    return halo.run(runner, "probe", index, bundled(stage, index.plan.page_bytes), k)


def _probe(task: Task, index: Index, k: int) -> Result:
    plan, cells = index.plan, index.cells(task.number)
    places = sample(cells.rows, probe_count(index.rows, plan.used), index.rows)
    pager = BatchWriter(task, plan.page_bytes)
    rows, points = cells.rows[places], cells.points(places)
    found = search(cells, plan.space().weights, points, rows, k)
    pager.add(task.number, look_up(cells, rows, points, *found, with_points=False))
    return {**pager.close(), "rows_in": len(cells.rows)}
