"""Plan: derive the columns' scaling and the tiles' borders from the sample."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from outsift.budget import row_bytes
from outsift.engine.runner import StageRunner
from outsift.engine.shuffle import ShufflePlan
from outsift.engine.task import Result, Task
from outsift.stages.read import Block
from outsift.stages.scan import Scan, scaling_sample
from outsift.storage.run.group import Group
from outsift.workers.neighbours import table
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.sampling import sample
from outsift.workers.prepare.tiles import Tiles, draw_tiles

_NARROW_ROWS = 2**32  # row numbers below this are stored in 32 bits


@dataclass(frozen=True)
class Plan:
    """What every later task knows of the table. Its arrays stay in the store."""

    group: Group
    rows: int
    chunk_rows: int
    used: int  # columns that vary
    tile_count: int
    dtype: str

    def space(self) -> Encoder:
        return Encoder(**(self.group / "space").load())

    def tiles(self) -> Tiles:
        return Tiles(**(self.group / "tiles").load())

    @property
    def chunks(self) -> int:
        """Of each result array."""
        return -(-self.rows // self.chunk_rows)

    @property
    def row_type(self) -> type:
        return np.uint32 if self.rows < _NARROW_ROWS else np.int64

    @property
    def buffer(self) -> int:
        """Bytes that a task holds of anything whose size depends on the data."""
        return max(self.chunk_rows * row_bytes(self.used) // 2, 2**18)

    @property
    def page_bytes(self) -> int:
        return self.buffer // 4

    def batch_rows(self, k: int) -> int:
        """How many rows are searched at once."""
        return max(self.page_bytes // table.row_bytes(k, self.used, 8), 16)

    def route(self, senders: int, receivers: int) -> ShufflePlan:
        return ShufflePlan.between(senders, receivers, self.buffer)

    def points(self, block: Block, scanned: Group) -> tuple[np.ndarray, np.ndarray]:
        """The row numbers and points of a block's complete rows."""
        rows: np.ndarray = np.arange(block.start, block.start + block.rows, dtype=self.row_type)
        numbers = block.numbers()
        if len(skipped := scanned.array("skipped") - block.start):
            rows, numbers = np.delete(rows, skipped), np.delete(numbers, skipped, axis=0)
        return rows, self.space().admit(numbers, np.dtype(self.dtype))


def run(runner: StageRunner, scan: Scan, scaled: bool) -> Plan:
    table = scan.input
    runner.depend_on(scaled)
    arguments = (scan.stage.outputs(), table.rows, scan.complete, table.chunk_rows, scaled)
    stage = runner.stage("plan", _plan, [arguments])
    result = stage.results[0]
    dtype = "float32" if scan.single and result["narrow"] else "float64"
    chunk_rows = min(table.chunk_rows, table.rows)
    return Plan(stage.group / 0, table.rows, chunk_rows, result["used"], result["tiles"], dtype)


def for_new_rows(plan: Plan, scan: Scan) -> Plan:
    """A finished run's scaling and tiles, for another table."""
    narrow = scan.single and all(result["largest"] < 1e37 for result in scan.stage.results)
    rows = scan.input.rows
    dtype = plan.dtype if narrow else "float64"
    return replace(plan, rows=rows, chunk_rows=min(scan.input.chunk_rows, rows), dtype=dtype)


def _plan(
    task: Task, blocks: list[Group], total: int, complete: int, chunk_rows: int, scaled: bool
) -> Result:
    parts = [block.load("sample", "sample_rows") for block in blocks]
    numbers, rows = (np.concatenate([part[name] for part in parts]) for name in parts[0])
    low = reduce(np.minimum, (block.array("low") for block in blocks))
    high = reduce(np.maximum, (block.array("high") for block in blocks))
    # The whole sample grows with the number of tiles, which must not change the scaling.
    fixed = sample(rows, scaling_sample(numbers.shape[1]), total)
    space = Encoder.fit(numbers[fixed], low, high, scaled)
    points = space.admit(numbers, np.dtype(np.float64))
    tiles = draw_tiles(points, space.weights, chunk_rows * len(points) / complete)
    task.save(task.group / "space", space._asdict())
    task.save(task.group / "tiles", tiles._asdict())
    return {
        "bounds": space.admit(np.stack([low, high]), np.dtype(np.float64)),
        "used": len(space.used),
        "tiles": tiles.size,
        "narrow": space.suits_float32(low, high),
        "rows_in": len(rows),
    }
