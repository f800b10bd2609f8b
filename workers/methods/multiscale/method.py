"""Isolated rows and small remote clumps, from a row's distance to others on three scales.

near    to its k nearest rows, against what is usual where it lies
clump   to the nearest set of more rows than a clump holds, against that set's radius
broad   to the middle of the nearest half of the table

The score is the largest of the three. The first two are divided by their cut-offs, so a score
above 1 flags the row. `broad` stays below 1: it flags nothing, since it is large for any outlying
cluster, but it is the best guide among rows that are not isolated.
"""

import math
from functools import cached_property

import numpy as np

from outsift.workers.kernels.sort import chosen
from outsift.workers.methods.base import UNRESOLVED, Method, Sample, Searched, Shelter
from outsift.workers.methods.distances import closest, squared_distances, weighted_sums
from outsift.workers.methods.multiscale.witnesses import (
    Witnesses,
    find_middles,
    summarise,
)
from outsift.workers.prepare.sampling import MOST_PROBES
from outsift.workers.thresholds import fence

# Cut-offs start from the value that this share of the rows exceed. A few outliers hardly move it.
_HIGH = 0.03
# The share of a clean table that is to be flagged as isolated.
_SHARE = 0.0003
# A cut-off is at least this many times that value. In many columns all distances are alike, and
# the filter could not rule out a smaller excess.
_LEAST_EXCESS = 1.3
# It lies where rows are at least this many times as sparse, also if few rows are no copies.
_LEAST_SPARSER = 10
# A witness reaches at least this many times as far as its outer rows, and lends its spacing this
# many times as far as it reaches.
_ROOM = 1.5
# No witness is tighter than this quantile, or a pile of near-copies would condemn all around it.
_FLOOR = 0.05
# In columns that share a unit, neighbours this many times as far as the median are never usual.
_MOST_IN_OWN_UNITS = 16
# `broad` scores at most this many times, and at most this power of, what a high `near` scores.
_MOST_BROAD, _BROAD_POWER = 2.5, 0.3
# A clump is one thing to look at. Past 1 its score grows slowly, or it would fill the list. Remote
# rows that lie _LOOSE cut-offs apart are separate errors, and theirs grows twice as fast.
_CLUMP_POWER, _LOOSE = 1 / 8, 2
# The medians of fewer rows than this are mostly chance.
_SMALLEST_SET = 9
_AT_ONCE = 512  # flagged rows that are compared with every witness
_TINY = 1e-140  # a smaller distance counts as none


class Multiscale(Method):
    def learn(self, sample: Sample) -> None:
        near, probes = self.near(sample.probes.distances), sample.probes
        fixed = self._fixed_cut_off(sample, near)
        kept = near <= fixed if fixed else ~fence.scattered(near, probes.points, sample.slope)
        if not fixed:
            kept[kept] = ~fence.displaced(chosen(probes.points, kept))
        near, points = near[kept], chosen(probes.points, kept)
        # Errors leave the surface that the data fill, so the table's width counts as well.
        high, excess = _tail(near, (2 / points.shape[1] + sample.slope) / 3)
        middles = find_middles(points)
        broad = _quantile(closest(points.T, middles)[0], 0.5, (fixed or 1) ** 2) ** 0.5
        caution = fence.caution(len(near))
        witnesses = _witnesses(points, near, _set_size(sample), excess, broad)
        witnesses = witnesses._replace(reaches=caution * witnesses.reaches)
        floor = _quantile(near, _FLOOR)
        lent = np.maximum(witnesses.measure(points)[0], floor)
        usual = _quantile(near / lent, high)
        factor = max(
            caution * excess * usual,
            _resolution(sample, near / lent, probes.distances[kept, -1] / lent),
        )
        spacings = np.full_like(witnesses.spacings, fixed) if fixed else factor * witnesses.spacings
        self.state.update(
            witnesses._replace(spacings=spacings)._asdict(),
            least=np.array(fixed or max(factor * floor, fence.EDGE * fence.spacing(near))),
            middles=middles,
            broad=_broad_curve(usual / factor, broad),
        )

    def threshold(self, wanted: float | None) -> float:
        return 1.0 if wanted is None else min(wanted, 1.0)

    def near(self, distances: np.ndarray) -> np.ndarray:
        """The nearest neighbours count most: the n-th has a weight of 1 / n."""
        weights = 1 / np.arange(1, distances.shape[1] + 1)
        return weighted_sums(distances, weights / weights.sum())

    def far(self, points: np.ndarray) -> np.ndarray:
        """(n, 2): the cut-off for `near` at each position, and the score of the position alone."""
        lent, remoteness = self._witnesses.measure(points)
        ceiling, half = self.state["broad"]
        lengths = np.sqrt(closest(points.T, self.state["middles"])[0])
        # Unlike x / (x + half), each step here keeps the order of the values when it rounds.
        broad = ceiling * (1 - half / (lengths + half))
        return np.array([np.maximum(lent, self.state["least"]), np.maximum(remoteness, broad)]).T

    def raw_score(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        return np.maximum(near / far[..., 0], far[..., 1])

    def shelter(self, centres: np.ndarray, spreads: np.ndarray, level: float) -> Shelter:
        """One ball for each scale. Each cell takes the witnesses that serve its far side best."""
        witnesses, level = self._witnesses, max(level, 0.0) * (1 - 1e-9)
        lender, host, apart = witnesses.serving(centres, spreads)
        lenders = Witnesses(*(field[lender] for field in witnesses))
        held = np.maximum(apart, lenders.holds)
        lent, least = lenders.lent(held), self.state["least"]
        balls = [
            (lenders.centres, np.where(lent > least, held, np.inf)),
            (witnesses.centres[host], math.sqrt(level) * witnesses.reaches[host]),
        ]
        (ceiling, half), middles = self.state["broad"], self.state["middles"]
        if level < ceiling:
            length = np.full(len(centres), half * level / (ceiling - level) - 1e-9 * half)
            balls.append((middles[closest(centres.T, middles)[1]], length))
        anchors, reach = (np.stack(part, axis=1) for part in zip(*balls, strict=True))
        radius = level * np.maximum(lent, least)
        return Shelter.anywhere(centres, 0)._replace(radius=radius, anchors=anchors, reach=reach)

    def judge(self, candidates: Searched, around: Searched) -> tuple[np.ndarray, np.ndarray]:
        """Flagged rows are ranked by how alone they are: the mean distance to their three nearest
        rows, against the cut-offs of the two nearest witnesses. The filter need not bound this.
        """
        score, witnesses = self.weigh(candidates), self._witnesses
        cut_offs = np.maximum(witnesses.spacings, self.state["least"])
        flagged, remoteness = np.flatnonzero(score > 1), self.measures(candidates)[1][:, 1]
        for some in np.array_split(flagged, len(flagged) // _AT_ONCE + 1):
            apart = squared_distances(candidates.points[some].T, witnesses.centres)
            first = apart.argmin(axis=0)
            apart[first, np.arange(len(some))] = np.inf
            usual = np.sqrt(cut_offs[first]) * np.sqrt(cut_offs[apart.argmin(axis=0)])
            alone = candidates.distances[some, :3].mean(axis=1) / usual
            # Rows thin out along any tail, so more is usual far beyond the witnesses.
            isolation = alone / np.cbrt(np.maximum(remoteness[some], 1))
            power = np.where(alone > _LOOSE, 2 * _CLUMP_POWER, _CLUMP_POWER)
            ranked = np.maximum(isolation, score[some] ** power)
            score[some] = ranked.clip(np.nextafter(1, 2))
        return score, np.ones(len(score), bool)

    def clumped(self, candidates: Searched) -> np.ndarray:
        """Whether the row is remote, with neighbours as near as would pass in most places."""
        usual = max(np.median(self._witnesses.spacings), self.state["least"])
        remote = self.measures(candidates)[1][:, 1] > 1
        # The median, so that a clump of fewer than k rows is still called one.
        remote[remote] = np.median(candidates.distances[remote], axis=1) <= usual
        return remote

    @cached_property
    def _witnesses(self) -> Witnesses:
        return Witnesses(*(self.state[name] for name in Witnesses._fields))

    def _fixed_cut_off(self, sample: Sample, near: np.ndarray) -> float | None:
        """One cut-off for `near` everywhere, if a local one makes no sense."""
        if self.options.scale == "none" and np.count_nonzero(near) > len(near) / 2:
            # Distances are then lengths, and a cloud of noise must not vouch for itself.
            return min(sample.fence(near), _MOST_IN_OWN_UNITS * _quantile(near, 0.5))
        return fence.among_copies(near, sample.probes.points)


def _resolution(sample: Sample, near: np.ndarray, farthest: np.ndarray) -> float:
    """The least cut-off that the sample can prove, as a multiple of the local spacing.

    Once the table's spacing is under half the sample's, it rises to the k-th distance, which is
    the quickest to prove.
    """
    low, high = (_quantile(values, 1 - UNRESOLVED) / sample.shrink for values in (near, farthest))
    return min(high, low * max(0.5 / sample.shrink, 1)) if sample.coarse else 0.0


def _broad_curve(high_score: float, median: float) -> np.ndarray:
    """The score that `broad` tends to, and the distance at which it has half of that.

    In many columns ordinary rows score nearly 1 by `near`, and `broad` must rise sooner to count.
    """
    ceiling = min(_MOST_BROAD * high_score, high_score**_BROAD_POWER)
    return np.array([ceiling, median * math.sqrt(1 - high_score)])


def _tail(near: np.ndarray, slope: float) -> tuple[float, float]:
    """A high quantile's level among rows that are no copies, and the factor on to the cut-off.

    The share of a clean table's rows where the density is below some value is about proportional
    to that value, and distances go as the density to the power of -`slope`.
    """
    count = max(int(np.count_nonzero(near > _TINY)), 1)
    sparser = (1 - _high(count)) * count / fence.expected(_SHARE, len(near))
    return _high(count), max(max(sparser, _LEAST_SPARSER) ** slope, _LEAST_EXCESS)


def _high(count: int) -> float:
    return 1 - max(_HIGH, 1 / math.sqrt(count))


def _set_size(sample: Sample) -> int:
    """Probes in a witness's set. A clump is less than half of one, so in a wide table, which has
    fewer probes, sets are smaller too: or a cluster of a few percent would count as a clump.
    """
    return 2 * fence.FEW * len(sample.probes.rows) // min(len(sample.points), MOST_PROBES)


def _witnesses(
    points: np.ndarray, near: np.ndarray, size: int, excess: float, spread: float
) -> Witnesses:
    """Their spacings are what is usual, not yet cut-offs. Sets of copies reach over `spread`."""
    size = min(size, max(len(near) // 4, _SMALLEST_SET), len(near))
    centres, radii, spacings = summarise(points, near, size)
    radii = np.maximum(radii, _quantile(radii, _FLOOR, spread))
    spacings = np.maximum(spacings, _quantile(near, _FLOOR))
    remoteness = Witnesses(centres, spacings, radii, radii).measure(points)[1]
    # A set reaches far into a tail, so the distance from it grows more slowly than `near` does.
    factor = math.sqrt(max(_quantile(remoteness, _high(len(near))), 1)) * _ROOM * excess**0.3
    # A set that is wide for its spacing straddles clusters, and says nothing about what is between.
    compact = np.minimum(radii, _ROOM * _quantile(radii / spacings, 0.5) * spacings)
    return Witnesses(centres, spacings, _ROOM * factor * compact, factor * radii)


def _quantile(values: np.ndarray, level: float, default: float = 1.0) -> float:
    """Of the positive values, since copies say nothing about the spacing."""
    copies = np.count_nonzero(values <= _TINY)
    place = copies + int(level * (len(values) - copies - 1))
    return float(np.partition(values, place)[place]) if copies < len(values) else default


METHOD = Multiscale
