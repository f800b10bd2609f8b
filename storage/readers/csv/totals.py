"""A spreadsheet's closing row of totals, which would otherwise be the table's worst outlier."""

import re
from collections.abc import Iterable

import numpy as np

# The label only decides whether the sums are worth checking, so it can be loose.
_LABEL = re.compile(rb"\b(?:tota+l|sum|som|gesamt)", re.IGNORECASE)
_ROUNDING = 1e-3  # Cells are often saved with fewer digits than were added up.


def ends_with_label(block: bytes) -> bool:
    last_line = block[-4096:].strip().splitlines()[-1:]
    return any(map(_LABEL.search, last_line))


def adds_up(last: np.ndarray, batches: Iterable[np.ndarray]) -> bool:
    """Whether `last`, the final row of these batches, is the sum of the others in some column."""
    sums, others_as_large = -last, -1
    with np.errstate(invalid="ignore", over="ignore"):
        for batch in batches:
            sums = sums + np.nansum(batch, axis=0)
            others_as_large += np.count_nonzero(np.abs(batch) >= np.abs(last), axis=0)
        return bool(np.any(np.isclose(sums, last, _ROUNDING, 0) & (others_as_large == 0)))
