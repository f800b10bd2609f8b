"""Gather: make neighbours exact, by asking every other tile that a row's search ball reaches."""

import numpy as np

from outsift.job import Job
from outsift.mail import Inbox, Route
from outsift.stages.grid import Index
from outsift.stages.pages import Page
from outsift.task import Result, Task
from outsift.workers.found import look_up
from outsift.workers.search import search


def run(
    job: Job, name: str, index: Index, pages: list[Page], k: int, new: bool = False
) -> list[Page]:
    """The same pages, in the same order, with neighbours from all rows."""
    plan = index.plan
    if plan.tile_count == 1 or not pages:
        return pages
    out, back = plan.route(len(pages), plan.tile_count), plan.route(plan.tile_count, len(pages))
    asked = job.stage(f"{name}-ask", _ask, [(index, page, out, new) for page in pages])
    questions = job.deliver(f"{name}-ask", asked, out)
    shared = (back, k, asked.results[0]["with_points"])
    tiles = {tile: (index, inbox, *shared) for tile, inbox in enumerate(questions) if inbox.letters}
    answered = job.stage(f"{name}-answer", _answer, tiles)
    answers = job.deliver(f"{name}-answer", answered, back)
    merged = job.stage(f"{name}-merge", _merge, list(zip(pages, answers, strict=True)))
    return [Page(group, page.tile) for group, page in zip(merged.outputs(), pages, strict=True)]


def _ask(task: Task, index: Index, page: Page, route: Route, new: bool) -> Result:
    found, outbox, sent = page.load(), task.outbox(route), 0
    bounds, own = found.squared[:, -1], np.full_like(found.rows, -1) if new else found.rows
    reached = index.plan.tiles().reached(
        found.points, bounds, index.plan.space().weights, page.tile
    )
    for places, tiles in reached:
        about = {"page": np.full(len(places), task.number, np.uint32), "place": places}
        outbox.send(
            tiles, **about, own=own[places], points=found.points[places], bound=bounds[places]
        )
        sent += len(places)
    return {"rows_in": len(bounds), "rows_out": sent, "with_points": found.nearby.shape[2] > 0}


def _answer(
    task: Task, index: Index, inbox: Inbox, route: Route, k: int, with_points: bool
) -> Result:
    outbox, weights, step = task.outbox(route), index.plan.space().weights, index.plan.batch_rows(k)
    cells, asked, answered = index.cells(task.number), 0, 0
    for batch in task.read(inbox, index.plan.buffer // 4):
        for start in range(0, len(batch["own"]), step):
            q = {name: array[start : start + step] for name, array in batch.items()}
            squared, positions = search(cells, weights, q["points"], q["own"], k, q["bound"])
            hit = np.flatnonzero(positions[:, 0] >= 0)
            found = look_up(cells, hit, q["points"][hit], squared[hit], positions[hit], with_points)
            offer = {name: getattr(found, name) for name in ("squared", "neighbours", "nearby")}
            outbox.send(q["page"][hit], place=q["place"][hit], **offer)
            asked, answered = asked + len(squared), answered + len(hit)
    return {"rows_in": asked, "rows_out": answered}


def _merge(task: Task, page: Page, inbox: Inbox) -> Result:
    found = page.load()
    for letter in task.read(inbox):
        found.improve(letter["place"], letter["squared"], letter["neighbours"], letter["nearby"])
    task.consume(page.group)
    return {**found._asdict(), "rows_in": len(found.rows), "rows_out": len(found.rows)}
