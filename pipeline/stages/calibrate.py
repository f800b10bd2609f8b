"""Calibrate: let the method study the probes, then set the levels, cover and tiles."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.stages.dom import Dom
from outsift.stages.fit import Encoding
from outsift.stages.probe import Probed
from outsift.storage.run.group import Group
from outsift.workers import calibration, methods
from outsift.workers.calibration import Sampled
from outsift.workers.filters import planning
from outsift.workers.filters.cover import Cover, Frame
from outsift.workers.filters.estimates import Estimates
from outsift.workers.filters.grid import Grid
from outsift.workers.filters.locating import KEPT
from outsift.workers.filters.planning import Demand, Levels
from outsift.workers.methods.base import Method, Sample
from outsift.workers.options import MethodOptions
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.tiles import draw_tiles

# A cover has megabytes, so a process's tasks share the latest for as long as its model is in use.
_latest: WeakKeyDictionary[Group, Cover] = WeakKeyDictionary()


@dataclass(frozen=True)
class Model:
    options: MethodOptions
    encoding: Encoding
    group: Group  # holds "ordinary" and "probes", and the groups "cover", "estimates" and "tiles"
    state: Group
    levels: Levels
    covered: bool  # whether there is a cover, if only for estimates
    clears: bool  # whether the rows that it clears stay out of the tiles
    dom: Dom | None = None
    divisor: float = 1.0  # of every score, if the table is a segment

    def encoder(self) -> Encoder:
        return self.encoding.encoder()

    def method(self) -> Method:
        return methods.create(self.options, self.state.load())

    def cover(self) -> Cover:
        if (cover := _latest.get(self.group)) is None:
            cover = Cover(**(self.group / "cover").load())
            _latest.clear()
            _latest[self.group] = cover
        return cover

    def grid_columns(self) -> np.ndarray:
        """The column by which each node of the cover's grid is split."""
        return (self.group / "cover").array("column")

    def estimates(self) -> Estimates:
        return Estimates(**(self.group / "estimates").load())

    def sorted_by_cover(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these (n, d) points the cover clears, and which it promotes."""
        cleared, promoted = np.zeros((2, len(points)), bool)
        if self.levels.exact > -np.inf and len((cover := self.cover()).witnesses):
            cells, marks = cover.locate(points, self.method())
            cleared, promoted = marks < KEPT, cover.promotes(cells, marks)
        return cleared, promoted

    def measuring(self) -> "Model":
        """The model under which every row gets its exact score, and none is a candidate."""
        return replace(self, levels=Levels(np.inf, -np.inf))


def run(
    runner: StageRunner,
    probed: Probed,
    options: MethodOptions,
    demand: Demand,
    chunk_rows: int,
    moments: tuple[float, float] | None,
) -> tuple[Model, int]:
    """The model, and the number of tiles. `moments` are for a method that needs them."""
    asked = (probed, options, demand, chunk_rows, moments)
    group, result = runner.single("calibrate", _calibrate, *asked)
    levels = Levels(*map(float, result["levels"]))
    cover = (result["covered"], result["clears"])
    model = Model(options, probed.fitted.encoding, group, group / "state", levels, *cover)
    return replace(model, divisor=result["divisor"]), result["tiles"]


def _calibrate(
    task: Task,
    probed: Probed,
    options: MethodOptions,
    demand: Demand,
    chunk_rows: int,
    moments: tuple[float, float] | None,
) -> Result:
    sampled, probes = probed.sampled(), probed.probes()
    shrink = float(probed.shares[-1].array("shrink"))
    method, sample = calibration.learn(sampled, probes, shrink, options)
    if moments:
        method.learn_moments(*moments)
    levels = planning.levels(method, sample, demand)
    task.save(task.group / "state", method.state)
    covered = not probed.dropping and planning.estimates(str(options.filter), sampled.total)
    cover, pays = None, False
    if covered:
        cover, pays = _cover(task, probed, method, sample, probes.points, levels)
    # Until it has its moments, a method needs every row in the tiles.
    clears = pays and not method.needs_moments
    return {
        "ordinary": calibration.ordinary_numbers(sampled, method, sample, demand.wanted),
        "probes": probes.points,
        "levels": list(map(repr, map(float, levels))),  # JSON has no infinity.
        "divisor": planning.divisor(method),
        "covered": covered,
        "clears": clears,
        "tiles": _tiles(task, sampled, cover if clears else None, method, chunk_rows),
        "rows_in": len(probes.rows),
    }


def _cover(
    task: Task, probed: Probed, method: Method, sample: Sample, probes: np.ndarray, levels: Levels
) -> tuple[Cover, bool]:
    frame, grid = Frame(**probed.part("frame")), Grid(**probed.part("grid"))
    cover, estimates, pays = planning.cover_for(
        frame, grid, probed.witnesses(), method, sample, probes, levels
    )
    task.save(task.group / "cover", cover._asdict())
    task.save(task.group / "estimates", estimates._asdict())
    return cover, pays


def _tiles(
    task: Task, sampled: Sampled, cover: Cover | None, method: Method, chunk_rows: int
) -> int:
    """Draw tiles for the rows that will be kept, from the sampled rows that are like them."""
    points, rows = sampled.points, sampled.total
    if cover:
        some = sampled.for_tiles(chunk_rows)
        kept = cover.locate(some, method)[1] >= KEPT
        rows = round(kept.mean() * rows) + len(points)
        # The sample itself is kept too, and counts for as much as it is of all that is.
        points = np.concatenate([some[kept], some[:: max(sampled.total // len(points), 1)]])
        # What is left would often fit one tile, and leave all but one core idle.
        chunk_rows = min(chunk_rows, max(rows // 4, chunk_rows // 16))
    else:
        points = sampled.for_tiles(chunk_rows)
    tiles = draw_tiles(points, sampled.encoder.weights, chunk_rows * len(points) / rows)
    task.save(task.group / "tiles", tiles._asdict())
    return tiles.size
