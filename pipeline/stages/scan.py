"""Scan: find the rows that cannot be scored and each column's extremes, and draw a sample."""

from dataclasses import dataclass

import numpy as np

from outsift.budget import sample_size
from outsift.engine.runner import Stage, StageRunner
from outsift.engine.task import Result, Task
from outsift.stages.read import Block, Input
from outsift.storage.errors import InputError
from outsift.workers.prepare.sampling import sample
from outsift.workers.prepare.validation import check

_PER_TILE = 256  # sampled rows; tile sizes then come within about 10% of the plan
_MOST_SAMPLED = 8_000_000  # values


@dataclass(frozen=True)
class Scan:
    stage: Stage
    input: Input
    missing: dict[str, int]  # by column

    @property
    def complete(self) -> int:
        return self.stage.total("rows_out")

    @property
    def single(self) -> bool:
        """Whether float32 holds every value."""
        return all(result["dtype"] == "float32" for result in self.stage.results)


def run(runner: StageRunner, table: Input) -> Scan:
    columns = len(table.columns)
    for_tiles = min(_PER_TILE * table.rows // table.chunk_rows, _MOST_SAMPLED // columns)
    size = max(scaling_sample(columns), for_tiles)
    stage = runner.stage("scan", _scan, [(block, size, table.rows) for block in table.blocks])
    missing: dict[str, int] = {}
    for result in stage.results:
        for column, count in result["missing"]:
            missing[table.columns[column]] = missing.get(table.columns[column], 0) + count
    return Scan(stage, table, missing)


def scaling_sample(columns: int) -> int:
    return 2 * sample_size(columns)


def require_mostly_complete(scan: Scan, chosen: bool) -> None:
    """Refuse to judge a table by a small part of it. Columns `chosen` by name get more leeway."""
    rows = scan.input.rows
    if scan.complete < rows * (0.1 if chosen else 0.5):
        worst = sorted(scan.missing, key=lambda name: -scan.missing[name])
        worst = [name for name in worst[:5] if scan.missing[name] * 2 >= scan.missing[worst[0]]]
        counts = ", ".join(f"{name!r} in {scan.missing[name]:,}" for name in worst)
        raise InputError(
            f"Only {scan.complete:,} of {rows:,} rows are complete. Missing or infinite: {counts}. "
            f"Leave such columns out with --exclude {','.join(worst)}"
        )


def _scan(task: Task, block: Block, size: int, total: int) -> Result:
    numbers = block.numbers()
    checked = check(numbers)
    places = sample(np.arange(block.start, block.start + block.rows), size, total)
    places = places[np.isfinite(numbers[places]).all(axis=1)]
    return {
        "skipped": checked.skipped + block.start,
        "low": checked.low,
        "high": checked.high,
        "sample": numbers[places],
        "sample_rows": places + block.start,
        "missing": [(j, count) for j, count in enumerate(checked.missing.tolist()) if count],
        "dtype": numbers.dtype.name,
        "largest": float(max(-checked.low.min(), checked.high.max(), 0)),
        "rows_in": block.rows,
        "rows_out": block.rows - len(checked.skipped),
    }
