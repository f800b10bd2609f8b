"""DOM: count the occupied cells of the published grid in each block, and merge the counts."""

from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.fit import Encoding
from outsift.stages.read import Block
from outsift.stages.scan import Table
from outsift.storage.run.group import Group
from outsift.workers.filters.dom import DomGrid, add_counts, divisions, owners
from outsift.workers.prepare.kinds import SEARCHED


@dataclass(frozen=True)
class Dom:
    group: Group
    bins: int
    rows: int
    kept: int

    def grid(self) -> DomGrid:
        return DomGrid(**self.group.load())


def run(runner: StageRunner, table: Table, encoding: Encoding) -> Dom:
    blocks = table.blocks
    spans = runner.stage("dom-span", _span, [(encoding, block) for block in blocks])
    rows = spans.total("rows_in")
    empty, _ = runner.single("dom-grid", _grid, spans.outputs(), divisions(rows))
    plan = table.layout.shuffle(len(blocks), len(blocks))
    counted = runner.stage("dom-count", _count, [(encoding, b, empty, plan) for b in blocks])
    inputs = runner.deliver("dom", counted, plan)
    merged = runner.stage("dom-merge", _merge, [(i, plan.buffer, divisions(rows)) for i in inputs])
    grid, _ = runner.single("dom-join", _join, empty, merged.outputs())
    return Dom(grid, divisions(rows), rows, merged.total("rows_out"))


def _points(encoding: Encoding, block: Block) -> np.ndarray:
    slices = encoding.slices(block.bands())
    return np.concatenate([points[kinds == SEARCHED] for _, (points, kinds) in slices])


def _span(task: Task, encoding: Encoding, block: Block) -> Result:
    points = _points(encoding, block)
    low, high = points.min(axis=0, initial=np.inf), points.max(axis=0, initial=-np.inf)
    return {"span": np.array([low, high], np.float64), "rows_in": len(points)}


def _grid(task: Task, spans: list[Group], bins: int) -> Result:
    low, high = np.stack([group.array("span") for group in spans], axis=1)
    return DomGrid(low.min(axis=0), high.max(axis=0), np.array(bins), np.zeros(0))._asdict()


def _count(task: Task, encoding: Encoding, block: Block, grid: Group, plan: ShufflePlan) -> Result:
    points = _points(encoding, block)
    keys, counts = np.unique(DomGrid(**grid.load()).keys(points), return_counts=True)
    task.writer(plan).send(owners(keys, plan.receivers), key=keys, count=counts)
    return {"rows_in": len(points), "rows_out": len(keys)}


def _merge(task: Task, incoming: ShuffleInput, buffer: int, bins: int) -> Result:
    keys, counts = np.zeros(0, np.uint64), np.zeros(0, np.int64)
    for more in task.read(incoming, buffer):
        keys, counts = add_counts(np.append(keys, more["key"]), np.append(counts, more["count"]))
    kept = int(counts[counts < bins].sum())
    return {"dense": keys[counts >= bins], "rows_in": int(counts.sum()), "rows_out": kept}


def _join(task: Task, grid: Group, merged: list[Group]) -> Result:
    return {**grid.load(), "dense": np.sort(np.concatenate([g.array("dense") for g in merged]))}
