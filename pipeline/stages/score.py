"""Score: fit the method on the candidates, then let it judge them batch by batch."""

from dataclasses import dataclass, replace

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShuffleInput, ShufflePlan, joined
from outsift.engine.task import Result, Task
from outsift.stages.batches import load
from outsift.stages.calibrate import Model
from outsift.stages.expand import Chain
from outsift.stages.scan import Table
from outsift.storage.run.group import Group
from outsift.workers import methods, verdicts
from outsift.workers.neighbours.table import Found


@dataclass(frozen=True)
class Scored:
    verdicts: list[ShuffleInput]  # for each block
    candidates: int


def fit(runner: StageRunner, model: Model, chains: list[Chain]) -> Model:
    if not methods.create(model.options).fitted:
        return model
    count = runner.stage("count", _count, [(model, chain) for chain in chains]).total("rows_out")
    described = runner.stage("describe", _describe, [(model, chain, count) for chain in chains])
    return replace(model, state=runner.single("learn", _learn, model, described.outputs())[0])


def run(runner: StageRunner, table: Table, model: Model, chains: list[Chain]) -> Scored:
    plan = table.layout.shuffle(len(chains), len(table.blocks))
    starts = np.array([block.first for block in table.blocks])
    stage = runner.stage("score", _score, [(model, chain, starts, plan) for chain in chains])
    return Scored(runner.deliver("score", stage, plan), stage.total("rows_out"))


def _count(task: Task, model: Model, chain: Chain) -> Result:
    return {"rows_out": len(chain.candidates(model).rows)}


def _describe(task: Task, model: Model, chain: Chain, count: int) -> Result:
    encoder, candidates = model.encoder(), chain.candidates(model)
    searched, around = candidates.searched(encoder), chain.around(encoder, candidates)
    described = verdicts.describe(model.method(), searched, around, count)
    return {**described, "rows_in": len(candidates.rows), "rows_out": len(described["rows"])}


def _learn(task: Task, model: Model, batches: list[Group]) -> Result:
    method, encoder = model.method(), model.encoder()
    none = np.zeros(0, np.int64), np.zeros((0, len(encoder.weights))), np.zeros(0)
    nobody = Found.unsearched(*none, method.k).searched(encoder)
    blank = verdicts.describe(method, nobody, nobody, 0)
    described = joined([blank, *(batch.load() for batch in batches)])
    order = np.argsort(described["rows"])
    method.fit({name: array[order] for name, array in described.items()})
    return {**{name: np.asarray(a) for name, a in method.state.items()}, "rows_in": len(order)}


def _score(task: Task, model: Model, chain: Chain, starts: np.ndarray, plan: ShufflePlan) -> Result:
    encoder, method, found = model.encoder(), model.method(), load(chain.batches[0])
    searched = found.searched(encoder, chain.new)
    raw, ordinary = verdicts.weigh(method, searched)
    candidate = raw > model.levels.threshold
    # A row below the exact level gets its estimate, whether or not a tile happened to clear it.
    exact = (raw > model.levels.exact) & ~candidate
    below = raw <= model.levels.exact
    exact[below] = model.sorted_by_cover(found.points[below])[1]
    rows = found.rows[candidate]
    around = chain.around(encoder, found.take(candidate & method.expands))
    judged = verdicts.joined(
        [
            verdicts.on_candidates(method, rows, searched[candidate], around),
            verdicts.on_others(found.rows[exact], ordinary[exact], method.k),
        ]
    )
    blocks = np.searchsorted(starts, judged.rows, "right") - 1
    task.writer(plan).send(blocks, **judged._asdict())
    return {"rows_in": len(raw), "rows_out": len(rows)}
