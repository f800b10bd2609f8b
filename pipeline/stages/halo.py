"""Halo: improve rows' neighbours by asking every other tile that their search balls reach."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.batches import NOWHERE, OpenBatch, load
from outsift.stages.fit import Encoding
from outsift.stages.layout import Layout
from outsift.storage.run.group import Group
from outsift.workers.neighbours.search import search
from outsift.workers.neighbours.table import join, look_up
from outsift.workers.neighbours.tree import Cells
from outsift.workers.prepare.tiles import Tiles


class Searchable(Protocol):
    """Rows in tiles, as an `Index` holds them."""

    @property
    def size(self) -> int: ...

    def tiles(self) -> Tiles: ...

    def cells(self, tile: int, dtype: str) -> Cells: ...

    def only(self, tile: int) -> "Searchable":
        """As much of it as a task needs to search one tile, or none."""


@dataclass(frozen=True)
class Asking:
    """What every search of one kind has in common."""

    layout: Layout
    encoding: Encoding
    k: int
    with_points: bool  # whether the neighbours' own points are wanted
    new: bool  # whether the rows are not the table's own


def run(
    runner: StageRunner,
    name: str,
    asking: Asking,
    index: Searchable,
    bundles: list[list[OpenBatch]],
) -> list[Group]:
    """One batch for each bundle, with the nearest neighbours in the whole index."""
    answers: list[ShuffleInput | None] = [None] * len(bundles)
    if bundles and (index.size > 1 or bundles[0][0].tile == NOWHERE):
        out = asking.layout.shuffle(len(bundles), index.size)
        back = asking.layout.shuffle(index.size, len(bundles))
        asked = runner.stage(
            f"{name}-ask", _ask, [(asking, index.only(NOWHERE), b, out) for b in bundles]
        )
        questions = enumerate(runner.deliver(f"{name}-ask", asked, out))
        tiles = {
            tile: (asking, index.only(tile), some, back)
            for tile, some in questions
            if some.fragments
        }
        answered = runner.stage(f"{name}-answer", _answer, tiles)
        answers[:] = runner.deliver(f"{name}-answer", answered, back)
    return runner.stage(f"{name}-merge", _merge, list(zip(bundles, answers, strict=True))).outputs()


def _ask(
    task: Task, asking: Asking, index: Searchable, bundle: list[OpenBatch], plan: ShufflePlan
) -> Result:
    writer, tiles, weights = task.writer(plan), index.tiles(), asking.encoding.encoder().weights
    start = sent = 0
    for batch in bundle:
        rows, points, squared = batch.group.load("rows", "points", "squared").values()
        bounds, own = squared[:, -1], np.full_like(rows, -1) if asking.new else rows
        asked = batch.asking.array("places") if batch.asking else np.arange(len(rows))
        for some, others in tiles.reached(points[asked], bounds[asked], weights, batch.tile):
            places = asked[some]
            back = {"batch": np.full(len(places), task.number, np.uint32), "place": places + start}
            writer.send(
                others, **back, own=own[places], points=points[places], bound=bounds[places]
            )
            sent += len(places)
        start += len(bounds)
    return {"rows_in": start, "rows_out": sent}


def _answer(
    task: Task, asking: Asking, index: Searchable, incoming: ShuffleInput, plan: ShufflePlan
) -> Result:
    writer, weights, k = task.writer(plan), asking.encoding.encoder().weights, asking.k
    cells = index.cells(task.number, asking.encoding.dtype)
    step, asked, answered = asking.layout.batch_rows(k, asking.with_points), 0, 0
    for questions in task.read(incoming, asking.layout.batch_bytes):
        for start in range(0, len(questions["own"]), step):
            q = {name: array[start : start + step] for name, array in questions.items()}
            squared, positions = search(cells, weights, q["points"], q["own"], k, q["bound"])
            hit = np.flatnonzero(positions[:, 0] >= 0)
            nearest = q["points"][hit], squared[hit], positions[hit], asking.with_points
            found = look_up(cells, hit, *nearest)
            offer = {name: getattr(found, name) for name in ("squared", "neighbours", "nearby")}
            writer.send(q["batch"][hit], place=q["place"][hit], **offer)
            asked, answered = asked + len(squared), answered + len(hit)
    return {"rows_in": asked, "rows_out": answered}


def _merge(task: Task, bundle: list[OpenBatch], incoming: ShuffleInput | None) -> Result:
    found = join([load(batch.group) for batch in bundle])
    for offer in task.read(incoming) if incoming else ():
        found.improve(offer["place"], offer["squared"], offer["neighbours"], offer["nearby"])
    for batch in bundle:
        task.consume(batch.group)
    return {**found._asdict(), "rows_in": len(found.rows), "rows_out": len(found.rows)}
