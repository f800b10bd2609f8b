"""The one routine that decides how far apart two rows are."""

import numpy as np

from outsift.workers.kernels.jit import inline


@inline
def squared_to_row(
    columns: np.ndarray, position: int, queries: np.ndarray, q: int, weights: np.ndarray
) -> float:
    """From row q of the (n, d) queries to a row of the (d, m) columns, in float64.

    Subtracting before scaling keeps large offsets harmless.
    """
    total = 0.0
    for j in range(len(weights)):
        value = np.float64(columns[j, np.uint64(position)])
        step = (value - np.float64(queries[np.uint64(q), j])) * weights[j]
        total += step * step
    return total


@inline
def squared_to_box(
    low: np.ndarray, high: np.ndarray, box: int, queries: np.ndarray, q: int, weights: np.ndarray
) -> float:
    """To the box's nearest point. It rounds alike, so no row inside comes closer."""
    total = 0.0
    for j in range(len(weights)):
        value = np.float64(min(max(queries[q, j], low[box, j]), high[box, j]))
        step = (value - np.float64(queries[q, j])) * weights[j]
        total += step * step
    return total
