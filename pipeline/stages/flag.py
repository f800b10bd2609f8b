"""Flag: decide which candidates are outliers, and keep the evidence against them."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from outsift.engine.runner import Stage, StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.batches import load
from outsift.stages.calibrate import Model
from outsift.stages.expand import Chain
from outsift.stages.plan import Plan
from outsift.storage.run.group import Group
from outsift.workers.thresholds.top_n import Threshold


@dataclass(frozen=True)
class Flags:
    verdicts: list[ShuffleInput]
    count: int
    cutoff: float | None  # the lowest score of a flagged row
    pages: list[int]  # of evidence


def highest(runner: StageRunner, scored: Stage, wanted: int) -> Threshold:
    """The threshold that admits exactly the `wanted` highest candidates."""
    threshold, pages = Threshold(wanted), scored.outputs()
    tasks = min(len(pages), 4 * runner.executor.resources.threads, 256)
    while threshold.wanted:
        calls = {n: partial(_histogram, pages[n::tasks], threshold) for n in range(tasks)}
        threshold = threshold.narrowed(np.sum(list(runner.compute("rank", calls).values()), axis=0))
    return threshold


def run(
    runner: StageRunner,
    plan: Plan,
    model: Model,
    chains: list[Chain],
    scored: Stage,
    threshold: Threshold | None,
    result: Group,
) -> Flags:
    """Without a `threshold`, the method's own verdicts stand."""
    route = plan.route(len(chains), plan.chunks)
    pages = zip(chains, scored.outputs(), strict=True)
    stage = runner.stage(
        "flag", _flag, [(plan, model, *p, threshold, route, result) for p in pages]
    )
    lowest = {n: done["lowest"] for n, done in enumerate(stage.results) if done["rows_out"]}
    verdicts, cutoff = runner.deliver("flag", stage, route), min(lowest.values(), default=None)
    return Flags(verdicts, stage.total("rows_out"), cutoff, list(lowest))


def _histogram(pages: list[Group], threshold: Threshold) -> np.ndarray:
    loaded = (page.load("rows", "score", "candidate").values() for page in pages)
    return reduce(np.add, (threshold.histogram(score[c], rows[c]) for rows, score, c in loaded))


def _flag(
    task: Task,
    plan: Plan,
    model: Model,
    chain: Chain,
    scored: Group,
    threshold: Threshold | None,
    route: ShufflePlan,
    result: Group,
) -> Result:
    rows, score, candidate, flagged = scored.load("rows", "score", "candidate", "flagged").values()
    if threshold:
        flagged = candidate & threshold.admits(score, rows)
    task.writer(route).send(rows // plan.chunk_rows, rows=rows, score=score, outlier=flagged)
    if not flagged.any():
        return {"rows_in": len(rows), "rows_out": 0}
    found = load(chain.pages[0]).take(flagged)
    evidence = {
        "rows": found.rows,
        "score": score[flagged],
        "grouped": model.method().grouped(found.searched(plan.space(), chain.new)),
        "points": found.points,
        "neighbours": found.neighbours,
        "nearby": found.summed_up().nearby[:, 0],
    }
    task.save(result / "flagged" / task.number, evidence)
    return {"rows_in": len(rows), "rows_out": len(found.rows), "lowest": score[flagged].min()}
