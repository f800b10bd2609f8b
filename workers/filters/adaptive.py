"""The adaptive filter: proofs that a row has k others within a given distance."""

import numpy as np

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
from outsift.workers.neighbours.tree import START, STOP, Cells


def clear(
    cells: Cells, leaves: np.ndarray, weights: np.ndarray, start: int, radii: np.ndarray, k: int
) -> np.ndarray:
    """Which rows from `start` on provably have k others within their radius.

    `leaves` are the cells that hold those rows.
    """
    cleared = np.zeros(len(radii), bool)
    # Dense rows succeed within a few windows. In many columns it takes more, and a search that
    # this saves costs more too.
    windows = 2 * k // WIDTH + min(2 * len(weights) ** 2, 256)
    tight, quick = 1 - 4 * margin(cells.columns), weights.astype(cells.columns.dtype)
    _clear(cells, leaves, weights, quick, tight, start, radii, k, windows, cleared)
    return cleared


def roughly_near(cells: Cells, leaves: np.ndarray, start: int, scaled: np.ndarray) -> np.ndarray:
    """A figure that rises with neighbour distance, for the (d, n) rows from `start` on."""
    rough = np.zeros(scaled.shape[1])
    bounds = np.clip(cells.nodes[leaves, : STOP + 1].astype(np.int64) - start, 0, len(rough))
    _spread(scaled, bounds, rough)
    return rough


@kernel
def _clear(
    cells: Cells,
    leaves: np.ndarray,
    weights: np.ndarray,
    quick: np.ndarray,
    tight: float,
    start: int,
    radii: np.ndarray,
    k: int,
    windows: int,
    cleared: np.ndarray,
) -> None:
    columns, rows, nodes, low, high, _ = cells
    query, measured = np.empty((1, len(columns)), columns.dtype), np.empty(WIDTH, columns.dtype)
    for leaf in leaves:
        first, last = nodes[leaf, START], nodes[leaf, STOP]
        diagonal = 0.0
        for j in range(len(weights)):
            diagonal += ((np.float64(high[leaf, j]) - low[leaf, j]) * weights[j]) ** 2
        diagonal = np.sqrt(diagonal) * (1 + 1e-12) if last - first > k else np.inf
        home = max((first + last - WIDTH) // 2, 0)
        for i in range(max(first, start), min(last, start + len(radii))):
            radius = radii[np.uint64(i - start)]
            proved = diagonal <= radius
            if not proved and radius > 0 and radius * radius > TINY:
                for j in range(len(weights)):
                    query[0, j] = columns[j, np.uint64(i)]
                limit = min(radius * radius, 1e37) * tight
                proved = _crowded(
                    columns, len(rows), home, query, quick, limit, k, windows, measured
                )
            cleared[np.uint64(i - start)] = proved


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


@kernel
def _spread(scaled: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """Each row's root mean square distance to the rows of its cell, less for a fuller cell."""
    for cell in range(len(bounds)):
        first, last = np.uint64(bounds[cell, 0]), np.uint64(bounds[cell, 1])
        count, variance = np.float64(last - first), 0.0
        for j in range(len(scaled)):
            origin, total = scaled[j, first], 0.0
            for i in range(first, last):
                total += scaled[j, i] - origin
            mean = origin + total / count
            for i in range(first, last):
                out[i] += (scaled[j, i] - mean) ** 2
        for i in range(first, last):
            variance += out[i]
        variance /= count
        crowding = count ** (-2 / len(scaled))
        for i in range(first, last):
            out[i] = (out[i] + variance) * crowding
    for i in range(len(out)):
        out[i] = np.sqrt(out[i])
