"""What a stretch of rows shows of its columns."""

from typing import NamedTuple

import numpy as np


class Checked(NamedTuple):
    low: np.ndarray  # (d,) the least finite value; inf if there is none
    high: np.ndarray
    gaps: np.ndarray  # (d,) missing values
    incomplete: int  # rows with a gap
    empty: int  # rows with nothing but gaps


def check(numbers: np.ndarray) -> Checked:
    """Of (n, d) rows; quickest in Fortran order."""
    low, high = numbers.min(axis=0, initial=np.inf), numbers.max(axis=0, initial=-np.inf)
    gaps, in_row = np.zeros(len(low), np.int64), np.zeros(len(numbers), np.uint16)
    for j in np.flatnonzero(~np.isfinite(low) | ~np.isfinite(high)):
        values = numbers[:, j]
        missing, finite = np.isnan(values), values[np.isfinite(values)]
        low[j], high[j] = finite.min(initial=np.inf), finite.max(initial=-np.inf)
        gaps[j] = np.count_nonzero(missing)
        in_row += missing
    counts = (
        (np.count_nonzero(in_row), np.count_nonzero(in_row == len(low))) if gaps.any() else (0, 0)
    )
    return Checked(low.astype(np.float64), high.astype(np.float64), gaps, *map(int, counts))
