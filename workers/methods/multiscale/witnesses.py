"""What is usual where a row lies, from a few hundred summaries of the sample.

A witness stands for a compact set of sampled rows. Any one witness can vouch for a row, so a ball
around it is a place where the filter may clear rows.

Every figure of a witness is a median. So it describes the majority of its rows, and outliers, or
a clump that is too small to be that majority, cannot vouch for themselves.
"""

from typing import NamedTuple

import numpy as np

from outsift.workers.methods.distances import plain, squared_distances
from outsift.workers.methods.multiscale.measuring import choose, measure
from outsift.workers.neighbours.search import nearest, search
from outsift.workers.neighbours.tree import build

_ROUNDS = 4  # of choosing witnesses, each of which could hold all the rows once
_MOST_PER_ROUND = 64
_COMPACT = 0.75  # the share of a set's rows that are also among those nearest to its centre
_MIDDLES, _HALVED = 8, 2000  # of the table, and the rows from which they are found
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
        tightness, remoteness = measure(points, self.centres, self._factors())
        return 1 / tightness, np.minimum(remoteness, _HUGE)

    def lent(self, distances: np.ndarray) -> np.ndarray:
        """The spacing that each witness lends at (..., w) distances from it."""
        with np.errstate(over="ignore"):
            return self.spacings / np.square(np.square(np.maximum(distances / self.holds, 1)))

    def serving(self, centres: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, ...]:
        """For the far side of each cell: the witness that lends it most, the one from which it is
        least remote, and its distance from the first.
        """
        squares = squared_distances(self.centres.T, centres)
        return choose(squares, plain(spreads), centres.shape[1], self._factors())

    def _factors(self) -> np.ndarray:
        return 1 / np.array([self.spacings, self.holds**2, self.reaches**2])


def summarise(points: np.ndarray, near: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """The centres, radii and usual `near` of compact sets of `size` of the (n, d) points.

    A radius holds half that many points, members or not.
    """
    sets, middle = _compact_sets(points, size), (size - 1) // 2
    centres = _medians(points, sets)
    radii = nearest(points, middle + 1, centres)[0][:, -1]
    return centres, radii, np.sort(near.take(sets))[:, middle]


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
    middle = (sets.shape[1] - 1) // 2
    return np.stack([np.sort(column.take(sets))[:, middle] for column in points.T], axis=1)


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
        starts = _least(held, min(count // size, _MOST_PER_ROUND))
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


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the least few, in rising order."""
    places = np.argpartition(values, count - 1)[:count]
    return places[np.argsort(values[places])]
