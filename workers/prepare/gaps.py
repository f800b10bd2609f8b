"""Filling a row's gaps from that row alone, so that it is judged on the values that it has.

The row borrows from a *donor*: the sampled row that is nearest in the columns it has. That puts it
in the right cluster, where a mean would fall between clusters. The borrowed values are then moved
by linear regression on the remaining differences, so that they break no relation between columns.
"""

from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.sort import chosen
from outsift.workers.prepare.mixing import Mixing, fit_mixing, time_weights

_DONORS = 512
_LENDING = 0.99
# In a wider table, borrowed values are not moved: the regression would cost more than the search.
_MOST_REGRESSED = 256
# The sample's own gaps are filled this many times, each time from the fit to the last filling.
_ROUNDS = 8


class Donors(NamedTuple):
    donors: np.ndarray  # (width, m) float32 standard values, without gaps
    precision: np.ndarray  # (width, width) the inverse covariance; or (0, 0)
    limits: np.ndarray  # (2, width) the least and greatest value that may be filled in

    def fill(self, rows: np.ndarray, own: np.ndarray | None = None) -> None:
        """Replace NaN in (n, width) float32 rows. No row borrows from its `own` donor."""
        own = np.full(len(rows), -1) if own is None else own
        _fill(*(np.require(array, None, ["C", "W"]) for array in self), own, rows)


def fit_with_gaps(rows: np.ndarray, free: np.ndarray) -> tuple[Donors, Mixing]:
    """The donors among (n, width) standard values, and the mixing of those into coordinates."""
    gaps = np.isnan(rows)
    incomplete = np.flatnonzero(gaps.any(axis=1))
    filled = _drawn(rows, gaps) if len(incomplete) else rows
    for remaining in reversed(range(_ROUNDS + 1 if len(incomplete) else 1)):
        mixing, spread = fit_mixing(filled, free)
        # The rows that are farthest out lend nothing, or their errors would spread.
        lengths = np.square(mixing.apply(filled)).sum(axis=1)
        kept = lengths <= np.sort(lengths)[int(_LENDING * (len(rows) - 1))]
        places = np.flatnonzero(kept)
        places = places[:: -(-len(places) // _DONORS)]
        whitening = mixing.matrix() if len(free) <= _MOST_REGRESSED else np.zeros((0, 0))
        lending = chosen(filled, kept)
        limits = np.array([lending.min(axis=0), lending.max(axis=0)])
        donors = Donors(filled[places].T.copy(), whitening.T @ whitening, limits)
        if remaining:
            own, some = np.full(len(rows), -1), np.ascontiguousarray(rows[incomplete])
            own[places] = np.arange(len(places))
            donors.fill(some, own[incomplete])
            filled[incomplete] = some
    # Each column keeps its own unit, so that a sparse one does not drown the others.
    return donors, mixing.scaled(spread * np.where(free, time_weights(filled), 1))


def _drawn(rows: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """With each gap filled by a value of its column, drawn at random."""
    filled, random = rows.copy(), np.random.default_rng(0)
    for j in np.flatnonzero(gaps.any(axis=0)):
        present = rows[~gaps[:, j], j]
        filled[gaps[:, j], j] = random.choice(present, gaps[:, j].sum()) if len(present) else 0
    return filled


@kernel
def _fill(
    donors: np.ndarray,  # (width, m)
    precision: np.ndarray,  # (width, width) or (0, 0)
    limits: np.ndarray,  # (2, width)
    own: np.ndarray,  # (n,)
    rows: np.ndarray,  # (n, width) in and out
) -> None:
    width = len(donors)
    squares, missing = np.empty(donors.shape[1], np.float32), np.empty(width, np.int64)
    system, moves = np.empty(precision.shape), np.empty(width)
    for n in range(len(rows)):
        row, count = rows[n], 0
        for j in range(width):
            missing[count] = j
            count += row[j] != row[j]
        if not count:
            continue
        donor = _nearest(donors, row, own[n], squares)
        # The moves minimise the Mahalanobis distance between the row and its donor.
        for a in range(count):
            moves[a] = 0.0
            for j in range(len(precision)):
                if row[j] == row[j]:
                    moves[a] -= precision[missing[a], j] * (row[j] - donors[j, donor])
            for b in range(count if len(precision) else 0):
                system[a, b] = precision[missing[a], missing[b]]
        _solve(system, moves, count if len(precision) else 0)
        for a in range(count):
            j = missing[a]
            row[j] = min(max(donors[j, donor] + moves[a], limits[0, j]), limits[1, j])


@inline
def _nearest(donors: np.ndarray, row: np.ndarray, own: int, squares: np.ndarray) -> int:
    for i in range(len(squares)):
        squares[i] = 0
    for j in range(len(row)):
        values, value = donors[j], row[j]
        for i in range(len(squares) if value == value else 0):
            squares[i] += (values[i] - value) * (values[i] - value)
    if own >= 0:
        squares[own] = np.inf
    # Squares are ordered as their bits are, and a minimum of integers is vectorised.
    bits, least = squares.view(np.int32), np.int64(2**63 - 1)
    for i in range(len(bits)):
        least = min(least, np.int64(bits[i]) << 32 | i)
    return int(least & 0xFFFFFFFF)


@inline
def _solve(system: np.ndarray, values: np.ndarray, count: int) -> None:
    """Gaussian elimination, in place, on the first `count` equations. They need no pivoting."""
    for a in range(count):
        for b in range(a + 1, count):
            factor = system[a, b] / system[a, a]
            values[b] -= factor * values[a]
            for c in range(b, count):
                system[b, c] -= factor * system[a, c]
    for a in range(count - 1, -1, -1):
        for b in range(a + 1, count):
            values[a] -= system[a, b] * values[b]
        values[a] /= system[a, a]
