"""Learn: let the method study the sample, and set the level above which a row is a candidate."""

from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.stages.batches import load
from outsift.stages.index import Index
from outsift.storage.run.group import Group
from outsift.workers import methods
from outsift.workers.methods.base import Method
from outsift.workers.neighbours.table import join
from outsift.workers.options import MethodOptions
from outsift.workers.thresholds.top_n import level_for


@dataclass(frozen=True)
class Model:
    options: MethodOptions
    state: Group
    level: float
    sample: Group  # the sampled rows, with their exact scores as ordinary rows

    def method(self) -> Method:
        return methods.create(self.options, self.state.load())


def run(
    runner: StageRunner,
    index: Index,
    probes: list[Group],
    options: MethodOptions,
    wanted: int | None,
    attempt: int,
) -> Model:
    """Each further `attempt` sets a lower level, to leave at least `wanted` candidates."""
    stage = runner.stage("learn", _learn, [(index, probes, options, wanted, attempt)])
    group = stage.group / 0
    return Model(options, group / "state", float(stage.results[0]["level"]), group / "sample")


def _learn(
    task: Task,
    index: Index,
    probes: list[Group],
    options: MethodOptions,
    wanted: int | None,
    attempt: int,
) -> Result:
    found = join([load(page) for page in probes])
    found = found.take(np.argsort(found.rows))
    sample, method = found.searched(index.plan.space()), methods.create(options)
    method.learn(sample, index.rows)
    near, far = method.near(sample.distances), method.far(sample.points)
    evidence = method.evidence(near, far)
    level = method.level(
        sample, level_for(evidence, wanted, index.rows, attempt) if wanted else None
    )
    task.save(task.group / "state", method.state)
    scores = {"score": method.ordinary(near, far), "evidence": evidence}
    task.save(task.group / "sample", {"rows": found.rows, "points": found.points, **scores})
    return {"level": repr(float(level)), "rows_in": len(found.rows)}  # JSON has no -inf
