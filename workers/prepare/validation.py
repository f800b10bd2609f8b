"""What a stretch of rows shows of its columns."""

from typing import NamedTuple

import numpy as np


class Checked(NamedTuple):
    low: np.ndarray  # (d,) the least finite value; inf if there is none
    high: np.ndarray
    gaps: np.ndarray  # (d,) missing values
    incomplete: int  # rows with a gap
    empty: int  # rows with nothing but gaps


def check(*bands: np.ndarray) -> Checked:
    """Of rows that come as (n, columns) bands; quickest in Fortran order."""
    low = np.concatenate([band.min(axis=0, initial=np.inf) for band in bands])
    high = np.concatenate([band.max(axis=0, initial=-np.inf) for band in bands])
    gaps, in_row = np.zeros(len(low), np.int64), np.zeros(len(bands[0]), np.uint16)
    columns = [column for band in bands for column in band.T]
    for j in np.flatnonzero(~np.isfinite(low) | ~np.isfinite(high)):
        values = columns[j]
        missing, finite = np.isnan(values), values[np.isfinite(values)]
        low[j], high[j] = finite.min(initial=np.inf), finite.max(initial=-np.inf)
        gaps[j] = np.count_nonzero(missing)
        in_row += missing
    counts = (
        (np.count_nonzero(in_row), np.count_nonzero(in_row == len(low))) if gaps.any() else (0, 0)
    )
    return Checked(low.astype(np.float64), high.astype(np.float64), gaps, *map(int, counts))
