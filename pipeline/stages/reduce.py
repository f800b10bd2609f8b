"""Reduce: encode each block where it lies, clear what the cover proves, and move the rest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.calibrate import Model
from outsift.stages.layout import Layout
from outsift.stages.read import Block
from outsift.stages.scan import Table
from outsift.storage.run.group import Group
from outsift.workers.filters.locating import KEPT
from outsift.workers.kernels.sort import gather
from outsift.workers.prepare.kinds import SEARCHED, Kind
from outsift.workers.prepare.sampling import spaced
from outsift.workers.prepare.tiles import Tiles


@dataclass(frozen=True)
class Reduced:
    """A block, and what was noted of its rows.

    The notes hold each row's "cells" and "marks", if there is a cover; and the places and kinds
    of the rows that have no point, as "odd" and "kinds".
    """

    block: Block
    notes: Group
    faults: int
    cleared: bool = False  # whether the rows that the cover left were stored, as "suspects"

    def suspects(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function from the places of rows that can be flagged to their (n, d) numbers."""
        if not self.cleared:
            bands = self.block.bands()
            return lambda places: gather(bands, places).T
        known, columns = (self.notes / "suspects").load("places", "columns").values()
        return lambda places: gather([columns], known.searchsorted(places.astype(known.dtype))).T


def run(
    runner: StageRunner, table: Table, model: Model, tile_count: int, new: bool = False
) -> tuple[list[Reduced], list[ShuffleInput]]:
    """The blocks' notes, and each tile's rows."""
    plan = table.layout.shuffle(len(table.blocks), tile_count)
    # Sampled rows are kept although they are cleared: they help to clear others in the tiles.
    sample = (0 if new else table.sampled, table.rows)
    arguments = [(table.layout, block, model, sample, plan) for block in table.blocks]
    stage = runner.stage("reduce", _reduce, arguments)
    done = zip(table.blocks, stage.outputs(), stage.results, strict=True)
    reduced = [Reduced(block, notes, r["faults"], model.clears) for block, notes, r in done]
    return reduced, runner.deliver("reduce", stage, plan)


def send_to_tiles(
    task: Task, plan: ShufflePlan, tiles: Group, rows: np.ndarray, columns: list[np.ndarray]
) -> None:
    """`columns` are (d, n) points, in pieces."""
    points = np.empty((len(rows), len(columns[0])), columns[0].dtype)
    np.concatenate([piece.T for piece in columns], out=points)
    task.writer(plan).send(Tiles(**tiles.load()).route(points, rows), rows=rows, points=points)


def _reduce(
    task: Task,
    layout: Layout,
    block: Block,
    model: Model,
    sample: tuple[int, int],
    plan: ShufflePlan,
) -> Result:
    cover, method = model.cover() if model.covered else None, model.method()
    if cover and not model.clears:  # Its proofs are then used in the tiles.
        cover = cover.proving_nothing()
    dropping = model.dom.grid() if model.dom and model.options.paper else None
    kinds, kept = np.empty(block.size, np.uint8), np.full(block.size, not model.clears)
    cells, marks = np.empty((2, block.size if cover else 0), np.uint16)
    if model.clears and sample[0]:
        kept[spaced(*sample, block.start, block.start + block.size) - block.start] = True
    bands, columns = block.bands(), []
    for start, (points, found) in model.encoding.slices(bands):
        here = slice(start, start + len(found))
        kinds[here] = found
        if cover:
            cells[here], marks[here] = cover.locate(points, method)
            kept[here] |= marks[here] >= KEPT
        if dropping:
            kept[here] &= ~dropping.drops(points)
        kept[here] &= found == SEARCHED
        columns.append(gather([points.T], np.flatnonzero(kept[here])))
    places, odd = np.flatnonzero(kept), np.flatnonzero(kinds != SEARCHED)
    if model.clears:
        # Only these can be flagged, and their numbers save reading the whole block again.
        suspects = np.sort(np.concatenate([places[marks[places] >= KEPT], odd])).astype(np.uint32)
        marks[np.concatenate([places, odd])] |= KEPT
        task.save(
            task.group / "suspects",
            {"places": suspects, "columns": gather(bands, suspects)},
        )
    rows: np.ndarray = block.rows(places).astype(layout.row_type)
    send_to_tiles(task, plan, model.group / "tiles", rows, columns)
    faults = int(np.count_nonzero(kinds[odd] != Kind.UNSCORED))
    notes = {"cells": cells, "marks": marks, "odd": odd.astype(np.uint32), "kinds": kinds[odd]}
    return {**notes, "faults": faults, "rows_in": block.size, "rows_out": len(rows)}
