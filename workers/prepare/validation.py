"""Which rows of a block can be scored."""

from typing import NamedTuple

import numpy as np

# NumPy reduces long rows far faster than short ones, so rows are laid side by side first.
_SIDE_BY_SIDE = 1024


class Checked(NamedTuple):
    skipped: np.ndarray  # places of the rows with a missing or infinite value
    missing: np.ndarray  # such values in each column
    low: np.ndarray  # extremes of the other rows
    high: np.ndarray


def check(numbers: np.ndarray) -> Checked:
    low, high = _extremes(numbers)
    if np.isfinite([low, high]).all():
        return Checked(np.zeros(0, np.int64), np.zeros(len(low), np.int64), low, high)
    places, columns = np.divmod(np.flatnonzero(~np.isfinite(numbers)), len(low))
    skipped = places[np.diff(places, prepend=-1) > 0]
    missing = np.bincount(columns, minlength=len(low))
    return Checked(skipped, missing, *_extremes(np.delete(numbers, skipped, axis=0)))


def _extremes(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    width = numbers.shape[1]
    fold = max(1, _SIDE_BY_SIDE // width)
    whole = len(numbers) // fold * fold

    def reduce(function: np.ufunc, initial: float) -> np.ndarray:
        folded = function.reduce(numbers[:whole].reshape(-1, fold * width), initial=initial)
        rest = np.concatenate([folded.reshape(fold, width), numbers[whole:]])
        return function.reduce(rest).astype(np.float64)

    return reduce(np.minimum, np.inf), reduce(np.maximum, -np.inf)
