"""Distances from many rows, which come as (d, n) columns, to a few (c, d) centres.

The kernels add in a fixed order, which a matrix library would not. So a row's result is the same
in any batch.
"""

import numpy as np

from outsift.workers.kernels.jit import kernel

_RUN = 128  # rows that are measured together


def plain(array: np.ndarray) -> np.ndarray:
    """The one kind of array that the kernels are compiled for."""
    return np.require(array, np.float64, ["C", "W"])


def squared_distances(columns: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(c, n), from each centre to each row."""
    out = np.zeros((len(centres), columns.shape[1]))
    _squared(plain(columns), plain(centres), out)
    return out


def closest(columns: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared distance to its nearest centre, and which centre that is."""
    best, labels = np.full(columns.shape[1], np.inf), np.zeros(columns.shape[1], np.int64)
    _closest(plain(columns), plain(centres), best, labels, np.empty(_RUN))
    return best, labels


def weighted_sums(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each of the (n, k) rows."""
    sums = np.zeros(len(rows))
    _weigh(plain(rows), weights, sums)
    return sums


@kernel
def _weigh(rows: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(rows)):
        total = 0.0
        for j in range(len(weights)):
            total += rows[i, j] * weights[j]
        sums[i] = total


@kernel
def _squared(columns: np.ndarray, centres: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, columns.shape[1], 4 * _RUN):
        for c in range(len(centres)):
            sums = out[c, start : start + 4 * _RUN]
            for j in range(len(columns)):
                values, centre = columns[j, start : start + 4 * _RUN], centres[c, j]
                for i in range(len(sums)):
                    sums[i] += (values[i] - centre) ** 2


@kernel
def _closest(
    columns: np.ndarray, centres: np.ndarray, best: np.ndarray, labels: np.ndarray, sums: np.ndarray
) -> None:
    for start in range(0, columns.shape[1], _RUN):
        least, label = best[start : start + _RUN], labels[start : start + _RUN]
        for c in range(len(centres)):
            for i in range(len(least)):
                sums[i] = 0.0
            for j in range(len(columns)):
                values, centre = columns[j, start : start + _RUN], centres[c, j]
                for i in range(len(least)):
                    sums[i] += (values[i] - centre) ** 2
            for i in range(len(least)):
                closer = sums[i] < least[i]
                label[i] = c if closer else label[i]
                least[i] = sums[i] if closer else least[i]
