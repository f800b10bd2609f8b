"""Rows with the nearest neighbours found for them so far."""

from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import kernel
from outsift.workers.kernels.simd import TINY
from outsift.workers.kernels.sort import taken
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
        return Found(*taken(self, which))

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
    return Found(rows.astype(np.int64), points, squared, known.take(positions), nearby)


def join(tables: list[Found]) -> Found:
    return Found(*map(np.concatenate, zip(*tables, strict=True)))


def row_bytes(k: int, width: int, with_points: bool) -> int:
    """The most that one row of a `Found` takes."""
    return 8 + 16 * k + 8 * width * (1 + k * with_points)


@kernel
def _merge(
    squared: np.ndarray,  # (n, k) in and out, as are the next two
    rows: np.ndarray,
    nearby: np.ndarray,
    places: np.ndarray,  # (m,) among those n
    offered: np.ndarray,  # (m, k)
    offered_rows: np.ndarray,
    offered_nearby: np.ndarray,
) -> None:
    """Merge two ordered lists for each row, from the back, so that no entry moves twice."""
    k, width = squared.shape[1], nearby.shape[2]
    for i, q in enumerate(places):
        # The first `taken` offers displace the last `taken` of the row's own.
        taken = 0
        while taken < k and offered[i, taken] < np.inf:
            last = k - 1 - taken
            if (offered[i, taken], offered_rows[i, taken]) >= (squared[q, last], rows[q, last]):
                break
            taken += 1
        own, other = k - 1 - taken, taken - 1
        while other >= 0:
            to = own + other + 1
            if own >= 0 and (squared[q, own], rows[q, own]) > (
                offered[i, other],
                offered_rows[i, other],
            ):
                squared[q, to], rows[q, to] = squared[q, own], rows[q, own]
                for j in range(width):
                    nearby[q, to, j] = nearby[q, own, j]
                own -= 1
            else:
                squared[q, to], rows[q, to] = offered[i, other], offered_rows[i, other]
                for j in range(width):
                    nearby[q, to, j] = offered_nearby[i, other, j]
                other -= 1
