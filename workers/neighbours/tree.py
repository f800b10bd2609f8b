"""The adaptive grid: a k-d tree that splits a tile's rows into small, boxed cells.

Copies of a row always share a cell. A cell that is too large but cannot be split is a *pile*. It
holds nothing but copies, in row order, so it acts as one point with a count and its first rows.
"""

from typing import Any, NamedTuple

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.simd import (
    WIDTH,
    at_most,
    count_lanes,
    extremes,
    first_lanes,
    lowest_lane,
)

# The columns of `Cells.nodes`. The right child follows the left; a cell has LEFT = 0.
START, STOP, LEFT, COLUMN = range(4)
LOOSE = 1  # in the COLUMN of a cell of more than WIDTH rows that is no pile
_BATCH = 1024  # swaps listed before any is made


class Cells(NamedTuple):
    columns: np.ndarray  # (d, n + padding) unscaled values in cell order
    rows: np.ndarray  # (n,) row numbers
    nodes: np.ndarray  # (nodes, 4) int32
    low: np.ndarray  # (nodes, d)
    high: np.ndarray
    earliest: np.ndarray  # (nodes,) the lowest row number

    def points(self, positions: np.ndarray) -> np.ndarray:
        """The values at these positions, with the columns as the last axis."""
        return np.ascontiguousarray(np.moveaxis(self.columns.take(positions, axis=1), 0, -1))

    def leaves(self) -> np.ndarray:
        """The nodes that are cells, in cell order."""
        leaves = np.flatnonzero(self.nodes[:, LEFT] == 0)
        return leaves[np.argsort(self.nodes[leaves, START], kind="stable")]

    def widened(self, dtype: np.dtype) -> "Cells":
        """The same cells in a type that also holds values of `dtype`."""
        dtype = np.result_type(dtype, self.columns)
        names = ("columns", "low", "high")
        return self._replace(**{n: getattr(self, n).astype(dtype, copy=False) for n in names})


class Presorted(NamedTuple):
    """Rows that come in the order of a complete tree's leaves need no moving for its splits."""

    leaves: np.ndarray  # (n,) uint16, rising
    column: np.ndarray  # (c,) uint32, for each inner node, numbered as in a heap from 1
    cell_size: int  # rows, at most; a tree that serves few queries is not worth finishing


UNSORTED = Presorted(np.zeros(0, np.uint16), np.zeros(0, np.uint32), WIDTH)


def build(
    pieces: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray, known: Presorted = UNSORTED
) -> Cells:
    """Sort the rows of these pieces, each (n, d) points with their row numbers, into cells."""
    rows = np.concatenate([rows for _, rows in pieces])
    columns = _columns([points for points, _ in pieces], len(rows))
    nodes = np.empty((2 * len(rows) + 1, 4), np.int32)
    nodes = nodes[: _split(columns, rows, weights, known, nodes)].copy()
    piles = (nodes[:, LEFT] == 0) & (nodes[:, STOP] - nodes[:, START] > known.cell_size)
    for start, stop in nodes[piles, :LEFT].tolist():
        rows[start:stop].sort()
    low, high = np.zeros((2, len(nodes), len(columns)), columns.dtype)
    cells = Cells(columns, rows, nodes, low, high, np.zeros(len(nodes), rows.dtype))
    if len(rows):
        _box(cells)
    return cells


def _columns(pieces: list[np.ndarray], count: int) -> np.ndarray:
    """The points column by column, padded so that a vector load from any row stays inside."""
    # An odd number of cache lines between columns keeps them from evicting each other.
    columns = np.empty((pieces[0].shape[1], (count + WIDTH + 31) // 32 * 32 + 16), pieces[0].dtype)
    np.concatenate([points.T for points in pieces], axis=1, out=columns[:, :count])
    columns[:, count:] = 0
    return columns


@kernel
def _split(
    columns: np.ndarray, rows: np.ndarray, weights: np.ndarray, known: Presorted, nodes: np.ndarray
) -> int:
    values, stride = columns.reshape(-1), columns.shape[1]
    sample = np.empty(WIDTH, columns.dtype)
    swaps = np.empty((2, _BATCH + WIDTH), np.uint32)
    stack = np.empty(len(rows) + 2, np.int32)
    nodes[0, START], nodes[0, STOP] = 0, len(rows)
    stack[0], pending, used = 0, 1, 1
    while pending:
        pending -= 1
        node = stack[pending]
        start, stop = np.int64(nodes[node, START]), np.int64(nodes[node, STOP])
        nodes[node, LEFT] = nodes[node, COLUMN] = 0
        if stop - start <= known.cell_size:
            nodes[node, COLUMN] = LOOSE * (stop - start > WIDTH)
            continue
        if len(known.leaves) and known.leaves[start] != known.leaves[stop - 1]:
            column, middle = _known_split(known.leaves, known.column, start, stop)
        else:
            column, pivot = _widest(values, stride, start, stop, weights, sample)
            if column < 0:
                column, pivot = _any_difference(columns, start, stop)
            if column < 0:
                continue
            middle = _partition(values, stride, rows, start, stop, column, pivot, swaps)
        nodes[node, LEFT], nodes[node, COLUMN] = used, column
        nodes[used, START], nodes[used, STOP] = start, middle
        nodes[used + 1, START], nodes[used + 1, STOP] = middle, stop
        stack[pending], stack[pending + 1] = used + 1, used
        pending += 2
        used += 2
    return used


@inline
def _known_split(leaves: np.ndarray, column: np.ndarray, start: int, stop: int) -> tuple[Any, int]:
    """The column of the lowest node that holds all these rows, and its second child's start."""
    first, last = len(column) + np.int64(leaves[start]), len(column) + np.int64(leaves[stop - 1])
    below = 0
    while first >> below + 1 != last >> below + 1:
        below += 1
    border = (last >> below << below) - len(column)
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if leaves[middle] < border else (start, middle)
    return np.int64(column[last >> below + 1]), start


@inline
def _widest(
    values: np.ndarray, stride: int, start: int, stop: int, weights: np.ndarray, sample: np.ndarray
) -> tuple[int, float]:
    """The widest column and its mean, judged from a few rows; -1 if those are all the same."""
    step = (stop - start) // WIDTH
    column, widest, least, most = -1, 0.0, sample[0], sample[0]
    for j in range(len(weights)):
        if step < 8:
            low, high = extremes(values, j * stride + (start + stop - WIDTH) // 2, WIDTH)
        else:  # Rows side by side could be alike, as in sorted input.
            for i in range(WIDTH):
                sample[i] = values[np.uint64(j * stride + start + i * step)]
            low, high = extremes(sample, 0, WIDTH)
        width = (np.float64(high) - low) * weights[j]
        if high > low and width >= widest:
            column, widest, least, most = j, width, low, high
    mean, step = 0.0, (stop - start) // 32
    for i in range(32):
        mean += values[np.uint64(max(column, 0) * stride + start + i * step)] / 32
    sample[0] = mean  # rounds it as the comparison will
    return column, sample[0] if least <= sample[0] < most else least


@inline
def _any_difference(columns: np.ndarray, start: int, stop: int) -> tuple[int, float]:
    """A split that peels other rows off a pile of copies; -1 if there are none."""
    for j in range(len(columns)):
        common = columns[j, (start + stop) // 2]
        pivot, found = common, False
        for i in range(start, stop):
            value = columns[j, np.uint64(i)]
            if value > common:
                return j, common
            if value < common and (value > pivot or not found):
                pivot, found = value, True
        if found:
            return j, pivot
    return -1, columns[0, 0]


@inline
def _partition(
    values: np.ndarray,
    stride: int,
    rows: np.ndarray,
    start: int,
    stop: int,
    column: int,
    pivot: float,
    swaps: np.ndarray,
) -> int:
    """Move the rows at or below `pivot` to the front, and return where the others begin."""
    base, middle = column * stride, start
    for at in range(start, stop, WIDTH):
        middle += count_lanes(at_most(values, base + at, pivot) & first_lanes(stop - at))
    left, right, too_high, too_low = start - WIDTH, middle - WIDTH, 0, 0
    listed = _BATCH
    while listed >= _BATCH:
        listed = 0
        while listed < _BATCH:
            while too_high == 0 and left + WIDTH < middle:
                left += WIDTH
                too_high = ~at_most(values, base + left, pivot) & first_lanes(middle - left)
            if too_high == 0:
                break
            while too_low == 0:
                right += WIDTH
                too_low = at_most(values, base + right, pivot) & first_lanes(stop - right)
            for _ in range(min(count_lanes(too_high), count_lanes(too_low))):
                swaps[0, np.uint64(listed)] = left + lowest_lane(too_high)
                swaps[1, np.uint64(listed)] = right + lowest_lane(too_low)
                too_high &= too_high - 1
                too_low &= too_low - 1
                listed += 1
        _swap(rows, 0, swaps, listed)
        for offset in range(0, len(values), stride):
            _swap(values, offset, swaps, listed)
    return middle


@inline
def _swap(values: np.ndarray, offset: int, swaps: np.ndarray, count: int) -> None:
    for i in range(count):
        a, b = np.uint64(offset) + swaps[0, i], np.uint64(offset) + swaps[1, i]
        values[a], values[b] = values[b], values[a]


@inline
def _span(values: np.ndarray, start: int, count: int) -> tuple[float, float]:
    low, high = extremes(values, start, min(count, WIDTH))
    for at in range(WIDTH, count, WIDTH):
        least, most = extremes(values, start + at, min(count - at, WIDTH))
        low, high = min(low, least), max(high, most)
    return low, high


@kernel
def _box(cells: Cells) -> None:
    columns, rows, nodes, low, high, earliest = cells
    values, stride = columns.reshape(-1), columns.shape[1]
    for node in range(len(nodes) - 1, -1, -1):  # children come after their parent
        start, left = nodes[node, START], nodes[node, LEFT]
        count = nodes[node, STOP] - start
        count = count if nodes[node, COLUMN] == LOOSE else min(count, WIDTH)
        for j in range(len(columns)):
            if left:
                low[node, j] = min(low[left, j], low[left + 1, j])
                high[node, j] = max(high[left, j], high[left + 1, j])
            else:
                low[node, j], high[node, j] = _span(values, j * stride + start, count)
        first = min(earliest[left], earliest[left + 1]) if left else rows[start]
        for i in range(start, start if left else start + count):
            first = min(first, rows[np.uint64(i)])
        earliest[node] = first
