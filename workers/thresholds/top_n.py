"""The N highest scores of many tables, ties to the earlier row, found from histograms alone.

A row's rank is a 128-bit key: its score's bits, then its inverted row number. Each round fixes a
few more leading bits of the N-th key.
"""

from typing import NamedTuple

import numpy as np

# Where each round's digit starts and how many bits it has. None straddles the two words.
_DIGITS = [(word + at, min(13, 64 - at)) for word in (0, 64) for at in range(0, 64, 13)]


class TopN(NamedTuple):
    wanted: int  # rows still to take from among those that share the fixed bits
    rounds: int = 0
    score_bits: int = 0
    row_bits: int = 0

    @classmethod
    def at(cls, score: float | None) -> "TopN":
        """The line that admits this score and higher ones; None admits nothing."""
        return cls(0, 0, int(np.float64(np.inf if score is None else score).view(np.uint64)))

    def histogram(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Counts of the next digit, among the rows that share the bits fixed so far."""
        at, bits = _DIGITS[self.rounds]
        high, low = _keys(scores, rows)
        if at >= 64:
            word, fixed = low[high == np.uint64(self.score_bits)], self.row_bits
        else:
            word, fixed = high, self.score_bits
        shift = 64 - at % 64 - bits
        digits = (word >> np.uint64(shift)) - np.uint64(fixed >> shift)
        return np.bincount(digits[digits < 2**bits].astype(np.int64), minlength=2**bits)

    def narrowed(self, histogram: np.ndarray) -> "TopN":
        """The next round's line; it is final once `wanted` is 0."""
        at, bits = _DIGITS[self.rounds]
        from_top = np.cumsum(histogram[::-1])
        if from_top[-1] < self.wanted:  # There are no more than that.
            return TopN(0)
        place = int(np.searchsorted(from_top, self.wanted))
        digit, surplus = len(histogram) - 1 - place, int(from_top[place]) - self.wanted
        key = (self.score_bits << 64 | self.row_bits) | digit << (128 - at - bits)
        wanted = int(histogram[digit]) - surplus if surplus else 0
        return TopN(wanted, self.rounds + 1, *divmod(key, 2**64))

    def admits(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        high, low = _keys(scores, rows)
        score, row = np.uint64(self.score_bits), np.uint64(self.row_bits)
        return (high > score) | ((high == score) & (low >= row))


def _keys(scores: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Floats that are not negative sort as their bits do; adding 0 turns -0.0 into 0.0.
    return (scores + 0.0).view(np.uint64), ~rows.astype(np.uint64)


def level_for(raw: np.ndarray, wanted: int, total: int, attempt: int) -> float:
    """A level that very probably leaves `wanted` of `total` rows above it, from a sample.

    Each further `attempt` is lower, and in the end -inf.
    """
    expected = wanted * len(raw) / total
    doubt = 3 * np.sqrt(expected) + 4 if len(raw) < total else 0
    place = int(np.ceil(expected + doubt)) * 3 ** max(attempt - 1, 0) + 1
    if place > len(raw):
        return -np.inf
    level = np.sort(raw)[-place]
    # Rows that tie with the level can be most of the table, so the first attempt does without.
    return float(np.nextafter(level, -np.inf) if attempt else level)
