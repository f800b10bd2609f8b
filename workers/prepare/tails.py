"""Where each column's ordinary values end.

One impossible value is easily lost among the small differences of many other columns. So the part
of a value that lies past the end counts again, measured by how quickly that tail thins out.
"""

import math

import numpy as np

from outsift.workers.prepare.faults import ENOUGH, RARE

# About this share of a clean table's rows have a value past the low end of some column, and as many
# past a high end.
_PAST = 0.001
# No tail is taken to thin out by a factor of e within less than this, in standard units.
_SHARPEST = 0.05


def fit_tails(ordered: np.ndarray, width: int) -> tuple[float, float, float, float]:
    """The low and high end of a column's standard values, and the extra weight past each."""
    count = len(ordered)
    if count < ENOUGH:
        return 0.0, 0.0, 0.0, 0.0
    outer = max(int(RARE * count), math.isqrt(count) // 5, 2)
    inner = 4 * outer
    body = ordered[outer:-outer]
    steps = np.count_nonzero(body[1:] > body[:-1])
    # In a column of few values, such as a count, the tail goes on in steps of their spacing.
    least = max(float(body[-1] - body[0]) / steps, _SHARPEST) if steps else 1.0
    below = max(float(ordered[inner] - body[0]) / math.log(4), least)
    above = max(float(body[-1] - ordered[-1 - inner]) / math.log(4), least)
    falls = math.log(outer / count * width / _PAST)
    # Distances between ordinary rows grow with the root of the number of columns.
    weight = math.sqrt(width) / 3
    return body[0] - falls * below, body[-1] + falls * above, weight / below, weight / above
