"""Each column on a scale of its own, where equal steps are about equally surprising.

A skewed or long-tailed column is bent by asinh, which is linear near its origin and logarithmic far
from it. A price that is 1,000 times too low is then far away, and one 3 times too high is not.
"""

import math
from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.prepare.scaling import column_unit

# A bend is judged by how well it makes these quantiles of a column match a Gaussian's.
_LEVELS = np.linspace(0.02, 0.98, 49)
_GRID = np.linspace(-3, 3, 601)
_GAUSSIAN = np.interp(_LEVELS, [(1 + math.erf(z / 2**0.5)) / 2 for z in _GRID], _GRID)
# The bends that are tried, for values of up to 1. The first is as good as straight.
_BENDS = 2.0 ** np.r_[-20, :17][:, None]
# A column is bent around zero if it starts within this many times its range of it.
_NEAR_ZERO = 10
# Fewer values than this do not show the shape of a column's tails.
_FEWEST = 400
# One half of a skewed column is this many times as long as the other.
_SKEWED = 2.5
# Beyond this many units from the centre, values grow only with their logarithm. So they keep
# their order, and their squares fit float32.
_WILD = 1e6
_LARGEST = 1e300


class Warps(NamedTuple):
    """Standard value = (asinh((x - origin) * bend) - shift) * gain. Each field is (width,)."""

    origin: np.ndarray
    bend: np.ndarray  # 0 for a straight column, whose standard value is (x - origin) * gain
    shift: np.ndarray
    gain: np.ndarray

    def take(self, which: int | np.ndarray) -> "Warps":
        return Warps(*(field[which] for field in self))

    def apply(self, values: np.ndarray) -> np.ndarray:
        """The standard values of (..., width) values."""
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = values - self.origin
            bent = np.where(self.bend > 0, np.arcsinh(offsets * self.bend) - self.shift, offsets)
            return np.clip(bent * self.gain, -_LARGEST, _LARGEST)

    def undo(self, standard: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            bent = standard / self.gain
            return self.origin + np.where(
                self.bend > 0, np.sinh(bent + self.shift) / self.bend, bent
            )

    def tame(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each column that float32 arithmetic can handle."""
        with np.errstate(over="ignore"):
            room = np.where(self.bend > 0, _WILD**2, _WILD) / np.where(
                self.bend > 0, self.bend, self.gain
            )
            low, high = np.clip([self.origin - room, self.origin + room], -_LARGEST, _LARGEST)
        return low, high


def fit_warp(ordered: np.ndarray, low: float, high: float) -> tuple[float, float, float, float]:
    """One column's fields of `Warps`, from its sampled values and the table's extremes."""
    origin, bend = _best_bend(ordered)
    middle = len(ordered) // 2
    if not bend:
        return ordered[middle], 0.0, 0.0, 1 / column_unit(ordered, low, high)
    with np.errstate(over="ignore"):
        bent = np.arcsinh(np.clip((ordered - origin) * bend, -_LARGEST, _LARGEST))
    return origin, bend, bent[middle], 1 / column_unit(bent, bent[0], bent[-1])


def _best_bend(ordered: np.ndarray) -> tuple[float, float]:
    """The origin and the bend that make a column most nearly Gaussian; a bend of 0 for none."""
    # The extremes of a short column are left out, since they may be what is sought.
    spare = min(2, (len(ordered) - 1) // 2)
    places = (_LEVELS * len(ordered)).astype(int).clip(spare, len(ordered) - 1 - spare)
    quantiles = ordered[places].clip(-_LARGEST, _LARGEST)
    first, median, last = quantiles[:: len(quantiles) // 2].tolist()
    # Amounts are bent around zero, which turns products into sums. Zero means nothing special to
    # a column with both signs, or to one that stays far from it.
    origin = 0.0 if 0 <= max(first, -last) < _NEAR_ZERO * (last - first) else median
    if origin and not _long_tailed(ordered, np.diff(quantiles)):
        return 0.0, 0.0
    if np.count_nonzero(quantiles[1:] > quantiles[:-1]) < 2:
        return 0.0, 0.0
    size = max(quantiles[-1] - origin, origin - quantiles[0], 1 / _LARGEST)
    # Around the median, scattered noise could pass for a long tail in the outermost quantiles.
    inner = slice(1, -1) if origin else slice(None)
    quantiles, gaussian = quantiles[inner], _GAUSSIAN[inner]
    shapes = np.arcsinh((quantiles - origin) / size * _BENDS)
    shapes -= shapes.sum(axis=1, keepdims=True) / len(quantiles)
    # The share of each shape's variance that the Gaussian's quantiles explain.
    fits = np.square((shapes * gaussian).sum(axis=1)) / np.square(shapes).sum(axis=1)
    fits /= np.square(gaussian).sum()
    # A bend has to gain more than chance could.
    fits[0] += 3 / len(ordered)
    best = fits.argmax()
    return (origin, _BENDS[best, 0] / size) if best else (0.0, 0.0)


def _long_tailed(ordered: np.ndarray, steps: np.ndarray) -> bool:
    """Whether a bend around the median suits a column with these steps between its quantiles.

    It would squash outlying clusters, and gather scattered noise into what looks like clusters.
    """
    # A wide step that is not the outermost is the gap before a cluster.
    if len(ordered) < _FEWEST or steps.max() > max(steps[0], steps[-1]):
        return False
    # Each step outwards leads to a quantile four times as rare. In a long tail the steps grow
    # steadily; noise makes one jump, and then ends.
    places = len(ordered) // np.array([400, 100, 25, 6])
    outer, middle, inner = -np.diff(ordered[-1 - places] / 4 - ordered[places] / 4)
    # The outermost steps are left out, since either could be the jump to scattered noise.
    shorter, longer = sorted(steps[1:-1].reshape(2, -1).sum(axis=1))
    growing, steady = outer > middle, middle > 0 and 2 * (outer / middle) * inner > middle
    # One of the two signs is enough in a skewed column.
    return bool(growing or steady if longer > _SKEWED * shorter else growing and steady)


def standardise(
    numbers: np.ndarray, used: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (width, n) float32 standard values of the `used` columns of (n, d) rows, and a mask.

    `table` is (6, width): the fields of `Warps`, then the least and greatest plain value, which
    must be `tame`. The mask picks the rows with a value that is not plain, such as NaN.
    """
    if numbers.dtype != np.float32:
        numbers = numbers.astype(np.float64, copy=False)
    size, (step, stride) = numbers.itemsize, numbers.strides
    if step != size or stride < 0 or stride % size or not numbers.flags.aligned:
        numbers = np.array(numbers, order="F")
        stride = len(numbers) * size
    # Rows cut from a Fortran array are not contiguous to Numba, but each of their columns is.
    span = stride // size * (numbers.shape[1] - 1) + len(numbers)
    flat = np.lib.stride_tricks.as_strided(numbers, (span,), (size,), writeable=False)
    out, odd = np.empty((len(used), len(numbers)), np.float32), np.zeros(len(numbers), bool)
    _standardise(flat, used * (stride // size), table, out, odd)
    return out, odd


@kernel
def _standardise(
    flat: np.ndarray,  # the columns, one after another
    starts: np.ndarray,  # (width,) where each column starts
    table: np.ndarray,  # (6, width)
    out: np.ndarray,  # (width, n)
    odd: np.ndarray,  # (n,) out
) -> None:
    for j in range(len(starts)):
        values, standard = flat[starts[j] : starts[j] + len(odd)], out[j]
        origin, bend, shift, gain = table[0, j], table[1, j], table[2, j], table[3, j]
        low, high, slope, plain = table[4, j], table[5, j], bend if bend > 0 else gain, 0
        for i in range(len(standard)):
            standard[i] = (values[i] - origin) * slope
            plain += (low <= values[i]) & (values[i] <= high)
        if bend > 0:
            for i in range(len(standard)):
                standard[i] = (_asinh(standard[i]) - np.float32(shift)) * np.float32(gain)
        for i in range(len(standard) if plain < len(standard) else 0):
            if not low <= values[i] <= high:
                odd[i] = True
                standard[i] = _wild((values[i] - origin) * slope, bend > 0, shift, gain)


@inline
def _wild(offset: float, bent: bool, shift: float, gain: float) -> float:
    """A standard value in float64 arithmetic. NaN stays NaN."""
    if offset != offset:
        return offset
    size = min(abs(offset), _LARGEST)
    if bent:
        return (math.copysign(math.asinh(size), offset) - shift) * gain
    return math.copysign(size if size < _WILD else _WILD * (1 + math.log(size / _WILD)), offset)


@inline
def _asinh(value: np.float32) -> np.float32:
    """To within 1e-6. It uses only + * / and sqrt, so it is vectorised and the same on any CPU."""
    one = np.float32(1)
    bits = np.float32(abs(value) + np.sqrt(value * value + one)).view(np.int32)
    # The argument of the logarithm is 2**power * rest, with rest between sqrt(1/2) and sqrt(2).
    power = np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23)
    rest = np.int32(bits - (power << np.int32(23))).view(np.float32)
    ratio = (rest - one) / (rest + one)
    square = ratio * ratio
    series = np.float32(2 / 3) + square * (np.float32(2 / 5) + square * np.float32(2 / 7))
    log = ratio * (np.float32(2) + square * series)
    log += np.float32(np.int32(power)) * np.float32(math.log(2))
    return log if value >= 0 else -log
