"""Gather: make neighbours exact, by asking every other tile that a row's search ball reaches."""

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.batches import NOWHERE, Draft, load
from outsift.stages.index import Index
from outsift.stages.plan import Plan
from outsift.storage.run.group import Group
from outsift.workers.neighbours.search import search
from outsift.workers.neighbours.table import join, look_up


def run(
    runner: StageRunner,
    name: str,
    index: Index,
    bundles: list[list[Draft]],
    k: int,
    new: bool = False,
) -> list[Group]:
    """One page for each bundle of drafts, with neighbours from all rows."""
    plan = index.plan
    answers: list[ShuffleInput | None] = [None] * len(bundles)
    if bundles and (plan.tile_count > 1 or bundles[0][0].tile == NOWHERE):
        out, back = (
            plan.route(len(bundles), plan.tile_count),
            plan.route(plan.tile_count, len(bundles)),
        )
        asked = runner.stage(f"{name}-ask", _ask, [(plan, bundle, out, new) for bundle in bundles])
        questions = enumerate(runner.deliver(f"{name}-ask", asked, out))
        shared = (back, k, asked.results[0]["with_points"])
        tiles = {
            tile: (index, incoming, *shared) for tile, incoming in questions if incoming.fragments
        }
        answers[:] = runner.deliver(
            f"{name}-answer", runner.stage(f"{name}-answer", _answer, tiles), back
        )
    return runner.stage(f"{name}-merge", _merge, list(zip(bundles, answers, strict=True))).outputs()


def _ask(task: Task, plan: Plan, bundle: list[Draft], route: ShufflePlan, new: bool) -> Result:
    writer, tiles, weights = task.writer(route), plan.tiles(), plan.space().weights
    start = sent = 0
    for draft in bundle:
        found = load(draft.page)
        bounds, own = found.squared[:, -1], np.full_like(found.rows, -1) if new else found.rows
        for places, others in tiles.reached(found.points, bounds, weights, draft.tile):
            back = {"page": np.full(len(places), task.number, np.uint32), "place": places + start}
            writer.send(
                others, **back, own=own[places], points=found.points[places], bound=bounds[places]
            )
            sent += len(places)
        start += len(bounds)
    return {"rows_in": start, "rows_out": sent, "with_points": found.nearby.shape[2] > 0}


def _answer(
    task: Task, index: Index, incoming: ShuffleInput, route: ShufflePlan, k: int, with_points: bool
) -> Result:
    writer, weights, step = task.writer(route), index.plan.space().weights, index.plan.batch_rows(k)
    cells, asked, answered = index.cells(task.number), 0, 0
    for batch in task.read(incoming, index.plan.buffer // 4):
        for start in range(0, len(batch["own"]), step):
            q = {name: array[start : start + step] for name, array in batch.items()}
            squared, positions = search(cells, weights, q["points"], q["own"], k, q["bound"])
            hit = np.flatnonzero(positions[:, 0] >= 0)
            found = look_up(cells, hit, q["points"][hit], squared[hit], positions[hit], with_points)
            offer = {name: getattr(found, name) for name in ("squared", "neighbours", "nearby")}
            writer.send(q["page"][hit], place=q["place"][hit], **offer)
            asked, answered = asked + len(squared), answered + len(hit)
    return {"rows_in": asked, "rows_out": answered}


def _merge(task: Task, bundle: list[Draft], incoming: ShuffleInput | None) -> Result:
    found = join([load(draft.page) for draft in bundle])
    for fragment in task.read(incoming) if incoming else ():
        found.improve(
            fragment["place"], fragment["squared"], fragment["neighbours"], fragment["nearby"]
        )
    for draft in bundle:
        task.consume(draft.page)
    return {**found._asdict(), "rows_in": len(found.rows), "rows_out": len(found.rows)}
