"""Write: put scores and flags back into input order."""

from bisect import bisect_left, bisect_right

import numpy as np

from outsift.engine.runner import Stage, StageRunner
from outsift.engine.shuffle import ShuffleInput
from outsift.engine.task import Result, Task
from outsift.stages.calibrate import Model
from outsift.stages.flag import Flags
from outsift.stages.plan import Plan
from outsift.stages.scan import Scan
from outsift.storage.run.group import Group, chunk_url, write_chunk
from outsift.storage.run.store import CLEARED, RESULT, SCORED, SKIPPED


def run(
    runner: StageRunner,
    scan: Scan,
    plan: Plan,
    model: Model,
    filtered: list[ShuffleInput],
    flags: Flags,
    result: Group,
    new: bool,
) -> Stage:
    starts, scanned = [block.start for block in scan.input.blocks], scan.stage.outputs()
    sample, arguments = None if new else model.sample, []
    for chunk, start in enumerate(range(0, plan.rows, plan.chunk_rows)):
        blocks = range(
            bisect_right(starts, start) - 1, bisect_left(starts, start + plan.chunk_rows)
        )
        shared = (filtered[chunk], flags.verdicts[chunk], flags.cutoff, result)
        arguments.append((plan, [scanned[block] for block in blocks], sample, *shared))
    return runner.stage("write", _write, arguments)


def _write(
    task: Task,
    plan: Plan,
    blocks: list[Group],
    sample: Group | None,
    filtered: ShuffleInput,
    verdicts: ShuffleInput,
    cutoff: float | None,
    result: Group,
) -> Result:
    size, start = plan.chunk_rows, task.number * plan.chunk_rows
    # Rows that --paper dropped get no fragment, and keep these values.
    score, status = np.zeros(size), np.full(size, CLEARED, np.uint8)
    outlier = np.zeros(size, bool)
    for fragment in task.read(filtered):
        places = np.subtract(fragment["rows"], start, dtype=np.int64)
        score[places] = fragment["score"].astype(np.float64)
        if "status" in fragment:
            status[places] = fragment["status"]
    if sample:  # Sampled rows were searched in full, which beats any estimate.
        rows, exact = sample.load("rows", "score").values()
        here = (rows >= start) & (rows < start + size)
        score[rows[here] - start] = exact[here]
    ceiling = np.nextafter(np.inf if cutoff is None else cutoff, 0)
    over = np.flatnonzero(score > ceiling)
    score[over[status[over] == CLEARED]] = ceiling
    for fragment in task.read(verdicts):
        places = fragment["rows"] - start
        score[places], status[places], outlier[places] = (
            fragment["score"],
            SCORED,
            fragment["outlier"],
        )
    for block in blocks:
        places = block.array("skipped") - start
        places = places[(places >= 0) & (places < size)]
        score[places], status[places] = np.nan, SKIPPED
    arrays: list[np.ndarray] = [score, outlier, status]
    for name, array in zip(RESULT, arrays, strict=True):
        write_chunk(chunk_url(f"{result.url}/{name}", [task.number]), [array])
        task.bytes += array.nbytes
    status = status[: plan.rows - start]
    cleared, flagged = int(np.count_nonzero(status == CLEARED)), int(np.count_nonzero(outlier))
    return {"rows_in": len(status), "rows_out": flagged, "cleared": cleared}
