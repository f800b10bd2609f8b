"""Rows with the nearest neighbours found for them so far."""

from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import kernel
from outsift.workers.kernels.simd import TINY
from outsift.workers.methods.base import Searched
from outsift.workers.neighbours.tree import Cells
from outsift.workers.prepare.encoder import Encoder


class Found(NamedTuple):
    rows: np.ndarray  # (n,) int64
    points: np.ndarray  # (n, d) unscaled
    squared: np.ndarray  # (n, k) squared distances, nearest first; inf where none is known
    neighbours: np.ndarray  # (n, k) row numbers
    nearby: np.ndarray  # (n, k, d) the neighbours' points; (n, k, 0) when not needed

    @classmethod
    def unsearched(cls, rows: np.ndarray, points: np.ndarray, radii: np.ndarray, k: int) -> "Found":
        """Rows known to have k others within `radii`.

        Their lists are filled with made-up neighbours just beyond that, which bound the search
        and which the real ones then replace.
        """
        squared = np.repeat(radii[:, None] ** 2 * (1 + 1e-9) + TINY, k, axis=1)
        nearby = np.zeros((len(rows), k, points.shape[1]), points.dtype)
        return cls(
            rows.astype(np.int64), points, squared, np.zeros_like(squared, rows.dtype), nearby
        )

    def take(self, which: np.ndarray) -> "Found":
        """The rows at these places, or where this mask holds."""
        places = np.flatnonzero(which) if which.dtype == bool else which
        return Found(*(array.take(places, axis=0) for array in self))

    def searched(self, encoder: Encoder, new: bool = False) -> Searched:
        """As a method sees them."""
        rows = np.full(len(self.rows), -1) if new else self.rows
        neighbours = self.neighbours.astype(np.int64)
        return Searched(rows, encoder.positions(self.points), np.sqrt(self.squared), neighbours)

    def improve(self, places: np.ndarray, *offer: np.ndarray) -> None:
        """Merge in the `squared`, `neighbours` and `nearby` that another tile found."""
        _merge(self.squared, self.neighbours, self.nearby, places, *offer)


def look_up(
    cells: Cells,
    rows: np.ndarray,
    points: np.ndarray,
    squared: np.ndarray,
    positions: np.ndarray,
    with_points: bool = True,
) -> Found:
    """The result of a search, in terms that mean the same outside its tile."""
    known = cells.rows if len(cells.rows) else np.zeros(1, cells.rows.dtype)
    nearby = cells.points(positions) if with_points else np.zeros((*squared.shape, 0), points.dtype)
    return Found(rows.astype(np.int64), points, squared, known[positions], nearby)


def join(tables: list[Found]) -> Found:
    return Found(*map(np.concatenate, zip(*tables, strict=True)))


def row_bytes(k: int, width: int, with_points: bool) -> int:
    """The most that one row of a `Found` takes."""
    return 8 + 16 * k + 8 * width * (1 + k * with_points)


@kernel
def _merge(
    squared: np.ndarray,
    rows: np.ndarray,
    nearby: np.ndarray,
    places: np.ndarray,
    offered: np.ndarray,
    offered_rows: np.ndarray,
    offered_nearby: np.ndarray,
) -> None:
    k, width = squared.shape[1], nearby.shape[2]
    for i in range(len(places)):
        q = places[i]
        for n in range(k):
            distance, row, place = offered[i, n], offered_rows[i, n], k
            while place and (distance, row) < (squared[q, place - 1], rows[q, place - 1]):
                place -= 1
            if place == k or distance == np.inf:
                break
            for m in range(k - 1, place, -1):
                squared[q, m], rows[q, m] = squared[q, m - 1], rows[q, m - 1]
                for j in range(width):
                    nearby[q, m, j] = nearby[q, m - 1, j]
            squared[q, place], rows[q, place] = distance, row
            for j in range(width):
                nearby[q, place, j] = offered_nearby[i, n, j]
