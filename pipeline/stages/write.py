"""Write: put scores back into input order, and store what a finished run must be able to show."""

from bisect import bisect_left, bisect_right

import numpy as np

from outsift.job import Job, Stage
from outsift.mail import Inbox
from outsift.stages.flag import Flags
from outsift.stages.learn import Model
from outsift.stages.plan import Plan
from outsift.stages.read import Input
from outsift.stages.scan import Scan
from outsift.storage.group import Group, chunk_url, write_chunk
from outsift.storage.inputs import Part
from outsift.storage.records import pack
from outsift.storage.store import CLEARED, RESULT, SCORED, SKIPPED, result_chunk
from outsift.task import Result, Task


def scores(
    job: Job,
    scan: Scan,
    plan: Plan,
    model: Model,
    filtered: list[Inbox],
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
    return job.stage("write", _write, arguments)


def values(job: Job, table: Input, plan: Plan, written: Stage, result: Group) -> list[list]:
    """Copy the flagged rows' original values. Returns each stored page's name and first row."""
    flagged = np.cumsum([0, *(chunk["rows_out"] for chunk in written.results)])
    arguments = {}
    for n, part in enumerate(table.parts):
        start, stop = table.starts[n : n + 2]
        # The first part is read in any case, to know the columns' types.
        if n == 0 or flagged[-(-stop // plan.chunk_rows)] > flagged[start // plan.chunk_rows]:
            arguments[n] = (plan, part, start, stop, result)
    return [
        page for done in job.stage("values", _values, arguments).results for page in done["pages"]
    ]


def model(job: Job, plan: Plan, fitted: Model, result: Group) -> Result:
    """Store the frozen model. Returns what the summary says of it."""
    return job.stage("model", _model, [(plan, fitted, result)]).results[0]


def _write(
    task: Task,
    plan: Plan,
    blocks: list[Group],
    sample: Group | None,
    filtered: Inbox,
    verdicts: Inbox,
    cutoff: float | None,
    result: Group,
) -> Result:
    size, start = plan.chunk_rows, task.number * plan.chunk_rows
    # Rows that --paper dropped get no letter, and keep these values.
    score, status = np.zeros(size), np.full(size, CLEARED, np.uint8)
    outlier = np.zeros(size, bool)
    for letter in task.read(filtered):
        places = np.subtract(letter["rows"], start, dtype=np.int64)
        score[places] = letter["score"].astype(np.float64)
        if "status" in letter:
            status[places] = letter["status"]
    if sample:  # Sampled rows were searched in full, which beats any estimate.
        rows, exact = sample.load("rows", "score").values()
        here = (rows >= start) & (rows < start + size)
        score[rows[here] - start] = exact[here]
    ceiling = np.nextafter(np.inf if cutoff is None else cutoff, 0)
    over = np.flatnonzero(score > ceiling)
    score[over[status[over] == CLEARED]] = ceiling
    for letter in task.read(verdicts):
        places = letter["rows"] - start
        score[places], status[places], outlier[places] = letter["score"], SCORED, letter["outlier"]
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


def _values(task: Task, plan: Plan, part: Part, start: int, stop: int, result: Group) -> Result:
    found = [np.zeros(0, np.int64)]
    for chunk in range(start // plan.chunk_rows, -(-stop // plan.chunk_rows)):
        outlier = result_chunk(result, "outlier", chunk)
        found.append(np.flatnonzero(outlier) + chunk * plan.chunk_rows)
    rows = np.concatenate(found)
    rows, done = rows[(rows >= start) & (rows < stop)], 0
    pages: list[list] = []
    for table in part.take(rows - start):
        name, held = f"{task.number}-{len(pages)}", rows[done : done + len(table)]
        task.save(result / "values" / name, {"rows": held, "arrow": pack(table)})
        pages.append([name, int(held[0]) if len(held) else start])
        done += len(table)
    return {"pages": pages, "rows_in": stop - start, "rows_out": len(rows)}


def _model(task: Task, plan: Plan, fitted: Model, result: Group) -> Result:
    method, space = fitted.method(), plan.space()
    outputs = {name: np.asarray(array) for name, array in method.outputs().items()}
    if "centres" in outputs:
        outputs["centres"] = space.unscaled(outputs["centres"])
    parts = {"space": space._asdict(), "sample": fitted.sample.load(), "method": outputs}
    for name, arrays in parts.items():
        task.save(result / name, arrays)
    for group in (result / "flagged", result / "values", result):
        group.commit()
    return {"method": method.facts(), "used": space.used.tolist()}
