"""Cut-offs that need no outlier share.

The logarithm of a neighbour distance has a roughly exponential tail, so two high order statistics
predict where a clean sample would end. Outliers bend that prediction upwards. It is therefore made
once for each number of top values set aside, and holds if most of those then lie beyond it.
"""

import numpy as np

# This many sampled rows are too few to be a population of their own.
FEW = 64
# Of the values that were set aside, the part that must lie beyond the fence for it to hold.
CONFIRMED = 0.75
# A fence lies at least this factor above the order statistic that it starts from.
MARGIN = 1.15


def fence(values: np.ndarray, share: float = 0.0005, gap: float = 2.0) -> float:
    """The value that about `share` of the rows would exceed if the sample held no outliers.

    More than `FEW` values could be a sparse cluster. They count as outliers only if their median
    is `gap` times the fence. Zeros, which copies give, are left out; with nothing else it is 0.
    """
    logs = -np.sort(-np.log(values[values > 0]))
    if not len(logs):
        return 0.0
    aside = np.arange(len(logs) // 16 + min(len(logs) // 8, 10) + 1)
    fences = _predict(logs, aside, share)
    beyond = np.searchsorted(-logs, -fences)
    plain = (beyond <= FEW) | (logs[beyond // 2] > fences + np.log(gap))
    found = beyond[plain & (beyond >= CONFIRMED * aside)].max(initial=0)
    # Some of those are the clean tail, which the last prediction has to see.
    outliers = np.clip(round(found - 1.5 * share * len(logs)), 0, aside[-1])
    return float(np.exp(max(fences[outliers], _lattice_edge(logs))))


def distance_fence(
    distances: np.ndarray, points: np.ndarray, share: float = 0.0005, gap: float = 2.0
) -> float:
    """A positive `fence` for the distances of (n, d) points, even if nearly all are copies."""
    copied = distances == 0
    limit = fence(distances, share, gap)
    if np.count_nonzero(~copied) > min(FEW, len(distances) // 8):
        return limit
    # The few other rows may all be outliers, so the copies have to say what is far.
    spread = np.sqrt((points[copied] - points[copied][0]).var(axis=0).sum())
    if spread > 0:
        return float(min(2 * spread, limit or np.inf))
    return float(distances[~copied].min(initial=1.0) / 2)


def _predict(logs: np.ndarray, aside: np.ndarray, share: float) -> np.ndarray:
    """Where the tail of the falling `logs` would end, for each count of values set `aside`."""
    room = (len(logs) - aside[-1]) // 2
    expected = max(share * len(logs), 0.5)
    upper = min(int(max(np.sqrt(len(logs)) / 2, 2 * expected)), room)
    lower = min(10 * upper, room)
    fall = logs[aside + upper] - logs[aside + lower]
    slope = fall / np.log((lower + 1) / (upper + 0.5))
    rise = slope * np.log((upper + 0.5) / expected)
    return logs[aside + upper] + np.maximum(rise, np.log(MARGIN))


def _lattice_edge(logs: np.ndarray) -> float:
    """Evenly spaced rows share one distance, and those at an edge have up to twice as much."""
    tied = max(len(logs) // 20, 3)
    shared = logs[tied:][logs[:-tied] - logs[tied:] < 1e-4]
    return float(shared[-1] + np.log(2)) if len(shared) else -np.inf
