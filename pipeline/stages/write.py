"""Write: put estimates, exact scores and flags into the result arrays, in input order."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from outsift.engine.runner import Stage, StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.calibrate import Model
from outsift.stages.layout import Layout
from outsift.stages.reduce import Reduced
from outsift.storage.run.group import Group
from outsift.storage.run.results import CLEARED, RESULT, SCORED, SKIPPED, write_result_chunk
from outsift.workers.prepare.kinds import Kind


def run(
    runner: StageRunner,
    layout: Layout,
    model: Model | None,
    reduced: Sequence[Reduced],
    scores: list[list[ShuffleInput]],
    shown: np.ndarray,
    result: Group,
) -> Stage:
    """Each list of `scores` has an input for each chunk. The results of the `shown` rows are kept.

    A row that gets no score from there is estimated, if a block was `reduced`; else it is unscored.
    """
    starts, size, arguments = [some.block.start for some in reduced], layout.chunk_rows, []
    for chunk, start in enumerate(range(0, layout.rows, size)):
        blocks = reduced[
            max(bisect_right(starts, start) - 1, 0) : bisect_left(starts, start + size)
        ]
        inputs = [some[chunk] for some in scores if some[chunk].fragments]
        here = shown[slice(*np.searchsorted(shown, [start, start + size]))] - start
        arguments.append((layout, model, blocks, inputs, here, result))
    return runner.stage("write", _write, arguments)


def estimates(
    runner: StageRunner, layout: Layout, model: Model, reduced: Sequence[Reduced]
) -> list[ShuffleInput]:
    """For `run`, from a segment's blocks, whose rows are scattered over the result's chunks."""
    plan = layout.to_chunks(len(reduced))
    stage = runner.stage("estimate", _send_estimates, [(layout, model, b, plan) for b in reduced])
    return runner.deliver("estimate", stage, plan)


def _send_estimates(
    task: Task, layout: Layout, model: Model, reduced: Reduced, plan: ShufflePlan
) -> Result:
    block = reduced.block
    score, status = np.empty(block.size), np.full(block.size, CLEARED, np.uint8)
    _estimate(model, reduced, block.start, score, status)
    places = np.flatnonzero(status == CLEARED)
    rows: np.ndarray = block.rows(places).astype(layout.row_type)
    estimate = score[places] / model.divisor
    task.writer(plan).send(rows // layout.chunk_rows, rows=rows, estimate=estimate)
    return {"rows_in": block.size, "rows_out": len(rows)}


def _write(
    task: Task,
    layout: Layout,
    model: Model | None,
    blocks: list[Reduced],
    inputs: list[ShuffleInput],
    shown: np.ndarray,
    result: Group,
) -> Result:
    size, start = layout.chunk_rows, task.number * layout.chunk_rows
    score, outlier = np.empty(size), np.zeros(size, bool)
    status, count = (
        np.full(size, CLEARED if model else SKIPPED, np.uint8),
        min(size, layout.rows - start),
    )
    score[count if model else 0 :] = np.nan
    for reduced in blocks:
        assert model
        _estimate(model, reduced, start, score, status)
    for sent in (fragment for incoming in inputs for fragment in task.read(incoming)):
        places = np.subtract(sent["rows"], start, dtype=np.int64)
        estimated = "estimate" in sent
        score[places] = sent["estimate" if estimated else "score"]
        status[places] = CLEARED if estimated else SCORED
        if "outlier" in sent:
            outlier[places] = sent["outlier"]
    arrays: list[np.ndarray] = [score, outlier, status]
    named = dict(zip(RESULT, arrays, strict=True))
    task.bytes += write_result_chunk(result, task.number, named)
    return {
        **{name: array[shown] for name, array in named.items()},
        "cleared": int(np.count_nonzero(status[:count] == CLEARED)),
        "skipped": int(np.count_nonzero(status[:count] == SKIPPED)),
        "rows_in": count,
        "rows_out": int(np.count_nonzero(outlier)),
    }


def _estimate(
    model: Model, reduced: Reduced, start: int, score: np.ndarray, status: np.ndarray
) -> None:
    """Fill in the rows of one block that lie in the chunk from `start`."""
    offset, notes = reduced.block.start - start, reduced.notes.load()
    first, stop = max(-offset, 0), min(reduced.block.size, len(score) - offset)
    out = score[first + offset : stop + offset]
    if model.covered:
        model.estimates().fill(notes["cells"][first:stop], notes["marks"][first:stop], out)
    else:  # Only rows that --paper dropped keep this.
        out[:] = 0
    unscored = notes["odd"][notes["kinds"] == Kind.UNSCORED].astype(np.int64)
    unscored = unscored[(unscored >= first) & (unscored < stop)] + offset
    score[unscored], status[unscored] = np.nan, SKIPPED
