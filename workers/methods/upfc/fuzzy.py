"""Unsupervised possibilistic fuzzy clustering (Wu and others, 2010).

Rows come as (d, n) columns, and squared distances to the centres as (c, n).
"""

from dataclasses import dataclass, replace

import numpy as np

from outsift.workers.methods.distances import squared_distances
from outsift.workers.methods.upfc.options import UpfcOptions

# Rows that are weighed at once.
BATCH = 4096
# exp(-x) is zero from here on.
UNDERFLOW = 750.0


def total_variance(columns: np.ndarray) -> float:
    """The paper's beta, or 1 where all rows are the same."""
    return float(columns.var(axis=1).sum()) or 1.0


def _total(terms: np.ndarray) -> np.ndarray:
    """The sum over centres, in one order: NumPy's own changes when there is a single row."""
    return sum(terms[1:], terms[0])


@dataclass(frozen=True)
class Fuzzy:
    options: UpfcOptions
    beta: float
    clusters: int

    @property
    def decay(self) -> float:
        """The squared distance over which typicality falls by a factor of e."""
        return self.beta / (self.options.b * self.options.eta * self.clusters**0.5)

    def narrowed(self, decay: float) -> "Fuzzy":
        """With a smaller beta, if that is what it takes to have this `decay`."""
        return (
            replace(self, beta=self.beta * decay / self.decay) if 0 < decay < self.decay else self
        )

    def memberships(self, squared: np.ndarray) -> np.ndarray:
        least = squared.min(axis=0)
        ratios = np.divide(least, squared, out=np.ones(squared.shape), where=squared > least)
        shares = ratios ** (1 / (self.options.m - 1))
        return shares / _total(shares)

    def typicalities(self, squared: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(squared, UNDERFLOW * self.decay) / -self.decay)

    def atypicality(self, squared: np.ndarray) -> np.ndarray:
        """The squared distance that has the row's mean (approach 1) or largest (2) typicality.

        Unlike a typicality it does not underflow.
        """
        least = squared.min(axis=0)
        if self.options.approach == 2:
            return least
        mean = _total(self.typicalities(squared - least)) / self.clusters
        return least - self.decay * np.log(mean)

    def objective(self, columns: np.ndarray, centres: np.ndarray) -> float:
        """The paper's J."""
        squared = squared_distances(columns, centres)
        eta = self.options.eta
        entropy = self.typicalities(squared) ** eta * (-eta * squared / self.decay - 1)
        price = self.beta / (eta**2 * self.clusters**0.5)
        return float((self._weights(squared) * squared).sum() + price * entropy.sum())

    def settle(
        self, columns: np.ndarray, centres: np.ndarray, tolerance: float, rounds: int
    ) -> np.ndarray:
        """Move the centres until none moves by more than `tolerance` of the table's spread."""
        for _ in range(rounds):
            before, centres = centres, self._step(columns, centres)
            if ((centres - before) ** 2).sum(axis=1).max() <= tolerance**2 * self.beta:
                break
        return centres

    def _weights(self, squared: np.ndarray) -> np.ndarray:
        options = self.options
        fuzzy = options.a * self.memberships(squared) ** options.m
        return fuzzy + options.b * self.typicalities(squared) ** options.eta

    def _step(self, columns: np.ndarray, centres: np.ndarray) -> np.ndarray:
        sums, totals = np.zeros(centres.shape), np.zeros((len(centres), 1))
        for start in range(0, columns.shape[1], BATCH):
            batch = np.ascontiguousarray(columns[:, start : start + BATCH])
            weights = self._weights(squared_distances(batch, centres))
            sums += np.einsum("cn,dn->cd", weights, batch)
            totals += weights.sum(axis=1, keepdims=True)
        return np.divide(sums, totals, out=centres.copy(), where=totals > 0)
