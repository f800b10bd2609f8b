"""DOM's published grid: equal bins in every column, and a cell is dense from P rows on."""

from math import isqrt
from typing import NamedTuple

import numpy as np


def divisions(rows: int) -> int:
    """P: the integer cube root plus the integer fourth root."""
    cube = round(rows ** (1 / 3))
    return cube - (cube**3 > rows) + isqrt(isqrt(rows))


class DomGrid(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    bins: np.ndarray  # P, as a 0-d array
    dense: np.ndarray  # sorted keys of the dense cells

    @classmethod
    def of(cls, points: np.ndarray) -> "DomGrid":
        """For a table that is all in memory."""
        low, high = (ends(axis=0).astype(np.float64) for ends in (points.min, points.max))
        grid = cls(low, high, np.array(divisions(len(points))), np.zeros(0))
        keys, counts = np.unique(grid.keys(points), return_counts=True)
        return grid._replace(dense=keys[counts >= grid.bins])

    def keys(self, points: np.ndarray) -> np.ndarray:
        """A 64-bit hash of each point's cell, so that the P^d cells need no table."""
        spans = np.where(self.high > self.low, self.high - self.low, 1.0)
        keys = np.zeros(len(points), np.uint64)
        for j, (low, span) in enumerate(zip(self.low, spans, strict=True)):
            bins = np.clip((points[:, j] - low) / span * self.bins, 0, self.bins - 1)
            keys = (keys + bins.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            keys ^= keys >> np.uint64(32)
        return keys

    def drops(self, points: np.ndarray) -> np.ndarray:
        """Which points lie in a dense cell. New rows can lie outside the grid."""
        if not len(self.dense):
            return np.zeros(len(points), bool)
        keys = self.keys(points)
        dense = self.dense.take(np.searchsorted(self.dense, keys), mode="clip") == keys
        return dense & ((points >= self.low) & (points <= self.high)).all(axis=1)


def owners(keys: np.ndarray, tasks: int) -> np.ndarray:
    """Which task adds up each cell's counts."""
    return (keys % np.uint64(tasks)).astype(np.uint32)


def add_counts(keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, which = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(which, counts, len(distinct)).astype(np.int64)
