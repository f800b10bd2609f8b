"""The map from the user's columns to the search space, and back.

A row of `numbers` becomes a *point*. The distance between two points is the length of their
difference times `weights`: subtracting before scaling keeps large offsets harmless. Methods see
*positions*, which are points centred and scaled, in float64.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from outsift.workers.prepare.kinds import SEARCHED, Kind
from outsift.workers.prepare.scaling import robust_scale

# Values are clipped to this many units from the centre, so that sums of squares stay finite.
REACH = 1e140


class Columns(NamedTuple):
    """What is known of the scored columns from all rows."""

    low: np.ndarray  # (d,) the least finite value; inf if there is none
    high: np.ndarray
    single: bool  # whether float32 holds every value
    vectors: Sequence[Sequence[int]] = ()  # sets of columns that share one unit


class Encoded(NamedTuple):
    points: np.ndarray  # (n, width) in Fortran order; any finite values where there is no point
    kinds: np.ndarray  # (n,) uint8: SEARCHED, a fault, or UNSCORED


class Encoder:
    """What it makes of a row depends on that row alone, and is the same to the last bit."""

    def __init__(self, state: dict[str, np.ndarray]) -> None:
        self.state = state  # all that was fitted; it is stored with the run
        self.used = state["used"]  # (width,) the columns that vary, one for each coordinate
        self.centre, self.weights = state["centre"], state["weights"]

    @classmethod
    def fit(cls, sample: np.ndarray, columns: Columns, scale: str) -> "Encoder":
        """From (n, d) sampled rows, gaps and infinities included, for a `--scale`."""
        low, high = columns.low, columns.high
        used = np.flatnonzero(high > low) if (high > low).any() else np.arange(1)
        sample = sample[np.isfinite(sample).all(axis=1)][:, used].astype(np.float64)
        sample = sample if len(sample) else np.zeros((1, len(used)))
        scaled = scale != "none"
        units = robust_scale(sample, low[used], high[used]) if scaled else np.ones(len(used))
        weights = 1 / np.clip(units, 1e-300, 1e300)
        centre = np.quantile(sample, 0.5, axis=0, method="lower")
        roomy = np.abs(np.log10(weights)).max() < 15 and np.abs([low, high]).max() < 1e37
        narrow = np.array(columns.single and roomy)
        return cls({"used": used, "centre": centre, "weights": weights, "narrow": narrow})

    def point_type(self, columns: Columns | None = None) -> np.dtype:
        """The type of the fitted table's points, or of those of new rows with these `columns`."""
        fits = columns is None or (columns.single and np.abs(columns[:2]).max() < 1e37)
        return np.dtype(np.float32 if self.state["narrow"] and fits else np.float64)

    def encode(self, numbers: np.ndarray, dtype: np.dtype) -> Encoded:
        """(n, d) rows in any memory order, as points of a `point_type`."""
        kinds = np.full(len(numbers), SEARCHED, np.uint8)
        points = np.array(numbers[:, self.used], dtype, order="F")
        if not np.isfinite(numbers).all():
            kinds[np.isnan(numbers).any(axis=1)] = Kind.UNSCORED
            kinds[np.isinf(numbers).any(axis=1)] = Kind.INVALID
            points[kinds != SEARCHED] = self.centre
        if dtype == np.float64:
            with np.errstate(over="ignore"):
                room = np.minimum(REACH / self.weights, 1e307)
            np.clip(points, self.centre - room, self.centre + room, out=points)
        return Encoded(points, kinds)

    def positions(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) * self.weights

    def decode(self, positions: np.ndarray) -> np.ndarray:
        """(n, width) positions as values of the `used` columns, in the user's units."""
        return positions / self.weights + self.centre
