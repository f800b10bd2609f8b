"""Robust centres and units for the columns."""

import numpy as np


def robust_scale(sample: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A positive unit for each column, from (n, d) sampled rows and the table's extremes."""
    spread = np.abs(sample - np.median(sample, axis=0)).mean(axis=0)
    return np.where(spread > 0, spread, np.where(high > low, high - low, 1.0))
