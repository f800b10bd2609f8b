"""What every format provides, and the parts that tasks read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from outsift.storage.errors import InputError, reading
from outsift.storage.readers import vectors
from outsift.storage.readers.batches import Numbers, length, matrices, tables
from outsift.storage.readers.columns import Column
from outsift.storage.readers.convert import (
    no_rows,
    numbers_of,
    numpy_type,
    to_arrow,
    without_unused_categories,
)
from outsift.storage.readers.spooled import rewording
from outsift.storage.run.group import Group

Counts = list[tuple[str, int]]  # Paths in reading order, each with a number of its rows.

BAND = 32
ROOM = 1.05  # An estimated number of rows is seldom exceeded by more than this factor.


def search_rows(schema: pa.Schema) -> int:
    """How many rows to decode at a time when looking for a few of them."""
    return max((1 << 18) // len(schema), 4096)


def bands(names: Sequence[str]) -> list[tuple[str, ...]]:
    """Columns in groups that are decoded together. In Parquet each takes a few MB, however read."""
    count = -(-len(names) // BAND)
    ends = [len(names) * n // count for n in range(count + 1)]
    return [tuple(names[start:stop]) for start, stop in pairwise(ends)]


class Piece(ABC):
    """Consecutive rows of one file. `batch_rows` bounds memory; `Part` sets the exact size."""

    path: str
    rows: int
    counted = True  # Whether that is exact.
    columnar = False  # Whether some columns can be read without the others.

    @abstractmethod
    def numbers(self, names: Sequence[str], batch_rows: int) -> Iterator[Numbers]: ...

    @abstractmethod
    def records(self, schema: pa.Schema, batch_rows: int) -> Iterator[pa.Table]: ...

    @abstractmethod
    def take(self, schema: pa.Schema, wanted: "Wanted") -> Iterator[pa.Table]: ...

    def keys(self, schema: pa.Schema, names: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        """Some columns of the records. A format that can skip the others overrides this."""
        return (table.select(names) for table in self.records(schema, batch_rows))

    def numbers_of(self, records: pa.Table, names: Sequence[str]) -> np.ndarray:
        """The (n, d) numbers in records of any piece of the same source."""
        return numbers_of(records, names)

    def cached(self, cache: Group) -> "Piece":
        """This piece, keeping its numbers in `cache` if they are slow to decode."""
        return self


class Reader(Protocol):
    """The files of one format, opened.

    Some readers also have `point_cloud`, `cache_bytes`, `grids` or `systems`, which `Source`
    passes on, or the `lengths` of their vectors.
    """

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
        # A vector is one stored column, and stays whole.
        own = dict(vectors.stored(self.columns, set(self.schema.names)))
        spread = ([name for held in band for name in own[held]] for band in bands(list(own)))
        return [replace(self, columns=tuple(columns)) for columns in spread]

    def numbers(self, batch_rows: int, counts: Counts | None = None) -> Iterator[np.ndarray]:
        """The scored columns as (n, d) arrays in Fortran order, with NaN for a missing value.

        Every batch but the last has `batch_rows` rows. Each is float32 if that changes none of
        its values, else float64, so the batches of one part may differ in type.
        `counts` receives each piece's path and true number of rows, for `Source.files`.
        """

        def read(piece: Piece) -> Iterator[Numbers]:
            rows = 0
            for numbers in piece.numbers(self.columns, batch_rows):
                rows += length(numbers)
                yield numbers
            if counts is not None:
                counts.append((piece.path, rows))

        expected = sum(piece.rows * (1 if piece.counted else ROOM) for piece in self.pieces)
        return matrices(self._read(read), batch_rows, int(expected))

    def numbers_of(self, records: pa.Table) -> np.ndarray:
        """As (n, d) float64, what `numbers` gives for these rows from `take` or `records`."""
        return np.asfortranarray(self.pieces[0].numbers_of(records, self.columns), np.float64)

    @property
    def only_numbers(self) -> bool:
        """Whether the records hold nothing but the scored columns, as plain numbers."""
        plain = (pa.types.is_floating(f.type) or pa.types.is_integer(f.type) for f in self.schema)
        return tuple(self.schema.names) == self.columns and all(plain)

    def records_of(self, numbers: np.ndarray) -> pa.Table | None:
        """If it has `only_numbers`: the records of these (n, d) rows, unless they are in doubt.

        A gap may have been a null or a NaN, and a float rounds a vast integer.
        """
        if not (np.abs(numbers) < np.float64(2**53)).all():
            return None
        kinds = (numpy_type(field.type) for field in self.schema)
        columns = [to_arrow(v.astype(kind)) for v, kind in zip(numbers.T, kinds, strict=True)]
        return pa.Table.from_arrays(columns, schema=self.schema)

    def keys(self, names: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        """Just these original columns. Every batch but the last has `batch_rows` rows."""
        found = self._read(lambda piece: piece.keys(self.schema, names, batch_rows))
        return tables(found, batch_rows, math.inf)

    def records(self, batch_rows: int) -> Iterator[pa.Table]:
        """All original columns, in tables of at most `batch_rows` rows and about BATCH_BYTES."""
        return tables(self._read(lambda piece: piece.records(self.schema, batch_rows)), batch_rows)

    def take(self, positions: np.ndarray) -> Iterator[pa.Table]:
        """The records at sorted positions, counted from this part's start, in one table or more."""
        wanted = Wanted(positions)
        if not wanted:
            yield no_rows(self.schema)
        found = self._read(lambda piece: piece.take(self.schema, wanted) if wanted else ())
        for table in tables(map(without_unused_categories, found), 4 * search_rows(self.schema)):
            yield table.combine_chunks()
        if wanted:
            raise InputError(f"{self.paths[-1]} changed while it was being read.")

    def _read(self, read: Callable[[Piece], Iterable[Any]]) -> Iterator[Any]:
        with rewording(self.paths):
            for piece in self.pieces:
                with reading(piece.path):
                    yield from read(piece)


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
