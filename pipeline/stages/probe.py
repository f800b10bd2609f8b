"""Probe: find the exact neighbours of a sample of the rows, to learn what is usual."""

from outsift.budget import probe_count
from outsift.job import Job
from outsift.stages import gather
from outsift.stages.grid import Index
from outsift.stages.pages import Pager, bundled
from outsift.storage.group import Group
from outsift.task import Result, Task
from outsift.workers.found import look_up
from outsift.workers.sampling import sample
from outsift.workers.search import search


def run(job: Job, index: Index, k: int) -> list[Group]:
    job.depend_on(k)
    stage = job.stage("probe", _probe, [(index, k)] * index.plan.tile_count)
    return gather.run(job, "probe", index, bundled(stage, index.plan.page_bytes), k)


def _probe(task: Task, index: Index, k: int) -> Result:
    plan, cells = index.plan, index.cells(task.number)
    places = sample(cells.rows, probe_count(index.rows, plan.used), index.rows)
    pager = Pager(task, plan.page_bytes)
    rows, points = cells.rows[places], cells.points(places)
    found = search(cells, plan.space().weights, points, rows, k)
    pager.add(task.number, look_up(cells, rows, points, *found, with_points=False))
    return {**pager.close(), "rows_in": len(cells.rows)}
