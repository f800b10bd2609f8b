"""Score: fit the method on the gathered candidates, then let it judge them page by page."""

from dataclasses import replace

import numpy as np

from outsift.engine.runner import Stage, StageRunner
from outsift.engine.shuffle import joined
from outsift.engine.task import Result, Task
from outsift.stages.calibrate import Model
from outsift.stages.expand import Chain
from outsift.stages.plan import Plan
from outsift.storage.run.group import Group
from outsift.workers import methods
from outsift.workers.neighbours.table import Found
from outsift.workers.prepare.sampling import sample

_MOST_FITTED = 200_000


def fit(runner: StageRunner, plan: Plan, model: Model, chains: list[Chain], count: int) -> Model:
    if not methods.create(model.options).fitted:
        return model
    size = count if model.options.paper else min(_MOST_FITTED, 10_000_000 // plan.used)
    described = runner.stage("describe", _describe, [(plan, model, c, size, count) for c in chains])
    fitted = runner.stage("fit", _fit, [(plan, model, described.outputs(), count)])
    return replace(model, state=fitted.group / 0)


def judge(runner: StageRunner, plan: Plan, model: Model, chains: list[Chain]) -> Stage:
    return runner.stage("score", _judge, [(plan, model, chain) for chain in chains])


def _describe(task: Task, plan: Plan, model: Model, chain: Chain, size: int, count: int) -> Result:
    space, method = plan.space(), model.method()
    found, candidate = chain.split(space, method, model.level)
    candidates = found.take(candidate)
    chosen = candidates.take(sample(candidates.rows, size, count)).searched(space)
    described = method.describe(chosen, chain.around(space, candidates), model.level)
    counts = {"rows_in": len(candidates.rows), "rows_out": len(chosen.rows)}
    return {**described, "rows": chosen.rows, **counts}


def _fit(task: Task, plan: Plan, model: Model, pages: list[Group], count: int) -> Result:
    method = model.method()
    none = np.zeros(0, np.int64), np.zeros((0, plan.used)), np.zeros(0)
    nobody = Found.unsearched(*none, model.options.k).searched(plan.space())
    blank = {**method.describe(nobody, nobody, model.level), "rows": nobody.rows}
    described = joined([blank, *(page.load() for page in pages)])
    order = np.argsort(described["rows"])
    method.fit({name: array[order] for name, array in described.items()}, count, model.level)
    return {**{name: np.asarray(a) for name, a in method.state.items()}, "rows_in": len(order)}


def _judge(task: Task, plan: Plan, model: Model, chain: Chain) -> Result:
    space, method = plan.space(), model.method()
    found, candidate = chain.split(space, method, model.level)
    others, candidates = found.take(~candidate).searched(space), found.take(candidate)
    score, flagged = np.zeros(len(candidate)), np.zeros(len(candidate), bool)
    score[~candidate] = method.ordinary(method.near(others.distances), method.far(others.points))
    if candidate.any():
        around, searched = chain.around(space, candidates), candidates.searched(space, chain.new)
        score[candidate], flagged[candidate] = method.judge(searched, around, model.level)
    verdicts = {"rows": found.rows, "score": score, "candidate": candidate, "flagged": flagged}
    return {**verdicts, "rows_in": len(score), "rows_out": len(candidates.rows)}
