"""Fit: make the encoder from the sample."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.stages.scan import Table
from outsift.storage.run.group import Group
from outsift.workers.calibration import fit_encoder
from outsift.workers.kernels.sort import side_by_side
from outsift.workers.prepare.encoder import Encoded, Encoder
from outsift.workers.prepare.kinds import SEARCHED
from outsift.workers.prepare.sampling import by_value

_SLICE_VALUES = 2**19  # that are encoded at once, to stay in the cache


@dataclass(frozen=True)
class Encoding:
    """A stored encoder, and the type of the points that it makes of one table."""

    group: Group
    dtype: str

    def encoder(self) -> Encoder:
        return Encoder(self.group.load())

    def slices(self, bands: list[np.ndarray]) -> Iterator[tuple[int, Encoded]]:
        """The rows of (columns, n) bands, encoded a slice at a time, each with its first place."""
        encoder, step = self.encoder(), max(_SLICE_VALUES // sum(map(len, bands)), 1024)
        for start in range(0, bands[0].shape[1], step):
            numbers = side_by_side(bands, slice(start, start + step))
            yield start, encoder.encode(numbers, np.dtype(self.dtype))


@dataclass(frozen=True)
class Fitted:
    encoding: Encoding
    sample: Group  # the sampled "rows", their numbers ("columns"), "points", "kinds" and "order"
    searched: int  # sampled rows that have a point


def run(runner: StageRunner, table: Table, scale: str, given: Group | None = None) -> Fitted:
    """With a `given` encoder, only the sample is gathered."""
    group, result = runner.single("fit", _fit, table, scale, given)
    return Fitted(Encoding(group / "encoder", result["dtype"]), group, result["rows_out"])


def for_new_rows(runner: StageRunner, table: Table, old: Encoding) -> Fitted:
    """A finished run's encoder, with points of a type that also holds the new rows."""
    group, result = runner.single("fit", _gather, table, old)
    return Fitted(Encoding(old.group, result["dtype"]), group, 0)


def _fit(task: Task, table: Table, scale: str, given: Group | None) -> Result:
    numbers, rows = table.sample()
    order = by_value(numbers)
    encoder = (
        Encoder(given.load()) if given else fit_encoder(numbers, order, table.columns(), scale)
    )
    task.save(task.group / "encoder", encoder.state)
    dtype = encoder.point_type()
    points, kinds = encoder.encode(numbers, dtype)
    sample = {"columns": numbers.T, "rows": rows, "points": points.T, "kinds": kinds}
    counts = {"rows_in": len(rows), "rows_out": int(np.count_nonzero(kinds == SEARCHED))}
    return {**sample, "order": order, "dtype": dtype.name, **counts}


def _gather(task: Task, table: Table, old: Encoding) -> Result:
    numbers, rows = table.sample()
    dtype = old.encoder().point_type(table.columns())
    return {"columns": numbers.T, "rows": rows, "dtype": dtype.name, "rows_in": len(rows)}
