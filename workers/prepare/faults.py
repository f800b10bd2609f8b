"""Cells that condemn their row without a search."""

import re
from typing import NamedTuple

import numpy as np

from outsift.workers.prepare.kinds import Kind

# Values held by a smaller share of the rows are exceptions, not a population of their own.
RARE = 0.002
# A column with fewer sampled values says too little about which values are possible.
ENOUGH = 30
_RARE_ANSWER = 0.025  # as a share of the rows
# A value that fills more of a column is its usual one, not a placeholder.
_MOST_UNKNOWN = 0.4
# A placeholder lies this many times the other values' range away from them.
_GAP, _VAST = 3, 1000
_FEWEST = 4  # rows that share a placeholder, unless it is a customary one
# Values that people type for "unknown": nines, and the limits of integer types.
_CUSTOMARY = re.compile(r"-?(99+0?(\.9+)?|255|3276[78]|65535|214748364[78]|4294967295)")


class Faults(NamedTuple):
    """Each pair of arrays lists columns, by their places among all d, and a value for each."""

    placeholder_columns: np.ndarray
    placeholder_values: np.ndarray
    constant_columns: np.ndarray
    constant_values: np.ndarray

    @classmethod
    def of(cls, placeholders: list[tuple[int, float]], constants: dict[int, float]) -> "Faults":
        return cls(
            np.array([column for column, _ in placeholders], np.int64),
            np.array([value for _, value in placeholders], np.float64),
            np.array(list(constants), np.int64),
            np.array(list(constants.values()), np.float64),
        )

    def kinds(self, numbers: np.ndarray) -> np.ndarray:
        """The `Kind` of fault in each cell of (n, d) rows, or 0."""
        kinds = np.zeros(numbers.shape, np.uint8, order="F")
        values, usual = numbers[:, self.constant_columns], self.constant_values
        kinds[:, self.constant_columns] = ((values < usual) | (values > usual)) * Kind.EXCEPTION
        for column, value in zip(self.placeholder_columns, self.placeholder_values, strict=True):
            kinds[numbers[:, column] == value, column] = Kind.PLACEHOLDER
        kinds[np.isinf(numbers)] = Kind.INVALID
        return kinds


def find_constants(
    columns: dict[int, np.ndarray], low: np.ndarray, high: np.ndarray
) -> dict[int, float]:
    """The one value of each column that has only one, exceptions aside.

    `columns` holds sampled values in order, and `low` and `high` the table's extremes. In a wide,
    sparse table many rows have some rare value. There, none is an exception.
    """
    constants, exceptions = {}, 0.0
    for j, ordered in columns.items():
        count, usual = len(ordered), ordered[len(ordered) // 2]
        others = count - ordered.searchsorted(usual, "right") + ordered.searchsorted(usual)
        if count < ENOUGH or others > max(RARE * count, 1):
            continue
        # Another value that the sample missed is about as rare as one that it holds once.
        exceptions += max(others, high[j] > low[j])
        if (low[j], high[j]) != (0, 1):  # A rare yes in a yes-or-no column is no fault.
            constants[j] = usual
    rows = max(map(len, columns.values()), default=0)
    return constants if exceptions <= max(RARE * rows, 2) else {}


def find_rare_yeses(columns: dict[int, np.ndarray], low: np.ndarray, high: np.ndarray) -> list[int]:
    """The yes-or-no columns in which one answer is too rare to have a normal of its own.

    Its rows would all look remote. In a wide, sparse table such answers are common, and count.
    """
    shares = {j: ordered.mean() for j, ordered in columns.items() if (low[j], high[j]) == (0, 1)}
    rare = {
        j: min(share, 1 - share)
        for j, share in shares.items()
        if min(share, 1 - share) <= _RARE_ANSWER and np.isin(columns[j], (0, 1)).all()
    }
    return list(rare) if sum(rare.values()) <= _RARE_ANSWER else []


def find_placeholders(ordered: np.ndarray) -> list[float]:
    """Values that many rows share, and that lie far outside the column's other values."""
    least = max(int(RARE * len(ordered)), _FEWEST)
    shared = ordered[least - 1 :][ordered[least - 1 :] == ordered[: -least + 1]]
    # In a small table, one -999 is already a fair share of the rows.
    ends = [v for v in ordered[[0, -1]] if abs(v) > 900 and _is_customary(v) and least == _FEWEST]
    if len(ordered) < ENOUGH or not len(shared) + len(ends):
        return []
    piles = np.unique(np.r_[shared, ends])
    below = _piles_below(ordered, piles)
    above = _piles_below(-ordered[ordered > max(below, default=-np.inf)][::-1], -piles[::-1])
    return below + [-value for value in above]


def _piles_below(ordered: np.ndarray, piles: np.ndarray) -> list[float]:
    """The placeholders among the first few of the rising `piles`, which are shared values."""
    found: list[float] = []
    piled = 0
    for number, value in enumerate(piles[:3].tolist(), 1):
        stop = ordered.searchsorted(value, "right")
        piled += stop - ordered.searchsorted(value)
        if not 0 < stop <= _MOST_UNKNOWN * len(ordered):
            break
        # With many other values around them, the piles belong to a cluster of rounded values.
        others = ordered[stop:]
        if 2 * piled > stop and (_far_below(value, others) or _is_minus_one(value, stop, others)):
            found = piles[:number].tolist()
    return found


def _far_below(value: float, others: np.ndarray) -> bool:
    """Whether the gap up to the other values, which are in order, is too wide to be natural."""
    spare = max(int(RARE * len(others)), 2)
    first, last = float(others[spare]), float(others[-1 - spare])
    gap, few = first - value, np.count_nonzero(others[1:] > others[:-1]) < ENOUGH / 2
    # Among a few distinct values, such as codes or prices, wide gaps are usual.
    if _is_customary(value):  # It only has to have the wrong sign, or to be well out of the way.
        least = max(abs(value) / _GAP, few * _GAP * (last - first))
        if value < 0 <= first or gap > least:
            return True
    # A value of many digits was more likely measured than typed.
    typed = float(f"{value:.5g}") == float(f"{value:.7g}")
    return not few and gap > (_GAP if typed else _VAST) * (last - first)


def _is_minus_one(value: float, count: int, others: np.ndarray) -> bool:
    """Whether a few rows hold -1 among positive amounts. Next to a 0 it would be a level."""
    return value == -1 and count <= len(others) / 4 and 0 < others[0] < others[-1]


def _is_customary(value: float) -> bool:
    return any(_CUSTOMARY.fullmatch(f"{value:.{digits}g}") for digits in (5, 7, 10))
