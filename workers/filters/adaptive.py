"""The filter inside a tile, for the rows that the cover could not clear.

A row is cleared if it lies in the method's shelter for its cell, and k others are provably within
the clearing radius: because its cell is full and small enough, or because they turn up beside it
in cell order. Rows of other tiles could only bring its neighbours closer.
"""

import numpy as np

from outsift.workers.filters.shelters import shelter_in_parts
from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.simd import (
    TINY,
    WIDTH,
    at_most,
    count_lanes,
    first_lanes,
    margin,
    measure,
)
from outsift.workers.methods.base import Method, Shelter
from outsift.workers.neighbours.search import WIDE
from outsift.workers.neighbours.tree import START, STOP, Cells
from outsift.workers.prepare.encoder import Encoder

_CELLS_AT_ONCE = 4096


def clear(
    cells: Cells, encoder: Encoder, method: Method, level: float, settled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which rows, in cell order, are `settled` already or provably score at most `level`.

    Also each row's squared clearing radius, or -1, for a search that may yet clear it.
    """
    cleared, weights, leaves = settled.copy(), encoder.weights, cells.leaves()
    enough = np.full(len(cleared), -1.0)
    # Dense rows succeed within a few windows, and in more columns it takes more. In many, the
    # search is the quicker way to look further.
    windows = 2 * method.k // WIDTH + (len(weights) ** 2 if len(weights) < WIDE else 8)
    tight, quick = 1 - 4 * margin(cells.columns), weights.astype(cells.columns.dtype)
    for start in range(0, len(leaves) if len(cleared) else 0, _CELLS_AT_ONCE):
        some = leaves[start : start + _CELLS_AT_ONCE]
        means, squares = np.empty((len(some), len(weights))), np.zeros(len(some))
        _describe(cells, some, weights, means, squares)
        shelter = shelter_in_parts(method, encoder.positions(means), np.sqrt(squares), level)
        metric = (encoder.centre, weights, quick, tight)
        _clear(cells, some, shelter, *metric, method.k, windows, cleared, enough)
    return cleared, enough


@kernel
def _describe(
    cells: Cells,
    leaves: np.ndarray,  # (c,) nodes
    weights: np.ndarray,
    means: np.ndarray,  # (c, d) out
    squares: np.ndarray,  # (c,) out: the rows' mean square distance from the mean
) -> None:
    for j in range(len(weights)):
        for n, leaf in enumerate(leaves):
            first, origin = cells.nodes[leaf, START], np.float64(cells.low[leaf, j])
            count, total, square = min(cells.nodes[leaf, STOP] - first, WIDTH), 0.0, 0.0
            for i in range(first, first + count):
                offset = (cells.columns[j, np.uint64(i)] - origin) * weights[j]
                total, square = total + offset, square + offset * offset
            means[n, j] = origin + total / count / weights[j]
            squares[n] += max(square / count - (total / count) ** 2, 0.0)


@kernel
def _clear(
    cells: Cells,
    leaves: np.ndarray,  # (c,) nodes
    shelter: Shelter,  # for those
    centre: np.ndarray,  # (d,)
    weights: np.ndarray,  # (d,)
    quick: np.ndarray,  # the weights, in the type of the points
    tight: float,
    k: int,
    windows: int,
    cleared: np.ndarray,  # (n,) in and out
    enough: np.ndarray,  # (n,) out
) -> None:
    columns, rows, nodes, low, high, _ = cells
    query, measured = np.empty((1, len(columns)), columns.dtype), np.empty(WIDTH, columns.dtype)
    position = np.empty(len(columns))
    for n, leaf in enumerate(leaves):
        first, last, radius = nodes[leaf, START], nodes[leaf, STOP], shelter.radius[n]
        diagonal = 0.0
        for j in range(len(weights)):
            diagonal += ((np.float64(high[leaf, j]) - low[leaf, j]) * weights[j]) ** 2
        small = last - first > k and np.sqrt(diagonal) * (1 + 1e-12) <= radius
        if not (small or (radius > 0 and radius * radius > TINY)):
            continue
        home, limit = max((first + last - WIDTH) // 2, 0), min(radius * radius, 1e37) * tight
        for i in range(first, last):
            if cleared[np.uint64(i)]:
                continue
            for j in range(len(weights)):
                query[0, j] = columns[j, np.uint64(i)]
                position[j] = (query[0, j] - centre[j]) * weights[j]
            if _sheltered(shelter, n, position):
                enough[np.uint64(i)] = limit
                cleared[np.uint64(i)] = small or _crowded(
                    columns, len(rows), home, query, quick, limit, k, windows, measured
                )


@inline
def _sheltered(shelter: Shelter, cell: int, position: np.ndarray) -> bool:
    inside = True
    for j in range(len(position)):
        inside &= (shelter.low[j] <= position[j]) & (position[j] <= shelter.high[j])
    for ball in range(shelter.reach.shape[1]):
        total, reach = 0.0, shelter.reach[cell, ball]
        for j in range(len(position)):
            total += (position[j] - shelter.anchors[cell, ball, j]) ** 2
        inside &= (reach >= 0) & (total * (1 + 1e-12) <= reach * reach)
    return inside


@inline
def _crowded(
    columns: np.ndarray,
    count: int,
    home: int,
    query: np.ndarray,
    quick: np.ndarray,
    limit: float,
    k: int,
    windows: int,
    measured: np.ndarray,
) -> bool:
    """Whether more than k rows lie within the squared `limit`, looking outward in cell order."""
    inside, at = 0, home
    for step in range(1, 2 * windows):
        if 0 <= at < count:
            measure(columns, at, query, 0, quick, measured, 0)
            inside += count_lanes(at_most(measured, 0, limit) & first_lanes(count - at))
            if inside > k:
                return True
        at += step * WIDTH if step % 2 else -step * WIDTH
    return False
