"""What every format provides, and the parts that tasks read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from outsift.storage.errors import InputError
from outsift.storage.readers.columns import Column
from outsift.storage.readers.convert import narrowest, no_rows, to_arrow
from outsift.storage.readers.files import reading

_BAND = 32


def search_rows(schema: pa.Schema) -> int:
    """How many rows to decode at a time when looking for a few of them."""
    return max((1 << 18) // len(schema), 4096)


def bands(names: Sequence[str]) -> list[tuple[str, ...]]:
    """Columns in groups that are decoded together. In Parquet each takes a few MB, however read."""
    count = -(-len(names) // _BAND)
    ends = [len(names) * n // count for n in range(count + 1)]
    return [tuple(names[start:stop]) for start, stop in pairwise(ends)]


class Piece(ABC):
    """Consecutive rows of one file. `batch_rows` bounds memory; `Part` sets the exact size."""

    path: str
    rows: int  # An estimate for CSV.
    columnar = False  # Whether some columns can be read without the others.

    @abstractmethod
    def numbers(self, names: Sequence[str], batch_rows: int) -> Iterator[np.ndarray]: ...

    @abstractmethod
    def records(self, schema: pa.Schema, batch_rows: int) -> Iterator[pa.Table]: ...

    @abstractmethod
    def take(self, schema: pa.Schema, wanted: "Wanted") -> Iterator[pa.Table]: ...


class Reader(Protocol):
    """The files of one format, opened."""

    schema: pa.Schema
    columns: list[Column]
    notes: list[str]
    rows: int
    counted: bool

    def pieces(self, rows: int) -> Iterator[Piece]:
        """The whole input in order, in pieces of about `rows` rows or fewer where it can be cut."""


class Wanted:
    """Sorted row positions, used up as a reader moves through its rows."""

    def __init__(self, positions: np.ndarray) -> None:
        self.positions = np.asarray(positions, np.int64)
        self.passed = 0

    def __bool__(self) -> bool:
        return len(self.positions) > 0

    def any_within(self, rows: int) -> bool:
        return bool(self) and self.positions[0] < self.passed + rows

    def advance(self, rows: int) -> np.ndarray:
        """Move past the next rows, and return the positions wanted among them."""
        count = np.searchsorted(self.positions, self.passed + rows)
        found, self.positions = self.positions[:count] - self.passed, self.positions[count:]
        self.passed += rows
        return found

    def pick(self, table: pa.Table) -> pa.Table:
        return table.take(to_arrow(self.advance(len(table))))


@dataclass(frozen=True)
class Part:
    """A stretch of the input that one task reads, wherever it runs."""

    pieces: tuple[Piece, ...]
    columns: tuple[str, ...]
    schema: pa.Schema

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(piece.path for piece in self.pieces))

    @property
    def estimated_rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    def split_columns(self) -> list["Part"]:
        """Parts with the same rows and a band of the columns each, where the format allows."""
        if not self.pieces[0].columnar:
            return [self]
        return [replace(self, columns=band) for band in bands(self.columns)]

    def numbers(self, batch_rows: int) -> Iterator[np.ndarray]:
        """The scored columns as (n, d) arrays, with NaN for a missing value.

        Every batch but the last has `batch_rows` rows. Each is float32 if that changes none of
        its values, else float64, so the batches of one part may differ in type.
        """
        batches = self._read(lambda piece: piece.numbers(self.columns, batch_rows))
        return map(narrowest, _rebatch(batches, batch_rows, np.concatenate))

    def records(self, batch_rows: int) -> Iterator[pa.Table]:
        """All original columns. Every batch but the last has `batch_rows` rows."""
        batches = self._read(lambda piece: piece.records(self.schema, batch_rows))
        return _rebatch(batches, batch_rows, pa.concat_tables)

    def take(self, positions: np.ndarray) -> Iterator[pa.Table]:
        """The records at sorted positions, counted from this part's start, in one table or more."""
        wanted = Wanted(positions)
        if not wanted:
            yield no_rows(self.schema)
        found = self._read(lambda piece: piece.take(self.schema, wanted) if wanted else ())
        for table in _rebatch(found, 4 * search_rows(self.schema), pa.concat_tables):
            yield table.combine_chunks()
        if wanted:
            raise InputError(f"{self.paths[-1]} changed while it was being read.")

    def _read(self, read: Callable[[Piece], Iterable[Any]]) -> Iterator[Any]:
        for piece in self.pieces:
            with reading(piece.path):
                yield from read(piece)


def _rebatch(batches: Iterable[Any], size: int, join: Callable[[list], Any]) -> Iterator[Any]:
    held: list[Any] = []
    room = size
    for batch in batches:
        while len(batch):
            held.append(batch[:room])
            batch = batch[room:]
            room -= len(held[-1])
            if room == 0:
                full, held, room = held[0] if len(held) == 1 else join(held), [], size
                yield full
    if held:
        yield held[0] if len(held) == 1 else join(held)


def group_by_rows(sizes: Sequence[int], rows: int) -> Iterator[slice]:
    """Runs of consecutive items with about `rows` rows in each; a larger item stands alone."""
    start = total = 0
    for index, size in enumerate(sizes):
        if total and total + size / 2 > rows:
            yield slice(start, index)
            start, total = index, 0
        total += size
    if start < len(sizes):
        yield slice(start, len(sizes))
