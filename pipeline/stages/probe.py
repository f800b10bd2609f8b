"""Probe: search the sample for the probes' neighbours, and draw the cover's grid from it."""

from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.stages.dom import Dom
from outsift.stages.fit import Fitted
from outsift.storage.run.group import Group
from outsift.workers.calibration import Sampled
from outsift.workers.filters import cover, planning
from outsift.workers.filters.cover import Frame
from outsift.workers.neighbours.table import Found, join
from outsift.workers.prepare.encoder import Encoded

# From this many sampled values on, the searches are worth sharing between two tasks.
_SHARED_VALUES = 2**16


@dataclass(frozen=True)
class Probed:
    fitted: Fitted
    rows: int  # of the table
    dropping: Dom | None  # whose dense cells' rows are no one's neighbours
    shares: tuple[Group, ...] = ()

    def sampled(self) -> Sampled:
        stored = self.fitted.sample.load("columns", "rows", "order", "points", "kinds")
        columns, rows, order, points, kinds = stored.values()
        encoder, encoded = self.fitted.encoding.encoder(), Encoded(points.T, kinds)
        drops = self.dropping.grid().drops if self.dropping else None
        return Sampled.of(encoder, columns.T, rows, order, self.rows, drops, encoded)

    def probes(self) -> Found:
        return join([Found(**(share / "probes").load()) for share in self.shares])

    def witnesses(self) -> np.ndarray:
        """(c, w, d) points."""
        return np.moveaxis(self.shares[0].array("witnesses"), 0, -1)

    def part(self, name: str) -> dict[str, np.ndarray]:
        return (self.shares[0] / name).load()


def run(runner: StageRunner, asked: Probed, columns: int, k: int, filter: str) -> Probed:
    count = 2 if asked.fitted.searched * columns >= _SHARED_VALUES else 1
    stage = runner.stage("probe", _probe, [(asked, k, filter, count)] * count)
    return Probed(asked.fitted, asked.rows, asked.dropping, tuple(stage.outputs()))


def _probe(task: Task, asked: Probed, k: int, filter: str, count: int) -> Result:
    sampled = asked.sampled()
    # The first task also draws the cover's grid, so it takes a third of the probes.
    places = sampled.probes()
    places = np.split(places, [len(places) // 3] * (count - 1))[task.number]
    task.save(task.group / "probes", sampled.search(places, k)._asdict())
    result: Result = {"rows_in": len(sampled.rows), "rows_out": len(places)}
    if task.number == count - 1:
        result["shrink"] = np.array(sampled.shrink())
    if task.number == 0 and not asked.dropping and planning.estimates(filter, sampled.total):
        frame = Frame.around(sampled.encoder, sampled.points)
        grid = cover.grid_for(frame, sampled.points, k)
        wanted = cover.witness_count(k, sampled.points.shape[1])
        task.save(task.group / "frame", frame._asdict())
        task.save(task.group / "grid", grid._asdict())
        witnesses = cover.choose_witnesses(frame, grid, sampled.points, wanted)
        result["witnesses"] = np.moveaxis(witnesses, -1, 0)
    return result
