"""Whatever a reader decodes at a time, gathered into batches of the size that was asked for."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

# Consecutive rows of the scored columns: an (n, d) array in any order, or a list of an (n,)
# array for each column and an (n, length) array for each vector.
Numbers = np.ndarray | list[np.ndarray]

BATCH_BYTES = 1 << 23  # Of records, about.
DECODED_BYTES = 1 << 21  # Numbers decoded so many at a time are still in cache when copied.
_SLAB_VALUES = 1 << 16  # A matrix is transposed in slabs that stay in the processor's cache.


def length(numbers: Numbers) -> int:
    return len(numbers[0]) if isinstance(numbers, list) else len(numbers)


def matrices(decoded: Iterable[Numbers], size: int, expected: int) -> Iterator[np.ndarray]:
    """Fortran-order matrices of `size` rows, the last one shorter. Each value is copied once.

    No more than `expected` rows are likely to come. It only decides how much is allocated at first.
    """
    batch = _Matrix(size, expected)
    for numbers in decoded:
        start, rows = 0, length(numbers)
        while start < rows:
            stop = min(rows, start + size - batch.rows)
            batch.append(numbers, slice(start, stop))
            start = stop
            if batch.rows == size:
                expected -= size
                yield batch.finish()
                batch = _Matrix(size, expected)
    if batch.rows:
        yield batch.finish()


class _Matrix:
    """A batch that is being filled. It is float32 until a value arrives that needs float64."""

    def __init__(self, most: int, expected: int) -> None:
        self.rows = 0
        self._most, self._expected = most, expected
        self._values: np.ndarray = np.empty((0, 0), np.float32)

    def append(self, numbers: Numbers, rows: slice) -> None:
        blocks = (
            [block[rows] for block in numbers] if isinstance(numbers, list) else [numbers[rows]]
        )
        blocks = [block[:, None] if block.ndim == 1 else block for block in blocks]
        self._make_room(blocks)
        left = 0
        for block in blocks:
            right = left + block.shape[1]
            _copy(block, self._values[self.rows : self.rows + len(block), left:right])
            left = right
        self.rows += rows.stop - rows.start

    def finish(self) -> np.ndarray:
        values, self._values = self._values, np.empty((0, 0))
        # Closing up the columns where they lie spares a second array.
        (room, width), flat = values.shape, values.T.reshape(-1)
        for j in range(1, width if self.rows < room else 0):
            flat[j * self.rows : (j + 1) * self.rows] = flat[j * room : j * room + self.rows]
        return flat[: width * self.rows].reshape(width, self.rows).T

    def _make_room(self, blocks: list[np.ndarray]) -> None:
        old, needed = self._values, self.rows + len(blocks[0])
        single = old.dtype == np.float32 and all(map(fits_float32, blocks))
        dtype, room = np.dtype(np.float32 if single else np.float64), len(old)
        if needed > room:
            room = min(max(self._expected, needed, 2 * room), self._most)
        if (room, dtype) != (len(old), old.dtype):
            self._values = np.empty((room, sum(b.shape[1] for b in blocks)), dtype, order="F")
            if self.rows:
                self._values[: self.rows] = old[: self.rows]


def _copy(block: np.ndarray, target: np.ndarray) -> None:
    if block.shape[1] == 1 or block.strides[0] == block.itemsize:
        target[...] = block
        return
    step = max(_SLAB_VALUES // block.shape[1], 256)
    for start in range(0, len(block), step):
        target[start : start + step] = block[start : start + step]


def fits_float32(values: np.ndarray) -> bool:
    if np.can_cast(values.dtype, np.float32):
        return True
    # Most float64 data fails in its first rows, which saves converting the rest.
    for rows in (values[:64], values):
        with np.errstate(over="ignore"):
            narrow = rows.astype(np.float32)
        if ((narrow != rows) & (narrow == narrow)).any():
            return False
    return True


def tables(
    decoded: Iterable[pa.Table], size: int, most_bytes: float = BATCH_BYTES
) -> Iterator[pa.Table]:
    """Tables of `size` rows, or of fewer where that many would exceed about `most_bytes`."""
    held: list[pa.Table] = []
    rows, used = 0, 0.0
    for table in decoded:
        # This bound is much quicker to find than the exact size, and most small tables pass it.
        at_most = table.get_total_buffer_size()
        if 0 < len(table) < size - rows and used + at_most < most_bytes:
            held.append(table)
            rows, used = rows + len(table), used + at_most
            continue
        row_bytes = max(table.nbytes, 1) / max(len(table), 1)
        while len(table):
            count = int(min(size - rows, len(table), (most_bytes - used) / row_bytes + 1))
            held.append(table.slice(0, count))
            table, rows, used = table.slice(count), rows + count, used + count * row_bytes
            if rows == size or used >= most_bytes:
                full, held, rows, used = pa.concat_tables(held), [], 0, 0.0
                yield full
    if held:
        yield pa.concat_tables(held)
