"""Keep: store what a finished run must be able to show, without its input or intermediates."""

import numpy as np

from outsift.engine.runner import Stage, StageRunner
from outsift.engine.task import Result, Task
from outsift.stages.calibrate import Model
from outsift.stages.plan import Plan
from outsift.stages.read import Input
from outsift.storage.readers import Part
from outsift.storage.run.group import Group
from outsift.storage.run.records import pack
from outsift.storage.run.store import result_chunk


def values(
    runner: StageRunner, table: Input, plan: Plan, written: Stage, result: Group
) -> list[list]:
    """Copy the flagged rows' original values. Returns each stored page's name and first row."""
    flagged = np.cumsum([0, *(chunk["rows_out"] for chunk in written.results)])
    arguments = {}
    for n, part in enumerate(table.parts):
        start, stop = table.starts[n : n + 2]
        # The first part is read in any case, to know the columns' types.
        if n == 0 or flagged[-(-stop // plan.chunk_rows)] > flagged[start // plan.chunk_rows]:
            arguments[n] = (plan, part, start, stop, result)
    return [
        page
        for done in runner.stage("values", _values, arguments).results
        for page in done["pages"]
    ]


def model(runner: StageRunner, plan: Plan, fitted: Model, result: Group) -> Result:
    """Store the frozen model. Returns what the summary says of it."""
    return runner.stage("model", _model, [(plan, fitted, result)]).results[0]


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
