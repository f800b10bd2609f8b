"""What is usual where a row lies, from a few hundred summaries of the sample.

A witness stands for a compact set of sampled rows. Any one witness can vouch for a row, so a ball
around it is a place where the filter may clear rows.

Every figure of a witness is a median. So it describes the majority of its rows, and outliers, or
a clump that is too small to be that majority, cannot vouch for themselves.
"""

from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.methods.distances import squared_distances
from outsift.workers.neighbours.search import search
from outsift.workers.neighbours.tree import build

_ROUNDS = 4  # of choosing witnesses, each of which could hold all the rows once
_MOST_PER_ROUND = 64
_COMPACT = 0.75  # the share of a set's rows that are also among those nearest to its centre
_MIDDLES, _HALVED = 8, 2000  # of the table, and the rows from which they are found
_RUN = 128  # rows that are measured together
_HUGE = 1e300
_FARTHEST = 1e12  # positions are clipped here while sets are chosen, so that they fit float32


class Witnesses(NamedTuple):
    centres: np.ndarray  # (w, d)
    spacings: np.ndarray  # (w,) the usual `near` of its rows, which it lends to others
    holds: np.ndarray  # (w,) within this distance it lends that in full; beyond, less and less
    reaches: np.ndarray  # (w,) beyond this distance, a row is remote from it

    def measure(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of the (n, d) points: the largest spacing that a witness lends it, and its
        *remoteness*, the least square of its distance from a witness over that one's reach.
        """
        tightness, remoteness = np.full((2, len(points)), np.inf)
        factors = 1 / np.array([self.spacings, self.holds**2, self.reaches**2])
        centres, columns = np.array(self.centres, order="C"), np.array(points.T, order="C")
        _measure(columns, centres, factors, tightness, remoteness)
        return 1 / tightness, np.minimum(remoteness, _HUGE)

    def lent(self, distances: np.ndarray) -> np.ndarray:
        """The spacing that each witness lends at (..., w) distances from it."""
        with np.errstate(over="ignore"):
            return self.spacings / np.square(np.square(np.maximum(distances / self.holds, 1)))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """(n, w), roughly: rounding can spoil the small ones."""
        squares = np.square(points).sum(axis=1)[:, None] - 2 * points @ self.centres.T
        return np.sqrt(np.maximum(squares + np.square(self.centres).sum(axis=1), 0))


def summarise(points: np.ndarray, near: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """The centres, radii and usual `near` of compact sets of `size` of the (n, d) points.

    A radius holds half that many points, members or not.
    """
    sets, middle = _compact_sets(points, size), (size - 1) // 2
    centres = _medians(points, sets)
    radii = np.partition(squared_distances(points.T, centres), middle)[:, middle] ** 0.5
    return centres, radii, np.sort(near[sets])[:, middle]


def find_middles(points: np.ndarray) -> np.ndarray:
    """The means of a few compact halves of the (n, d) points."""
    some = points[np.random.default_rng(0).permutation(len(points))[:_HALVED]]
    middles, last = some[:_MIDDLES], (len(some) - 1) // 2
    for _ in range(2):
        squares = squared_distances(some.T, middles)
        members = squares <= np.partition(squares, last)[:, last, None]
        middles = members @ some / members.sum(axis=1, keepdims=True)
    return middles


def _medians(points: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """(w, d), of the points at (w, size) places."""
    centres, size = np.empty((len(sets), points.shape[1]), points.dtype), sets.shape[1]
    step = max(2**20 // (size * points.shape[1]), 1)
    for some in (slice(start, start + step) for start in range(0, len(sets), step)):
        centres[some] = np.sort(points[sets[some]], axis=1)[:, (size - 1) // 2]
    return centres


def _compact_sets(points: np.ndarray, size: int) -> np.ndarray:
    """(w, size) places. Each set starts from a row that the fewest earlier ones hold, so that
    small clusters get theirs.
    """
    count, weights = len(points), np.ones(points.shape[1])
    scale = np.sort(np.abs(points).max(axis=1))[3 * count // 4] or 1.0
    narrow = (points / scale).clip(-_FARTHEST, _FARTHEST).astype(np.float32)
    cells = build([(narrow, np.arange(count, dtype=np.uint32))], weights)
    # The fractions break ties at random.
    held, sets = np.random.default_rng(0).random(count), []
    for _ in range(_ROUNDS):
        starts = np.argsort(held)[: min(count // size, _MOST_PER_ROUND)]
        nobody = np.full(len(starts), -1)
        members = cells.rows[search(cells, weights, narrow[starts], nobody, size)[1]]
        # A set that starts from a remote row can be a thin slice of a cluster's edge. Its centre
        # lies in a void, and would get a wide radius. It gives way to the rows around that centre.
        around = cells.rows[search(cells, weights, _medians(narrow, members), nobody, size)[1]]
        both = np.sort(np.hstack([members, around]))
        loose = np.count_nonzero(both[:, 1:] == both[:, :-1], axis=1) < _COMPACT * size
        members[loose] = around[loose]
        sets.append(members)
        held += np.bincount(sets[-1].ravel(), minlength=count)
        held[starts] += 1
    return np.concatenate(sets)


@kernel
def _measure(
    columns: np.ndarray,  # (d, n)
    centres: np.ndarray,  # (w, d)
    factors: np.ndarray,  # (3, w) 1 / spacing, 1 / hold², 1 / reach²
    tightness: np.ndarray,  # (n,) lowered to the least 1 / lent spacing
    remoteness: np.ndarray,  # (n,) lowered to the least (distance / reach)²
) -> None:
    # Columns of zeros make the width a multiple of four.
    width = len(columns)
    run, squares = np.zeros(((width + 3) // 4 * 4, _RUN)), np.zeros(_RUN)
    padded = np.zeros((len(centres), len(run)))
    for w in range(len(centres)):
        for j in range(width):
            padded[w, j] = centres[w, j]
    for start in range(0, len(tightness), _RUN):
        tight, remote = tightness[start : start + _RUN], remoteness[start : start + _RUN]
        for j in range(width):
            for i in range(len(tight)):
                run[j, i] = columns[j, start + i]
        for w in range(len(centres)):
            for j in range(0, width, 4):
                _add_squares(run, j, padded[w], squares)
            inverse, hold, reach = factors[0, w], factors[1, w], factors[2, w]
            for i in range(len(tight)):
                beyond = max(squares[i] * hold, 1.0)
                tight[i] = min(tight[i], inverse * (beyond * beyond))
                remote[i] = min(remote[i], squares[i] * reach)
                squares[i] = 0.0


@inline
def _add_squares(run: np.ndarray, j: int, centre: np.ndarray, squares: np.ndarray) -> None:
    """Of four columns at once, which saves most of the loads and stores of the sums."""
    a, b, c, d = run[j], run[j + 1], run[j + 2], run[j + 3]
    p, q, r, s = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
    for i in range(len(squares)):
        squares[i] += ((a[i] - p) ** 2 + (b[i] - q) ** 2) + ((c[i] - r) ** 2 + (d[i] - s) ** 2)
