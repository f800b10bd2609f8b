"""Scores for cleared rows, from their cell and mark in the cover: so from their position alone."""

from typing import NamedTuple

import numpy as np

from outsift.workers.filters.cover import mark_distances
from outsift.workers.kernels.jit import kernel

# An estimate is rounded down to about four digits. More would be noise, which does not compress.
_KEPT_BITS = -1 << 40


class Estimates(NamedTuple):
    """A row's estimate is its cell's `base`, plus `slope` times its distance from the centre."""

    base: np.ndarray  # (c,)
    slope: np.ndarray  # ()
    ceiling: np.ndarray  # () no estimate is higher

    @classmethod
    def fit(
        cls,
        central: np.ndarray,
        cells: np.ndarray,
        marks: np.ndarray,
        scores: np.ndarray,
        ceiling: float,
    ) -> "Estimates":
        """By least squares, from the score at each cell's centre and some rows' known `scores`."""
        central, usable = np.minimum(central, ceiling), scores <= ceiling
        terms = np.stack([np.ones(len(cells)), central[cells], mark_distances()[marks]], axis=1)
        weights = np.array([0.0, 1.0, 0.0])
        if usable.sum() > len(weights):
            sizes = np.maximum(terms[usable].max(axis=0), np.finfo(float).tiny)
            weights = np.linalg.lstsq(terms[usable] / sizes, scores[usable])[0] / sizes
            weights[2] = max(weights[2], 0)
        return cls(weights[0] + weights[1] * central, np.array(weights[2]), np.array(ceiling))

    def uncapped(self, cells: np.ndarray, marks: np.ndarray) -> np.ndarray:
        return self.base[cells] + self.slope * mark_distances()[marks]

    def reach(self, limit: float) -> np.ndarray:
        """How far from each cell's centre estimates stay within the limit; negative if nowhere."""
        if self.slope > 0:
            return (limit - self.base) / self.slope * (1 + 1e-6) + 1e-12
        return np.where(self.base <= limit, np.inf, -1.0)

    def fill(self, cells: np.ndarray, marks: np.ndarray, out: np.ndarray) -> None:
        _fill(self.base, self.slope * mark_distances(), float(self.ceiling), cells, marks, out)


@kernel
def _fill(
    base: np.ndarray,  # (c,)
    rise: np.ndarray,  # for each mark
    ceiling: float,
    cells: np.ndarray,  # (n,)
    marks: np.ndarray,  # (n,)
    out: np.ndarray,  # (n,)
) -> None:
    for i in range(len(out)):
        estimate = np.float64(max(min(base[cells[i]] + rise[marks[i]], ceiling), 0.0))
        out[i] = np.int64(estimate.view(np.int64) & _KEPT_BITS).view(np.float64)
