"""DOM: count the occupied cells of the published grid in each block, and merge the counts."""

from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.plan import Plan
from outsift.stages.read import Block
from outsift.stages.scan import Scan
from outsift.storage.run.group import Group
from outsift.workers.filters.dom import Grid, add_counts, divisions, owners


@dataclass(frozen=True)
class Dom:
    group: Group
    bins: int
    kept: int

    def grid(self) -> Grid:
        return Grid(**self.group.load())


def run(runner: StageRunner, scan: Scan, plan: Plan) -> Dom:
    bins, blocks = divisions(scan.complete), scan.input.blocks
    route = plan.route(len(blocks), len(blocks))
    scanned = zip(blocks, scan.stage.outputs(), strict=True)
    counted = runner.stage("dom-count", _count, [(plan, *pair, bins, route) for pair in scanned])
    inputs = runner.deliver("dom", counted, route)
    merged = runner.stage("dom-merge", _merge, [(plan, incoming, bins) for incoming in inputs])
    joined = runner.stage("dom-join", _join, [(plan, merged.outputs(), bins)])
    return Dom(joined.group / 0, bins, merged.total("rows_out"))


def _grid(plan: Plan, bins: int, dense: np.ndarray) -> Grid:
    low, high = plan.group.array("bounds")
    return Grid(low, high, np.array(bins), dense)


def _count(
    task: Task, plan: Plan, block: Block, scanned: Group, bins: int, route: ShufflePlan
) -> Result:
    points = plan.points(block, scanned)[1]
    keys, counts = np.unique(_grid(plan, bins, np.zeros(0)).keys(points), return_counts=True)
    task.writer(route).send(owners(keys, route.receivers), key=keys, count=counts)
    return {"rows_in": len(points), "rows_out": len(keys)}


def _merge(task: Task, plan: Plan, incoming: ShuffleInput, bins: int) -> Result:
    keys, counts = np.zeros(0, np.uint64), np.zeros(0, np.int64)
    for fragment in task.read(incoming, plan.buffer):
        keys, counts = add_counts(
            np.append(keys, fragment["key"]), np.append(counts, fragment["count"])
        )
    kept = int(counts[counts < bins].sum())
    return {"dense": keys[counts >= bins], "rows_in": int(counts.sum()), "rows_out": kept}


def _join(task: Task, plan: Plan, merged: list[Group], bins: int) -> Result:
    return _grid(plan, bins, np.sort(np.concatenate([g.array("dense") for g in merged])))._asdict()
