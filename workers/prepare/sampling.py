"""Choices of rows that never depend on how the input is split."""

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.options import MethodOptions

MOST_PROBES, _FEW_COLUMNS = 10_000, 16
_USUAL_VALUES, _MOST_VALUES = 2**21, 2**23
_PLACE = 29  # the bits that a float64 has more than a float32
_AUTO_ROWS, _OTHER_ROWS, _DENSE_ROWS = 2**18, 2**19, 2**21


def sample_size(total: int, width: int, options: MethodOptions, varying: int | None = None) -> int:
    """Of a table's `total` rows, those from which the model and the cover are made.

    Under `--scale auto` the sample's spacing is also the finest that counts. Any other scale gets
    a larger one, from which the table's own spacing is better foreseen.
    """
    rows = _AUTO_ROWS if options.scale == "auto" else _OTHER_ROWS
    # Each stage before the filter handles all of the sample, which in many columns adds up.
    # A constant column must change no score, so only `varying` ones count, in coarse steps.
    counted = 1 << (max(varying or width, 1) - 1).bit_length()
    if options.needs_dense_sample:
        rows = _DENSE_ROWS
    elif counted > _FEW_COLUMNS:
        rows = min(rows, max(_USUAL_VALUES // counted, 20_000))
    # Leaving out less than half of a table would save little.
    return min(total if total <= 2 * rows else rows, _MOST_VALUES // width)


def probe_count(rows: int, width: int) -> int:
    """Sampled rows that are searched. In many columns a search reads most rows, so fewer are."""
    affordable = max(5 * 10**9 // (rows * width), 2500) if width > 16 else rows
    return min(MOST_PROBES, 4_000_000 // width, affordable)


def shown_size(width: int) -> int:
    """Sampled rows that a result keeps, to stand for the table."""
    return min(10_000, 4_000_000 // width)


def spaced(size: int, total: int, start: int = 0, stop: int | None = None) -> np.ndarray:
    """The rows from `start` to `stop` that are in a sample of `size` of `total` rows, in order.

    The table is cut into `size` equal stretches, and each gives one row at random. So sorted
    input is covered evenly, and the work does not grow with the table.
    """
    stop = total if stop is None else stop
    if size >= total:
        return np.arange(start, stop)
    stretches = np.arange(max(start * size // total - 1, 0), min(stop * size // total + 2, size))
    first, after = stretches * total // size, (stretches + 1) * total // size
    rows = first + (fractions(stretches) * (after - first)).astype(np.int64)
    return rows[(rows >= start) & (rows < stop)]


def by_value(numbers: np.ndarray) -> np.ndarray:
    """The places of (n, d) rows, sorted by the sum of their values' ranks in their columns.

    Rows that are `spaced` in this order are the same however the rows and columns are shuffled or
    rescaled, and each kind of row gets close to its fair share of them. Rows with a gap or an
    infinity come last and are ranked apart, so that leaving them out moves no other row.
    """
    complete = np.isfinite(numbers).all(axis=1)
    if complete.all():
        return _by_ranks(numbers)
    parts = map(np.flatnonzero, (complete, ~complete))
    return np.concatenate([rows[_by_ranks(numbers[rows])] for rows in parts])


def _by_ranks(numbers: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(numbers), np.int64)
    for column in numbers.T:
        values = np.fmin(column, np.inf)  # Gaps go last.
        _add_ranks(values, _order(values), keys)
    return np.argsort(keys)


def _order(values: np.ndarray) -> np.ndarray:
    """As `np.argsort`. Widened, a float32 has room for its place, and sorting is far quicker."""
    if values.dtype != np.float32:
        return np.argsort(values)
    # With a place in it, an infinity would be NaN. These bounds leave the same room.
    bits = values.astype(np.float64).clip(-(2.0**128), 2.0**128).view(np.int64)
    bits |= np.arange(len(bits))
    bits.view(np.float64).sort()
    return bits & (2**_PLACE - 1)


@kernel
def _add_ranks(values: np.ndarray, order: np.ndarray, keys: np.ndarray) -> None:
    """Each with a fraction of its own, so that different rows hardly ever tie."""
    first, count = 0, len(order)
    for stop in range(1, count + 1):
        if stop == count or values[order[stop]] != values[order[first]]:
            rank = np.int64((first + fraction(first * count + stop)) * 2**24)
            for place in range(first, stop):
                keys[order[place]] += rank
            first = stop


def thinned(rows: np.ndarray, size: int, total: int) -> np.ndarray:
    """The places of those of `rows` that stay when about `size` of `total` such rows do."""
    return np.flatnonzero(fractions(rows) < size / max(total, 1))


def fractions(numbers: np.ndarray) -> np.ndarray:
    out = np.empty(len(numbers))
    _fractions(numbers.astype(np.int64), out)
    return out


@inline
def fraction(number: int) -> float:
    """A fixed pseudo-random value in [0, 1) for each number (SplitMix64)."""
    state = (np.uint64(number) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(state >> np.uint64(11)) / 2.0**53


@kernel
def _fractions(numbers: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(numbers)):
        out[i] = fraction(numbers[i])
