"""Starts from k-means, which also say how many centres there should be. Rows are (d, n)."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from outsift.workers.kernels.jit import kernel
from outsift.workers.methods.distances import closest, plain, squared_distances

MOST_CLUSTERS = 32
# A clustering may have one centre for this many rows.
ROWS_PER_CLUSTER = 8
# New centres that are tried at each step, and the rounds of k-means after it.
TRIALS = 6
ROUNDS = 3
# A cluster counts as no tighter than this share of the total variance, or copies would always win.
TIGHTEST = 1e-6
# More centres must lower the cost by this much. A smaller gain can be the luck of the start.
DECISIVE = 5


@kernel
def _add_up(columns: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    for j in range(len(columns)):
        for i in range(len(labels)):
            sums[labels[i], j] += columns[j, i]


def _grow(columns: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Greedy k-means++ with 1, 2, 3... centres, each with what `closest` says of them."""
    random = np.random.default_rng(seed)
    centres = columns.mean(axis=1)[None, :]
    while True:
        squared, labels = closest(columns, centres)
        yield centres, squared, labels
        weight = np.cumsum(squared)
        trials = columns[:, np.searchsorted(weight, random.random(TRIALS) * weight[-1])].T
        left = np.minimum(squared_distances(columns, trials), squared).sum(axis=1)
        centres = np.vstack([centres, trials[left.argmin()]])
        for _ in range(ROUNDS):
            labels, sums = closest(columns, centres)[1], np.zeros(centres.shape)
            _add_up(columns, labels, sums)
            sizes = np.bincount(labels, minlength=len(centres))[:, None]
            centres = np.where(sizes > 0, sums / np.maximum(sizes, 1), centres)


def _cost(squared: np.ndarray, labels: np.ndarray, dimensions: int, floor: float) -> float:
    """BIC of round Gaussian clusters: the log of their volumes, plus the price of having them."""
    sizes = np.bincount(labels)
    scatter = np.bincount(labels, squared)[sizes > 0]
    sizes = sizes[sizes > 0]
    # A handful of rows says too little about a cluster's volume to be credited with a small one.
    variance = np.maximum(scatter / sizes, squared.mean() * (sizes < ROWS_PER_CLUSTER)) + floor
    fit = (sizes * (dimensions / 2 * np.log(variance) - np.log(sizes))).sum()
    return float(fit + len(sizes) * (dimensions + 2) / 2 * np.log(len(labels)))


def varying(columns: np.ndarray) -> int:
    """How many columns are not constant."""
    return int(np.count_nonzero(np.ptp(columns, axis=1)))


def kmeans(columns: np.ndarray, clusters: int | None, seed: int = 0) -> np.ndarray:
    """That many centres, or as many as describe the rows best."""
    columns = plain(columns)
    steps = _grow(columns, seed)
    if clusters is not None:
        return next(islice(steps, clusters - 1, None))[0]
    most = min(MOST_CLUSTERS, max(columns.shape[1] // ROWS_PER_CLUSTER, 1))
    dimensions, floor = varying(columns), TIGHTEST * columns.var(axis=1).sum() or 1.0
    tried = [
        (centres, _cost(squared, labels, dimensions, floor))
        for centres, squared, labels in islice(steps, most)
    ]
    least = min(cost for _, cost in tried)
    return next(centres for centres, cost in tried if cost <= least + DECISIVE)
