"""The space in which distances are measured: the columns that vary, centred and scaled."""

from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import kernel
from outsift.workers.prepare.scaling import robust_scale

# Values are clipped to this many units from the centre, so that sums of squares stay finite.
REACH = 1e140


class Encoder(NamedTuple):
    used: np.ndarray  # which of the scored columns vary
    centre: np.ndarray
    weights: np.ndarray  # 1 / unit

    @classmethod
    def fit(cls, sample: np.ndarray, low: np.ndarray, high: np.ndarray, scaled: bool) -> "Encoder":
        used = np.flatnonzero(high > low) if (high > low).any() else np.arange(1)
        sample = sample[:, used].astype(np.float64)
        units = robust_scale(sample, low[used], high[used]) if scaled else np.ones(len(used))
        centre = np.quantile(sample, 0.5, axis=0, method="lower")
        return cls(used, centre, 1 / np.clip(units, 1e-300, 1e300))

    def suits_float32(self, low: np.ndarray, high: np.ndarray) -> bool:
        """Whether weights, and differences between values, fit in float32 with room to spare."""
        return bool(np.abs(np.log10(self.weights)).max() < 15 and np.abs([low, high]).max() < 1e37)

    def admit(self, numbers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Finite rows of the scored columns as points: unscaled, so that no precision is lost."""
        if len(self.used) < numbers.shape[1]:
            numbers = numbers[:, self.used]
        points = np.ascontiguousarray(numbers, dtype)
        with np.errstate(over="ignore"):
            room = np.minimum(REACH / self.weights, 1e307)
        if len(points) and points.dtype == np.float64:
            largest = max(points.max(), -points.min())
            if largest > (room - np.abs(self.centre)).min():
                points = np.clip(points, self.centre - room, self.centre + room)
        return points

    def scaled(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) * self.weights

    def unscaled(self, positions: np.ndarray) -> np.ndarray:
        return positions / self.weights + self.centre

    def scaled_columns(self, columns: np.ndarray, start: int, stop: int) -> np.ndarray:
        """`scaled`, for a stretch of rows that are stored column by column."""
        out = np.empty((len(columns), stop - start))
        _scale(columns, start, self.centre, self.weights, out)
        return out


@kernel
def _scale(
    columns: np.ndarray, start: int, centre: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for j in range(len(out)):
        values, scaled, middle, weight = columns[j, start:], out[j], centre[j], weights[j]
        for i in range(len(scaled)):
            scaled[i] = (values[i] - middle) * weight
