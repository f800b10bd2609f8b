"""Scan: store each block's numbers, find each column's gaps and extremes, and draw the sample.

Later stages read the stored numbers, and so does `outsift score`, which needs no input.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.stages.layout import Layout
from outsift.stages.read import Block, Stretch
from outsift.storage.run.group import Group, read_each
from outsift.workers.kernels.sort import gather
from outsift.workers.options import MethodOptions
from outsift.workers.prepare.encoder import Columns
from outsift.workers.prepare.sampling import sample_size, spaced
from outsift.workers.prepare.validation import check


@dataclass(frozen=True)
class Table:
    """The rows that are judged together: the whole input, or one large segment."""

    layout: Layout
    blocks: list[Block]  # all stored
    scans: list[Group]  # for each block
    sampled: int  # the size of the sample
    single: bool  # whether float32 holds every value
    vectors: Sequence[Sequence[int]]
    gaps: dict[int, int]  # by column
    incomplete: int  # rows with a gap
    empty: int  # rows with nothing but gaps

    @property
    def rows(self) -> int:
        return sum(block.size for block in self.blocks)

    def columns(self) -> Columns:
        low, high = np.stack(read_each(lambda scan: scan.array("extremes"), self.scans), axis=1)
        return Columns(low.min(axis=0), high.max(axis=0), self.single, self.vectors)

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The sampled rows' numbers, and their row numbers."""
        parts = read_each(lambda scan: scan.load("sample", "sample_rows"), self.scans)
        columns = np.concatenate([part["sample"] for part in parts], axis=1)
        return columns.T, np.concatenate([part["sample_rows"] for part in parts])


def run(
    runner: StageRunner,
    layout: Layout,
    blocks: list[Block],
    sampled: int,
    vectors: Sequence[Sequence[int]],
) -> Table:
    total = sum(block.size for block in blocks)
    sampled = min(sampled, total)
    stage = runner.stage("scan", _scan, [(block, sampled, total) for block in blocks])
    stored = [
        replace(block, origin=(output,)) if isinstance(block.origin, Stretch) else block
        for block, output in zip(blocks, stage.outputs(), strict=True)
    ]
    gaps = reduce(
        Counter.__iadd__, (Counter(dict(r["gaps"])) for r in stage.results), Counter[int]()
    )
    single = all(result["single"] for result in stage.results)
    counts = dict(sorted(gaps.items())), stage.total("incomplete"), stage.total("empty")
    return Table(layout, stored, stage.outputs(), sampled, single, vectors, *counts)


def resampled(runner: StageRunner, table: Table, options: MethodOptions) -> Table:
    """With the sample that it would have without its constant columns."""
    columns = table.columns()
    size = sample_size(
        table.rows, table.layout.columns, options, int(np.sum(columns.high > columns.low))
    )
    if size == table.sampled:
        return table
    return run(runner, table.layout, table.blocks, size, table.vectors)


def _scan(task: Task, block: Block, sampled: int, total: int) -> Result:
    bands = block.bands()
    checked = check(*(band.T for band in bands))
    places = spaced(sampled, total, block.start, block.start + block.size) - block.start
    return {
        **({"columns": bands[0]} if isinstance(block.origin, Stretch) else {}),
        "extremes": np.stack([checked.low, checked.high]),
        "sample": gather(bands, places),
        "sample_rows": block.rows(places),
        "gaps": [(j, count) for j, count in enumerate(checked.gaps.tolist()) if count],
        "incomplete": checked.incomplete,
        "empty": checked.empty,
        "single": np.result_type(*bands) == np.float32,
        "rows_in": block.size,
        "rows_out": block.size - checked.empty,
    }
