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
# A smaller factor than this between two distances means nothing.
MARGIN = 1.15
# A row at the edge of evenly spaced ones has its neighbours up to this many times as far away.
EDGE = 2.0


def fence(
    values: np.ndarray,
    share: float = 0.0005,
    *,
    gap: float = 2.0,
    slope: float = 0.0,
    least: float = MARGIN,
    most: float = np.inf,
) -> float:
    """The value that about `share` of the rows would exceed if the sample held no outliers.

    Many high values could be a sparse cluster, so the more there are, the farther their median
    must lie: up to `gap` times the fence. The tail is extended with a log-log slope of at least
    `slope`, by a factor between `least` and `most`. Zeros, which copies give, are left out; with
    nothing else the fence is 0.
    """
    logs = -np.sort(-np.log(values[values > 0]))
    if not len(logs):
        return 0.0
    aside = np.arange(len(logs) // 16 + min(len(logs) // 8, 10) + 1)
    starts, rises = _predict(logs, aside, share, slope)
    fences = starts + np.clip(rises, np.log(least), np.log(most))
    beyond = np.searchsorted(-logs, -fences)
    plain = logs[beyond // 2] > fences + np.log(np.clip(beyond / FEW, MARGIN, gap))
    found = beyond[plain & (beyond >= CONFIRMED * aside)].max(initial=0)
    # Some of those are the clean tail, which the last prediction has to see.
    outliers = np.clip(round(found - 1.5 * share * len(logs)), 0, aside[-1])
    return max(float(np.exp(fences[outliers])), EDGE * spacing(values))


def distance_fence(distances: np.ndarray, points: np.ndarray, **rule: float) -> float:
    """A positive `fence` for the distances of (n, d) points, even if nearly all are copies."""
    copied = distances == 0
    # A Gaussian's tail has a slope of about 1 / d; a small sample can show far less by luck.
    limit = fence(distances, slope=0.6 / points.shape[1], **rule)
    if np.count_nonzero(~copied) > min(FEW, len(distances) // 8):
        return limit
    # The few other rows may all be outliers, so the copies have to say what is far.
    spread = np.sqrt((points[copied] - points[copied][0]).var(axis=0).sum())
    if spread > 0:
        return float(min(2 * spread, limit or np.inf))
    return float(distances[~copied].min(initial=1.0) / 2)


def spacing(values: np.ndarray) -> float:
    """The least positive value that a twentieth of the rows share, as on a lattice; or 0."""
    ordered = np.sort(values[values > 0])
    tied = max(len(ordered) // 20, 3)
    shared = np.flatnonzero(ordered[tied:] < ordered[:-tied] * (1 + 1e-4))
    # A tie among the high values is more likely a repeated outlier.
    return float(ordered[shared[0]]) if len(shared) and 2 * shared[0] < len(ordered) else 0.0


def _predict(
    logs: np.ndarray, aside: np.ndarray, share: float, flattest: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each count set `aside` from the falling `logs`: a high one, and the rise to the end."""
    room = (len(logs) - aside[-1]) // 2
    # Even a small clean table should seldom have a row flagged.
    expected = max(share * len(logs), 0.3)
    upper = min(int(max(np.sqrt(len(logs)) / 2, 2 * expected)), room)
    lower = min(10 * upper, room)
    fall = logs[aside + upper] - logs[aside + lower]
    slope = np.maximum(fall / np.log((lower + 1) / (upper + 0.5)), flattest)
    return logs[aside + upper], slope * np.log((upper + 0.5) / expected)
