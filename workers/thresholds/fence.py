"""Cut-offs that need no outlier share.

The logarithm of a neighbour distance has a roughly exponential tail, so a high quantile and the
tail's slope predict where a clean sample would end. The prediction changes smoothly with the data:
a few more outliers, or another sample, move it a little.
"""

import math

import numpy as np

# This many sampled rows are too few to be a population of their own.
FEW = 64
# A smaller factor than this between two distances means nothing.
MARGIN = 1.15
# A row at the edge of evenly spaced ones has its neighbours up to this many times as far away.
EDGE = 2.0
# The shares of the rows above the quantiles from which the tail is extended. Outliers raise the
# first, so deeper ones are tried too. Those could overlook a sparse cluster, so each step deeper
# must give a fence that is lower by the factor `_CAUTION`.
_ANCHORS = (0.005, 0.02, 0.08)
_CAUTION = 1.5
# A valley is looked for in windows that reach this part of their rank to either side. The values
# must fall this many times as steeply across one as the tail does.
_WINDOW, _STEEP = 0.15, 4
# More rows than this share are no noise.
_MOST_SCATTERED = 0.2
# A displaced group has at most this share of the rows, and lies this many times as far from the
# middle as the others reach.
_MOST_DISPLACED, _FAR = 0.04, 4
# Rows lie to one side of others if, in some column, nineteen in twenty of them do.
_LOPSIDED = 0.9
# The chance that a unit found from a few rows is too small even after `caution`.
_UNLUCKY = 0.003


def fence(values: np.ndarray, share: float, slope: float = 0.0) -> float:
    """The value that about `share` of the rows would exceed if the sample held no outliers.

    The tail is extended with a log-log slope of at least `slope`. Zeros, which copies give, are
    left out; with nothing else the fence is 0.
    """
    falling = np.sort(values[values > 0])[::-1]
    count, fences = len(falling), []
    if not count:
        return 0.0
    beyond = expected(share, count)
    for step, anchor in enumerate(_ANCHORS):
        upper = min(int(max(anchor * count, math.sqrt(count) / 2, 2 * beyond)), count // 4)
        lower = min(5 * upper + 2, 2 * count // 3)
        fall = math.log(falling[upper]) - math.log(falling[lower])
        rise = max(fall / math.log((lower + 1) / (upper + 0.5)), slope)
        rise = min(rise * math.log((upper + 0.5) / beyond), 100)
        fences.append(falling[upper] * max(math.exp(rise), MARGIN) * _CAUTION**step)
    return max(float(min(fences)), EDGE * spacing(values))


def expected(share: float, count: int) -> float:
    """How many clean rows may lie beyond a cut-off. A small table should seldom have even one."""
    return max(share * count, 0.3)


def caution(count: int) -> float:
    """The factor by which a unit found from so few rows may be too small, as in Student's t."""
    return max(_UNLUCKY ** (-1 / max(count - 1, 1)) / MARGIN, 1.0)


def scattered(distances: np.ndarray, points: np.ndarray, slope: float) -> np.ndarray:
    """Which of the (n, d) points are plainly noise, to be left out of what is learnt.

    A valley parts their neighbour distances from the others'. If they are many, they must also
    lie all around the others; to one side, they are a sparse cluster.
    """
    for cut in _valleys(distances, slope):
        beyond = distances > cut
        if np.count_nonzero(beyond) < FEW or _surrounds(points[beyond], points[~beyond]):
            return beyond
    return np.zeros(len(distances), bool)


def displaced(points: np.ndarray) -> np.ndarray:
    """Which of the (n, d) points form a small group that is like the rest, but far away.

    That is what a wrong unit or sign makes. A group that is much wider is a population of its own.
    """
    # Sorting is vectorised, and quicker than `np.median`.
    middle = np.sort(points.T)[:, [(len(points) - 1) // 2, len(points) // 2]].mean(axis=1)
    lengths = np.linalg.norm((points - middle).clip(-1e100, 1e100), axis=1)
    radius = np.quantile(lengths, 1 - _MOST_DISPLACED)
    beyond = lengths > _FAR * radius
    # Along a tail, more rows would lie half as far out.
    if not radius or 2 * np.count_nonzero(beyond) <= np.count_nonzero(lengths > _FAR / 2 * radius):
        return np.zeros(len(points), bool)
    ends = (np.quantile(points[some], [0.1, 0.9], axis=0) for some in (beyond, ~beyond))
    own, usual = (high - low for low, high in ends)
    return beyond & (2 * np.count_nonzero(own <= _FAR * usual) >= len(own))


def spacing(values: np.ndarray) -> float:
    """The least positive value that a twentieth of the rows share, as on a lattice; or 0."""
    ordered = np.sort(values[values > 0])
    tied = max(len(ordered) // 20, 3)
    shared = np.flatnonzero(ordered[tied:] < ordered[:-tied] * (1 + 1e-4))
    # A tie among the high values is more likely a repeated outlier.
    return float(ordered[shared[0]]) if len(shared) and 2 * shared[0] < len(ordered) else 0.0


def among_copies(distances: np.ndarray, points: np.ndarray) -> float | None:
    """A positive fence if nearly all the (n, d) points are copies, and otherwise None.

    The few other rows may then all be outliers, so the copies have to say what is far.
    """
    copied = distances == 0
    if np.count_nonzero(~copied) > min(FEW, len(distances) // 8):
        return None
    spread = math.sqrt((points[copied] - points[copied][0]).var(axis=0).sum())
    if spread > 0:
        return min(2 * spread, fence(distances, 0) or math.inf)
    return float(distances[~copied].min(initial=1.0) / 2)


def _valleys(distances: np.ndarray, slope: float) -> list[float]:
    """The distances, in rising order, at which there are far fewer rows than on either side."""
    logs = np.log(np.sort(distances[distances > 0])[::-1])
    ranks = np.arange(1, int(_MOST_SCATTERED * len(logs)) + 1)
    half = (_WINDOW * ranks).astype(int)
    outer, inner = ranks - 1 - half, ranks + half
    # The first few ranks vary more by chance.
    natural = np.maximum(_STEEP * slope * (2 * _WINDOW + 1 / ranks), math.log(_CAUTION))
    depth = (logs[outer] - logs[inner]) / natural
    cuts = []
    while depth.max(initial=0) > 1:
        deepest = depth.argmax()
        window = logs[outer[deepest] : inner[deepest] + 1]
        step = (window[:-1] - window[1:]).argmax()
        cuts.append(math.exp((window[step] + window[step + 1]) / 2))
        # The slopes of one valley are no valleys of their own.
        depth[deepest // 2 : 4 * deepest + 1] = 0
    return sorted(cuts)


def _surrounds(outer: np.ndarray, inner: np.ndarray) -> bool:
    """Whether, in every column, many of the outer points lie to each side of the inner ones."""
    offsets = outer - np.median(inner, axis=0)
    # A row that is level with the inner ones, as in a yes-or-no column, lies to neither side.
    sides = np.sign(offsets) * (np.abs(offsets) > np.quantile(np.abs(offsets), 0.9, axis=0) / 10)
    return bool((np.abs(sides.sum(axis=0)) <= _LOPSIDED * np.abs(sides).sum(axis=0)).all())
