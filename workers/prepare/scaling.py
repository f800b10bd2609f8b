"""Robust units for the columns."""

import numpy as np

# The largest tenth of a column's deviations is capped, so that outliers cannot stretch its unit.
UNCAPPED = 0.9


def robust_scale(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A positive unit for each column, from (n, d) sampled rows and the table's extremes.

    It is the capped mean distance from the median, over the values that differ from the median.
    Counting the others too would shrink the unit of a sparse column until it drowned the rest.
    """
    # Halves can be subtracted without overflow.
    ordered = np.sort(np.ascontiguousarray(sample.T, np.float64) / 2, axis=1)
    count = len(sample)
    median = (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2
    deviations = np.sort(np.abs(ordered - median[:, None]), axis=1)
    differing = np.maximum(np.count_nonzero(deviations, axis=1), 1)
    place = count - differing + (UNCAPPED * (differing - 1)).astype(int)
    capped = np.minimum(deviations, np.take_along_axis(deviations, place[:, None], axis=1))
    half = (capped / differing[:, None]).sum(axis=1)
    # Where the sample shows one value only, the table's range is all there is to go by.
    half = np.where(half > 0, half, high / 2 - low / 2)
    return np.where(half > 0, 2 * np.minimum(half, np.finfo(np.float64).max / 2), 1.0)
