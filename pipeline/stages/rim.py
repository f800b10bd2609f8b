"""Rim: look for neighbours among the rows that the cover cleared, where search balls reach them."""

from dataclasses import dataclass, replace

import numpy as np

from outsift.engine.runner import Stage, StageRunner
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
from outsift.workers.kernels.sort import gather, group
from outsift.workers.neighbours.products import SLAB
from outsift.workers.neighbours.search import WIDE
from outsift.workers.neighbours.tree import UNSORTED, Cells, Presorted, build
from outsift.workers.prepare.sampling import spaced
from outsift.workers.prepare.tiles import Tiles, draw_tiles, sampled_for_tiles

_QUESTION_COST = 4  # of asking a block about one row, against that of moving one row


@dataclass(frozen=True)
class Reference:
    """All the rows that can be someone's neighbour: those in the tiles, and those left behind."""

    layout: Layout
    model: Model
    index: Index
    reduced: list[Reduced]
    sample: Group


@dataclass(frozen=True)
class InPlace:
    """The rim where it lies. Each block is a tile, which is indexed when it is asked."""

    layout: Layout
    model: Model
    chosen: Group
    size: int
    blocks: dict[int, Reduced]

    def tiles(self) -> Tiles:
        return Tiles.anywhere(self.size, len(self.model.encoder().weights))

    def cells(self, tile: int, dtype: str) -> Cells:
        model, reduced = self.model, self.blocks[tile]
        weights, (places, cells) = model.encoder().weights, _picked(reduced, self.chosen)
        known = UNSORTED
        if len(weights) >= WIDE:  # Moving rows of many columns is most of the cost of a tree.
            column = model.grid_columns()
            _, (places, cells) = group(cells, len(column), [places, cells])
            known = Presorted(cells, column, SLAB)
        rows, columns = _points(self.layout, model, reduced, places)
        ends = np.cumsum([piece.shape[1] for piece in columns[:-1]], dtype=int)
        pieces = list(zip((piece.T for piece in columns), np.split(rows, ends), strict=True))
        return build(pieces, weights, known).widened(np.dtype(dtype))

    def only(self, tile: int) -> "InPlace":
        return replace(self, blocks={tile: self.blocks[tile]} if tile in self.blocks else {})


def complete(
    runner: StageRunner,
    name: str,
    asking: Asking,
    reference: Reference,
    bundles: list[list[OpenBatch]],
) -> list[Group]:
    """One batch for each bundle, with the nearest neighbours among all rows."""
    batches = halo.run(runner, name, asking, reference.index, bundles)
    if not reference.model.clears:
        return batches
    gaps = runner.stage("rim-reach", _reach, [(reference.model, batch) for batch in batches])
    if not gaps.total("rows_out"):
        return batches
    bundles = [[OpenBatch(b, NOWHERE, 0, g)] for b, g in zip(batches, gaps.outputs(), strict=True)]
    return halo.run(runner, "rim", asking, _fetch(runner, reference, gaps), bundles)


def _fetch(runner: StageRunner, reference: Reference, gaps: Stage) -> InPlace | Index:
    """Move the questions to every block, or the rim to tiles of its own: whichever is less."""
    model, layout, blocks = reference.model, reference.layout, reference.reduced
    rows = sum(reduced.block.size for reduced in blocks)
    asked = (model, reference.sample, gaps.outputs(), rows, layout.chunk_rows)
    chosen, result = runner.single("rim-plan", _plan, *asked)
    questions = gaps.total("rows_out") * len(blocks)
    if questions * _QUESTION_COST <= rows * result["rows_out"] / result["rows_in"]:
        return InPlace(layout, model, chosen, len(blocks), dict(enumerate(blocks)))
    plan = layout.shuffle(len(blocks), result["tiles"])
    picked = runner.stage("rim-pick", _pick, [(layout, model, b, chosen, plan) for b in blocks])
    inputs = runner.deliver("rim-pick", picked, plan)
    return index.run(runner, "rim-index", model.encoding, chosen / "tiles", inputs)


def _reach(task: Task, model: Model, batch: Group) -> Result:
    points, squared = batch.load("points", "squared").values()
    gaps, places = rim.gaps(model.cover(), points, squared[:, -1])
    return {"gaps": gaps, "places": places, "rows_in": len(points), "rows_out": len(places)}


def _plan(
    task: Task, model: Model, sample: Group, gaps: list[Group], rows: int, chunk_rows: int
) -> Result:
    """Join the gaps, and draw tiles from the sampled rows that are like the rim's."""
    least = rim.least_marks(np.min([some.array("gaps") for some in gaps], axis=0))
    columns, encoder = sample.array("points"), model.encoder()
    points = columns[:, spaced(sampled_for_tiles(rows, chunk_rows), columns.shape[1])].T
    picked = rim.pick(least, *model.cover().locate(points, model.method()))
    tiles = draw_tiles(points[picked], encoder.weights, chunk_rows * len(points) / rows)
    task.save(task.group / "tiles", tiles._asdict())
    return {"least": least, "tiles": tiles.size, "rows_in": len(points), "rows_out": len(picked)}


def _pick(
    task: Task, layout: Layout, model: Model, reduced: Reduced, chosen: Group, plan: ShufflePlan
) -> Result:
    rows, columns = _points(layout, model, reduced, _picked(reduced, chosen)[0])
    send_to_tiles(task, plan, chosen / "tiles", rows, columns)
    return {"rows_in": reduced.block.size, "rows_out": len(rows)}


def _picked(reduced: Reduced, chosen: Group) -> tuple[np.ndarray, np.ndarray]:
    """The places of a block's rows in the rim, and their cells."""
    cells, marks = reduced.notes.load("cells", "marks").values()
    places = rim.pick(chosen.array("least"), cells, marks)
    return places, cells.take(places)


def _points(
    layout: Layout, model: Model, reduced: Reduced, places: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The numbers of these rows of a block, and their (d, n) points in pieces."""
    columns = [np.zeros((len(model.encoder().weights), 0), model.encoding.dtype)]
    if len(places):
        slices = model.encoding.slices([gather(reduced.block.bands(), places)])
        columns = [points.T for _, (points, _) in slices]
    return reduced.block.rows(places).astype(layout.row_type), columns
