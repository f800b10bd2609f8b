"""Robust units for the columns."""

import numpy as np

# The largest tenth of a column's deviations is capped, so that outliers cannot stretch its unit.
UNCAPPED = 0.9


def column_unit(ordered: np.ndarray, low: float, high: float) -> float:
    """A positive unit for a column, from its sampled values in order and the table's extremes.

    It is the capped mean distance from the median, over the values that differ from the median.
    Counting the others too would shrink the unit of a sparse column until it drowned the rest.
    """
    # Halves can be subtracted without overflow.
    halves, count = ordered / 2, len(ordered)
    middle = (halves[(count - 1) // 2] + halves[count // 2]) / 2
    # Each side rises from the middle, so a stable sort only has to merge the two.
    sides = [middle - halves[: count // 2][::-1], halves[count // 2 :] - middle]
    deviations = np.sort(np.concatenate(sides), kind="stable")
    differing = max(int(np.count_nonzero(deviations)), 1)
    cap = deviations[count - differing + int(UNCAPPED * (differing - 1))]
    # Where the sample shows one value only, the table's range is all there is to go by.
    half = float((np.minimum(deviations, cap) / differing).sum()) or float(high / 2 - low / 2)
    return min(max(2 * half, 1e-300), 1e300) if half > 0 else 1.0
