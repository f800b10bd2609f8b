"""Rim: fetch the cleared rows that searched rows' balls reach, into tiles of their own."""

from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages import halo, index
from outsift.stages.batches import NOWHERE, OpenBatch
from outsift.stages.calibrate import Model
from outsift.stages.halo import Asking
from outsift.stages.index import Index
from outsift.stages.layout import Layout
from outsift.stages.reduce import Reduced, send_to_tiles
from outsift.storage.run.group import Group
from outsift.workers.filters import rim
from outsift.workers.prepare.sampling import spaced
from outsift.workers.prepare.tiles import draw_tiles, sampled_for_tiles


@dataclass(frozen=True)
class Reference:
    """All the rows that can be someone's neighbour: those in the tiles, and those left behind."""

    layout: Layout
    model: Model
    index: Index
    reduced: list[Reduced]
    sample: Group


def complete(
    runner: StageRunner,
    name: str,
    asking: Asking,
    reference: Reference,
    bundles: list[list[OpenBatch]],
) -> list[Group]:
    """One batch for each bundle, with the nearest neighbours among all rows."""
    batches = halo.run(runner, name, asking, reference.index, bundles)
    if not (batches and reference.model.clears and (fetched := _fetch(runner, reference, batches))):
        return batches
    return halo.run(runner, "rim", asking, fetched, [[OpenBatch(b, NOWHERE)] for b in batches])


def _fetch(runner: StageRunner, reference: Reference, batches: list[Group]) -> Index | None:
    model, layout = reference.model, reference.layout
    gaps = runner.stage("rim-reach", _reach, [(model, batch) for batch in batches])
    if not gaps.total("rows_out"):
        return None
    rows = sum(reduced.block.size for reduced in reference.reduced)
    asked = (model, reference.sample, gaps.outputs(), rows, layout.chunk_rows)
    chosen, result = runner.single("rim-plan", _plan, *asked)
    plan = layout.shuffle(len(reference.reduced), result["tiles"])
    arguments = [(layout, model, reduced, chosen, plan) for reduced in reference.reduced]
    picked = runner.stage("rim-pick", _pick, arguments)
    if not picked.total("rows_out"):
        return None
    inputs = runner.deliver("rim-pick", picked, plan)
    return index.run(runner, "rim-index", model.encoding, chosen / "tiles", inputs)


def _reach(task: Task, model: Model, batch: Group) -> Result:
    points, squared = batch.load("points", "squared").values()
    cover = model.cover()
    gaps = rim.gaps(cover, points, squared[:, -1], cover.factor[0] / model.encoder().weights[0])
    return {"gaps": gaps, "rows_in": len(points), "rows_out": int(np.isfinite(gaps).sum())}


def _plan(
    task: Task, model: Model, sample: Group, gaps: list[Group], rows: int, chunk_rows: int
) -> Result:
    """Join the gaps, and draw tiles from the sampled rows that are like the rim's."""
    least = rim.least_marks(np.min([group.array("gaps") for group in gaps], axis=0))
    columns, encoder = sample.array("columns"), model.encoder()
    some = columns[:, spaced(sampled_for_tiles(rows, chunk_rows), columns.shape[1])]
    points = encoder.encode(some.T, np.dtype(model.encoding.dtype)).points
    picked = rim.pick(least, *model.cover().locate(points, model.options.neighbours))
    tiles = draw_tiles(points[picked], encoder.weights, chunk_rows * len(points) / rows)
    task.save(task.group / "tiles", tiles._asdict())
    return {"least": least, "tiles": tiles.size, "rows_in": len(points), "rows_out": len(picked)}


def _pick(
    task: Task, layout: Layout, model: Model, reduced: Reduced, chosen: Group, plan: ShufflePlan
) -> Result:
    places = rim.pick(chosen.array("least"), *reduced.notes.load("cells", "marks").values())
    rows: np.ndarray = reduced.block.rows(places).astype(layout.row_type)
    columns = [np.zeros((len(model.encoder().weights), 0), model.encoding.dtype)]
    if len(places):
        numbers = reduced.block.numbers().T.take(places, axis=1).T
        columns = [points.T for _, (points, _) in model.encoding.slices(numbers)]
    send_to_tiles(task, plan, chosen / "tiles", rows, columns)
    return {"rows_in": reduced.block.size, "rows_out": len(rows)}
