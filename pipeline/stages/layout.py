"""How much a task holds at once, and how rows are numbered and chunked."""

from dataclasses import dataclass

import numpy as np

from outsift.budget import row_bytes
from outsift.engine.shuffle import ShufflePlan
from outsift.workers.neighbours import table

_NARROW_ROWS = 2**32  # row numbers below this are stored in 32 bits


@dataclass(frozen=True)
class Layout:
    rows: int  # of the whole input
    chunk_rows: int  # of a block, a tile, or a chunk of a result array
    columns: int

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows)

    @property
    def row_type(self) -> type:
        return np.uint32 if self.rows < _NARROW_ROWS else np.int64

    @property
    def buffer(self) -> int:
        """Bytes that a task holds of anything whose size depends on the data."""
        return max(self.chunk_rows * row_bytes(self.columns) // 2, 2**18)

    @property
    def batch_bytes(self) -> int:
        return self.buffer // 4

    def batch_rows(self, k: int, with_points: bool) -> int:
        """How many rows are searched at once."""
        return max(self.batch_bytes // table.row_bytes(k, self.columns, with_points), 16)

    def shuffle(self, senders: int, receivers: int) -> ShufflePlan:
        return ShufflePlan.between(senders, receivers, self.buffer)

    def to_chunks(self, senders: int) -> ShufflePlan:
        return self.shuffle(senders, self.chunks)
