"""Flag: decide which candidates are outliers, and keep the evidence against them."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.layout import Layout
from outsift.storage.run.group import Group
from outsift.workers.kernels.sort import taken
from outsift.workers.thresholds.top_n import TopN


@dataclass(frozen=True)
class Flags:
    verdicts: list[ShuffleInput]  # for each chunk of the result
    candidates: int
    count: int
    cutoff: float | None  # the lowest score of a flagged row
    batches: list[int]  # of evidence, in the result


def highest(runner: StageRunner, batches: list[Group], wanted: int) -> TopN:
    """The line that admits exactly the `wanted` highest candidates, or all if there are fewer."""
    top, tasks = (
        TopN(wanted if batches else 0),
        min(len(batches), 4 * runner.executor.resources.threads, 256),
    )
    while top.wanted:
        calls = {n: partial(_histogram, batches[n::tasks], top) for n in range(tasks)}
        top = top.narrowed(np.sum(list(runner.compute("rank", calls).values()), axis=0))
    return top


def lowest(runner: StageRunner, batches: list[Group], wanted: int) -> float:
    """The lowest score among the `wanted` highest candidates."""
    top = highest(runner, batches, wanted)
    calls = {n: partial(_lowest, batch, top) for n, batch in enumerate(batches)}
    return min(runner.compute("rank", calls).values(), default=np.inf)


def run(
    runner: StageRunner, layout: Layout, batches: list[Group], top: TopN | None, result: Group
) -> Flags:
    """Without a line at the `top`, the method's own verdicts stand."""
    plan = layout.to_chunks(len(batches))
    stage = runner.stage("flag", _flag, [(layout, batch, top, plan, result) for batch in batches])
    lowest = {n: done["lowest"] for n, done in enumerate(stage.results) if done["rows_out"]}
    verdicts, cutoff = runner.deliver("flag", stage, plan), min(lowest.values(), default=None)
    return Flags(verdicts, stage.total("rows_in"), stage.total("rows_out"), cutoff, list(lowest))


def _histogram(batches: list[Group], top: TopN) -> np.ndarray:
    loaded = (batch.load("rows", "score", "candidate").values() for batch in batches)
    return reduce(np.add, (top.histogram(score[c], rows[c]) for rows, score, c in loaded))


def _lowest(batch: Group, top: TopN) -> float:
    rows, score, candidate = batch.load("rows", "score", "candidate").values()
    return float(score[candidate & top.admits(score, rows)].min(initial=np.inf))


def _flag(
    task: Task, layout: Layout, batch: Group, top: TopN | None, plan: ShufflePlan, result: Group
) -> Result:
    rows, score, candidate, flagged = batch.load("rows", "score", "candidate", "flagged").values()
    if top:
        flagged = candidate & top.admits(score, rows)
    task.writer(plan).send(rows // layout.chunk_rows, rows=rows, score=score, outlier=flagged)
    counts = {"rows_in": int(candidate.sum()), "rows_out": int(flagged.sum())}
    if not flagged.any():
        return counts
    evidence = (batch / "evidence").load()
    if top:
        evidence = dict(zip(evidence, taken(evidence.values(), flagged[candidate]), strict=True))
    task.save(result / "flagged" / task.number, evidence)
    return {**counts, "lowest": score[flagged].min()}
