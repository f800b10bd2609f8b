"""Read: cut the input into blocks of known size, each of which one task can load.

A part of the input that is slow to parse, of unknown length or too long is read once and its
numbers are stored. Any other is its own block, since reading it again costs less than a copy.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.storage.errors import InputError
from outsift.storage.readers import Part, Source
from outsift.storage.run.group import Group


@dataclass(frozen=True)
class Block:
    origin: Part | list[Group]  # a stored copy has a group for each band of columns
    start: int  # the number of its first row
    rows: int

    def numbers(self) -> np.ndarray:
        if isinstance(self.origin, list):
            bands = [band.array("numbers") for band in self.origin]
            return bands[0] if len(bands) == 1 else np.hstack(bands)
        batches = list(self.origin.numbers(self.rows))
        if list(map(len, batches)) != [self.rows]:
            raise InputError(f"{self.origin.paths[0]} changed while it was being read.")
        return batches[0]


@dataclass(frozen=True)
class Input:
    parts: list[Part]
    starts: list[int]  # of each part, then the number of rows
    blocks: list[Block]
    columns: list[str]
    chunk_rows: int

    @property
    def rows(self) -> int:
        return self.starts[-1]


def run(runner: StageRunner, source: Source, chunk_rows: int) -> Input:
    parts = source.parts(chunk_rows)
    copies: list[tuple[Part, int]] = []
    tasks: list[range] = []  # that copy each part
    for part in parts:
        direct = source.counted and part.estimated_rows <= 1.5 * chunk_rows
        bands = [] if direct else part.split_columns()
        tasks.append(range(len(copies), len(copies) + len(bands)))
        copies += [(band, chunk_rows) for band in bands]
    stage = runner.stage("read", _copy, copies)
    blocks: list[Block] = []
    lengths, start = [], 0
    for part, numbers in zip(parts, tasks, strict=True):
        sizes = stage.results[numbers[0]]["sizes"] if numbers else [part.estimated_rows]
        for piece, rows in enumerate(sizes):
            origin = [stage.group / n / piece for n in numbers] or part
            blocks += [Block(origin, start, rows)] if rows else []
            start += rows
        lengths.append(sum(sizes))
    return Input(parts, [0, *accumulate(lengths)], blocks, source.columns, chunk_rows)


def _copy(task: Task, part: Part, chunk_rows: int) -> Result:
    sizes: list[int] = []
    for numbers in part.numbers(chunk_rows):
        task.save(task.group / len(sizes), {"numbers": numbers})
        sizes.append(len(numbers))
    return {"sizes": sizes, "rows_in": sum(sizes), "rows_out": sum(sizes)}
