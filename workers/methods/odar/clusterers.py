"""Density and clustering in one dimension, for ODAR. Nothing here costs more than a sort."""

from typing import Any

import numpy as np

BINS_PER_WIDTH = 32
# The density peaks kernel, as a share of the values' range.
PEAK_WIDTH = 0.05


def _binned(values: np.ndarray, width: float) -> np.ndarray:
    return np.rint((values - values.min()) / width * BINS_PER_WIDTH).astype(np.int64)


def _smoothed(counts: np.ndarray, below: int, above: int) -> np.ndarray:
    """Each bin's Gaussian-weighted count over that many bins below and above it."""
    kernel = np.exp(-((np.arange(-above, below + 1) / BINS_PER_WIDTH) ** 2))
    return np.convolve(counts, kernel)[above : above + len(counts)]


def high_order_density(rho: np.ndarray, both_sides: bool) -> np.ndarray:
    """How crowded each value is among the others.

    A histogram keeps this linear when one far value widens the window over all the rest.
    """
    width = 10 * np.ptp(rho) / len(rho)
    if width == 0:
        return np.full(len(rho), float(len(rho)))
    bins = _binned(rho, width)
    return _smoothed(np.bincount(bins), BINS_PER_WIDTH, BINS_PER_WIDTH * both_sides)[bins]


def shrink(values: np.ndarray) -> np.ndarray:
    """Each value replaced by the mean of the nearest tenth of the values."""
    window = max(len(values) // 10, 1)
    ordered = np.sort(values)
    start = np.searchsorted((ordered[:-window] + ordered[window:]) / 2, values)
    sums = np.concatenate([[0], np.cumsum(ordered)])
    return (sums[start + window] - sums[start]) / window


def _kmeans(values: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """The split into two with the least squared error."""
    ordered = np.sort(values)
    below = np.arange(1, len(values))
    gain = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(values) - below))
    return values > ordered[gain.argmax()]


def _density_peaks(values: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Two centres, dense and far from anything denser; the rest follow their nearest denser bin."""
    bins = _binned(values, PEAK_WIDTH * np.ptp(values))
    counts = np.bincount(bins)
    density = _smoothed(counts, 4 * BINS_PER_WIDTH, 4 * BINS_PER_WIDTH)
    occupied = np.flatnonzero(counts)
    order = occupied[np.argsort(-density[occupied], kind="stable")]
    apart = np.where(np.tri(len(order), k=-1, dtype=bool), abs(order[:, None] - order), np.inf)
    second = 1 + (density[order] * apart.min(axis=1))[1:].argmax()
    labels = np.zeros(len(counts), bool)
    for rank, leader in enumerate(apart.argmin(axis=1)):
        labels[order[rank]] = rank == second or labels[order[leader]]
    return labels[bins]


def _widest_gap(values: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    ordered = np.sort(values[eligible])
    return values > ordered[np.diff(ordered, append=ordered[-1]).argmax()]


_BUILT_IN = {"kmeans": _kmeans, "dpc": _density_peaks, "delta": _widest_gap}


def lowest_cluster(values: np.ndarray, eligible: np.ndarray, clusterer: Any) -> np.ndarray:
    """The eligible rows that share a cluster with the lowest of them."""
    if not eligible.any() or np.ptp(values) == 0:
        return eligible
    if isinstance(clusterer, str):
        labels = _BUILT_IN[clusterer](values, eligible)
    else:
        labels = np.asarray(clusterer.fit_predict(values[:, None].copy())).reshape(len(values))
    return eligible & (labels == labels[eligible][values[eligible].argmin()])
