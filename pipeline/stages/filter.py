"""Filter: clear what can be proved inside each tile, and search the rest there.

A score that is exact already goes to the write stage. Other searched rows go on in batches.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from outsift.engine.runner import Stage, StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages import rim
from outsift.stages.batches import BatchWriter, bundled, load
from outsift.stages.calibrate import Model
from outsift.stages.halo import Asking
from outsift.stages.index import Index
from outsift.stages.rim import Reference
from outsift.storage.run.group import Group
from outsift.workers.filters.adaptive import clear
from outsift.workers.filters.screening import Queries, Screen
from outsift.workers.kernels.simd import PACKET
from outsift.workers.kernels.sort import group
from outsift.workers.neighbours.search import locate
from outsift.workers.thresholds import moments


@dataclass(frozen=True)
class Filtered:
    batches: list[Group]  # of rows that may be candidates, with exact neighbours
    scores: list[ShuffleInput]  # for each chunk of the result


def run(runner: StageRunner, asking: Asking, reference: Reference) -> Filtered:
    index = reference.index
    plan = asking.layout.to_chunks(index.size)
    stage = runner.stage("filter", _filter, [(asking, reference.model, index, plan)] * index.size)
    return Filtered(
        _batches(runner, asking, reference, stage), runner.deliver("filter", stage, plan)
    )


def run_on_new_rows(
    runner: StageRunner, asking: Asking, reference: Reference, inputs: list[ShuffleInput]
) -> Filtered:
    size = asking.layout.chunk_rows
    shares = [(tile, share) for tile, rows in enumerate(inputs) for share in rows.split(size)]
    plan = asking.layout.to_chunks(len(shares))
    arguments = [(asking, reference.model, reference.index, plan, *share) for share in shares]
    stage = runner.stage("filter", _filter_new, arguments)
    return Filtered(
        _batches(runner, asking, reference, stage), runner.deliver("filter", stage, plan)
    )


def measure(runner: StageRunner, asking: Asking, reference: Reference) -> tuple[float, float]:
    """The mean and the standard deviation of all rows' exact scores."""
    index, model = reference.index, reference.model.measuring()
    stage = runner.stage("measure", _filter, [(asking, model, index, None)] * index.size)
    batches = _batches(runner, asking, replace(reference, model=model), stage)
    rest = runner.stage("measure-sum", _sum, [(model, batch) for batch in batches])
    return moments.moments(moments.added(r["sums"] for r in stage.results + rest.results))


def _batches(
    runner: StageRunner, asking: Asking, reference: Reference, stage: Stage
) -> list[Group]:
    bundles = bundled(stage, asking.layout.batch_bytes)
    return stage.listed("final") + rim.complete(runner, "halo", asking, reference, bundles)


def _screen(asking: Asking, model: Model, index: Index, tile: int) -> Screen:
    cells, tiles = index.cells(tile, asking.encoding.dtype), index.tiles()
    return Screen(cells, tile, tiles, model.clears, model.encoder(), model.method(), model.levels)


def _filter(
    task: Task, asking: Asking, model: Model, index: Index, plan: ShufflePlan | None
) -> Result:
    screen = _screen(asking, model, index, task.number)
    result = _search(task, asking, model, screen, _uncleared(asking, model, screen, plan), plan)
    return {**result, "rows_in": len(screen.cells.rows)}


def _uncleared(
    asking: Asking, model: Model, screen: Screen, plan: ShufflePlan | None
) -> Iterator[Queries]:
    cells, level = screen.cells, model.levels.exact
    points = cells.columns.T[: len(cells.rows)]
    # The tiles hold rows that the cover clears too, as neighbours for the others.
    (cleared, promoted), enough = model.sorted_by_cover(points), np.broadcast_to(-1.0, len(points))
    if level > -np.inf:
        cleared, enough = clear(cells, screen.encoder, screen.method, level, cleared | promoted)
    elif model.dom and plan and not model.options.paper:
        cleared = model.dom.grid().drops(points)
    remaining = np.flatnonzero(promoted | ~cleared)
    for some in _steps(asking, len(remaining)):
        at = remaining[some]
        yield Queries(cells.rows[at], cells.points(at), at, promoted[at], enough[at])


def _filter_new(
    task: Task,
    asking: Asking,
    model: Model,
    index: Index,
    plan: ShufflePlan,
    tile: int,
    incoming: ShuffleInput,
) -> Result:
    screen = _screen(asking, model, index, tile)

    def queries() -> Iterator[Queries]:
        for batch in task.read(incoming, asking.layout.buffer):
            # In cell order, the rows that are searched together lie close together.
            homes = locate(screen.cells, batch["points"]).astype(np.uint32)
            packets = len(screen.cells.rows) // PACKET + 1
            _, (rows, points, homes) = group(
                homes // PACKET, packets, [batch["rows"], batch["points"], homes]
            )
            cleared, promoted = model.sorted_by_cover(points)
            remaining = np.flatnonzero(~cleared)
            for some in _steps(asking, len(remaining)):
                at = remaining[some]
                yield Queries(rows[at], points[at], homes[at], promoted[at], np.full(len(at), -1.0))

    result = _search(task, asking, model, screen, queries(), plan)
    return {**result, "rows_in": result["searched"]}


def _steps(asking: Asking, count: int) -> Iterator[slice]:
    step = asking.layout.batch_rows(asking.k, asking.with_points)
    return (slice(start, start + step) for start in range(0, count, step))


def _search(
    task: Task,
    asking: Asking,
    model: Model,
    screen: Screen,
    queries: Iterable[Queries],
    plan: ShufflePlan | None,
) -> Result:
    """Without a `plan`, exact scores are only summed."""
    batches = BatchWriter(task, asking.layout.batch_bytes, screen.tile)
    writer, sums, searched = task.writer(plan) if plan else None, [], 0
    for asked in queries:
        rows, scores, found, final = screen.search(asked, asking.new)
        batches.add(found, final)
        searched += len(asked[0])
        if writer:
            writer.send(rows // asking.layout.chunk_rows, rows=rows, score=scores / model.divisor)
        else:
            sums.append(moments.sums(scores))
    return {**batches.close(), "searched": searched, "sums": moments.added(sums)}


def _sum(task: Task, model: Model, batch: Group) -> Result:
    found = load(batch).searched(model.encoder())
    return {"sums": moments.sums(model.method().weigh(found)), "rows_in": len(found.rows)}
