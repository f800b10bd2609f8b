"""Choices of rows that depend on row numbers alone, never on how the input is split."""

import numpy as np

from outsift.workers.kernels.jit import inline, kernel


@inline
def fraction(number: int) -> float:
    """A fixed pseudo-random value in [0, 1) for each number (SplitMix64)."""
    state = (np.uint64(number) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(state >> np.uint64(11)) / 2.0**53


def sample(rows: np.ndarray, size: int, total: int) -> np.ndarray:
    """The places of those of `rows` that are in a sample of about `size` of `total` rows."""
    chosen = np.empty(len(rows), bool)
    _choose(rows, size / max(total, 1), chosen)
    return np.flatnonzero(chosen)


@kernel
def _choose(rows: np.ndarray, share: float, chosen: np.ndarray) -> None:
    for i in range(len(rows)):
        chosen[i] = fraction(rows[i]) < share
