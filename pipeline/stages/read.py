"""Read: cut the input into blocks of known size, each of which one task can load.

A part of the input that is of unknown length, or too long for one block, is read here and its
numbers are stored. Any other is its own block, and is read by the scan stage.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from outsift.engine.runner import StageRunner
from outsift.engine.task import Result, Task
from outsift.stages.layout import Layout
from outsift.storage.errors import InputError
from outsift.storage.readers import Part, Source
from outsift.storage.run.group import Group
from outsift.workers.kernels.sort import side_by_side


@dataclass(frozen=True)
class Stretch:
    """A part of the input, under a name that stands for its content in a stage's key."""

    name: str
    part: Part = field(compare=False)


@dataclass(frozen=True)
class Block:
    origin: Stretch | tuple[Group, ...]  # a stored copy has a group for each band of columns
    start: int  # how many of the table's rows come before it
    size: int
    # If the table is only some of the input's rows, their numbers are stored: this is the first.
    scattered_from: int | None = None

    @property
    def scattered(self) -> bool:
        return self.scattered_from is not None

    @property
    def first(self) -> int:
        """The input's number of its first row."""
        return self.start if self.scattered_from is None else self.scattered_from

    def numbers(self) -> np.ndarray:
        """(size, d), in Fortran order."""
        return side_by_side(self.bands())

    def bands(self) -> list[np.ndarray]:
        """The same as they are stored: (columns, size) for each band. That spares a copy."""
        if isinstance(self.origin, tuple):
            return [band.array("columns")[:, : self.size] for band in self.origin]
        batches = list(self.origin.part.numbers(self.size))
        if list(map(len, batches)) != [self.size]:
            raise InputError(f"{self.origin.part.paths[0]} changed while it was being read.")
        return [batches[0].T]

    def rows(self, places: np.ndarray) -> np.ndarray:
        """The input's numbers of the rows at these places."""
        return self._members()[places] if self.scattered else places + self.start

    def places(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._members(), rows) if self.scattered else rows - self.start

    def _members(self) -> np.ndarray:
        assert isinstance(self.origin, tuple)
        return self.origin[0].array("rows").astype(np.int64)


@dataclass(frozen=True)
class Input:
    stretches: list[Stretch]
    starts: list[int]  # of each stretch, then the number of rows
    blocks: list[Block]
    layout: Layout
    file_rows: list[int]


def run(
    runner: StageRunner, source: Source, reading: str, chunk_rows: int, cache: Group | None
) -> Input:
    """`reading` names the input and the options that it is read with."""
    parts = source.parts(chunk_rows, cache)
    stretches = [Stretch(f"{reading}/{chunk_rows}/{n}", part) for n, part in enumerate(parts)]
    copies: list[tuple[Stretch, int]] = []
    tasks: list[range] = []  # that copy each part
    for stretch, part in zip(stretches, parts, strict=True):
        direct = source.counted and part.estimated_rows <= 1.5 * chunk_rows
        bands = [] if direct else part.split_columns()
        tasks.append(range(len(copies), len(copies) + len(bands)))
        copies += [(Stretch(f"{stretch.name}/{n}", b), chunk_rows) for n, b in enumerate(bands)]
    stage = runner.stage("read", _copy, copies)
    blocks: list[Block] = []
    lengths, start, in_files = [], 0, Counter[str]()
    for stretch, numbers in zip(stretches, tasks, strict=True):
        known = [piece.rows for piece in stretch.part.pieces]
        read = stage.results[numbers[0]] if numbers else {"sizes": [sum(known)], "pieces": known}
        for piece, rows in zip(stretch.part.pieces, read["pieces"], strict=True):
            in_files[piece.path] += rows
        for number, size in enumerate(read["sizes"]):
            origin = tuple(stage.group / n / number for n in numbers) or stretch
            blocks += [Block(origin, start, size)] if size else []
            start += size
        lengths.append(sum(read["sizes"]))
    layout = Layout(start, max(min(chunk_rows, start), 1), len(source.columns))
    times = Counter(source.paths)  # A file can be given twice.
    file_rows = [in_files[path] // times[path] for path in source.paths]
    return Input(stretches, [0, *accumulate(lengths)], blocks, layout, file_rows)


def _copy(task: Task, stretch: Stretch, chunk_rows: int) -> Result:
    sizes: list[int] = []
    counts: list[tuple[str, int]] = []
    for numbers in stretch.part.numbers(chunk_rows, counts):
        task.save(task.group / len(sizes), {"columns": numbers.T})
        sizes.append(len(numbers))
    pieces = [rows for _, rows in counts]
    return {"sizes": sizes, "pieces": pieces, "rows_in": sum(sizes), "rows_out": sum(sizes)}
