"""Explain: add each block's faults to its verdicts, and find what caused the flags."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput
from outsift.engine.task import Result, Task
from outsift.stages.calibrate import Model
from outsift.stages.layout import Layout
from outsift.stages.reduce import Reduced
from outsift.storage.run.group import Group
from outsift.workers import verdicts
from outsift.workers.verdicts import Verdicts


def run(
    runner: StageRunner,
    layout: Layout,
    model: Model,
    reduced: list[Reduced],
    inputs: list[ShuffleInput],
    segment: int,
) -> list[Group]:
    """Batches of verdicts, as `save` stores them."""
    blocks = enumerate(zip(reduced, inputs, strict=True))
    busy = {
        n: (layout, model, b, some, segment)
        for n, (b, some) in blocks
        if b.faults or some.fragments
    }
    return runner.stage("explain", _explain, busy).listed("batches")


def save(task: Task, name: int, judged: Verdicts, evidence: dict[str, np.ndarray]) -> None:
    """Store verdicts, with the evidence on those that can be flagged in a group inside."""
    task.save(task.group / name / "evidence", evidence)
    kept = ("rows", "score", "candidate", "flagged")
    task.save(task.group / name, {key: getattr(judged, key) for key in kept})


def _explain(
    task: Task, layout: Layout, model: Model, reduced: Reduced, incoming: ShuffleInput, segment: int
) -> Result:
    block, encoder, ordinary = reduced.block, model.encoder(), model.group.array("ordinary")
    stored, count, explained = cache(reduced.suspects), 0, 0
    for count, batch in enumerate(_verdicts(task, layout, model, reduced, incoming), 1):
        judged = batch._replace(score=batch.score / model.divisor)
        suspects = verdicts.suspects(judged, model.options.ranked)
        places = block.places(suspects.rows)
        numbers = stored()(places) if len(places) else ordinary[:0]
        about = (encoder, ordinary, segment, model.options.point_cloud)
        save(task, count, judged, verdicts.evidence(suspects, numbers, *about))
        explained += len(places)
    return {"batches": list(range(1, count + 1)), "rows_out": explained}


def _verdicts(
    task: Task, layout: Layout, model: Model, reduced: Reduced, incoming: ShuffleInput
) -> Iterator[Verdicts]:
    for batch in task.read(incoming, layout.batch_bytes):
        yield Verdicts(**batch)
    if reduced.faults:
        method, (odd, kinds) = model.method(), reduced.notes.load("odd", "kinds").values()
        rows, step = reduced.block.rows(odd.astype(np.int64)), layout.batch_rows(method.k, False)
        for start in range(0, len(rows), step):
            yield verdicts.on_faults(
                method, rows[start : start + step], kinds[start : start + step]
            )
