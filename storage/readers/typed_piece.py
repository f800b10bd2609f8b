"""What the formats that store typed columns share. Each only has to decode some of its columns."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from outsift.storage.readers import vectors
from outsift.storage.readers.base import Piece, Wanted
from outsift.storage.readers.batches import BATCH_BYTES, Numbers
from outsift.storage.readers.convert import conform
from outsift.storage.readers.decoding import Decoding


@dataclass
class TypedPiece(Piece):
    path: str
    rows: int
    decoding: Decoding

    @abstractmethod
    def read(self, names: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        """The columns of this file that hold these names, in its own types and in small tables."""

    def numbers(self, names: Sequence[str], batch_rows: int) -> Iterator[Numbers]:
        return (self.decoding.columns(table, names) for table in self.read(names, batch_rows))

    def numbers_of(self, records: pa.Table, names: Sequence[str]) -> np.ndarray:
        return self.decoding.matrix(records, names)

    def keys(self, schema: pa.Schema, names: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        return self.records(pa.schema(map(schema.field, names)), batch_rows)

    def records(self, schema: pa.Schema, batch_rows: int) -> Iterator[pa.Table]:
        rows = min(batch_rows, max(BATCH_BYTES // (8 * len(schema)), 1))
        return (conform(table, schema) for table in self.read(schema.names, rows))

    def take(self, schema: pa.Schema, wanted: Wanted) -> Iterator[pa.Table]:
        if not wanted.any_within(self.rows):
            wanted.advance(self.rows)
            return
        for table in self.records(schema, self.rows):
            yield wanted.pick(table)
            if not wanted:
                return


def held_in(schema: pa.Schema, names: Sequence[str]) -> list[str]:
    """The columns of a file that these names need."""
    known = set(schema.names)
    return [name for name, _ in vectors.stored(names, known) if name in known]
