"""A mean and a standard deviation that are the same however the values are divided up."""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np

_LOWEST_EXPONENT, _HALF = -1074, 2**26
Sums = tuple[int, str, str]  # a count, and the exact sums of the values and their squares, as text


def sums(values: np.ndarray) -> Sums:
    return len(values), str(_exact_sum(values)), str(_exact_sum(np.square(values)))


def added(parts: Iterable[Sums]) -> Sums:
    counts, totals, squares = zip((0, "0", "0"), *parts, strict=True)
    return sum(counts), str(sum(map(Fraction, totals))), str(sum(map(Fraction, squares)))


def moments(whole: Sums) -> tuple[float, float]:
    """The mean, and the standard deviation with n - 1 degrees of freedom."""
    count, total, squares = whole[0], Fraction(whole[1]), Fraction(whole[2])
    # The squares were rounded, which leaves this much variance in values that are all the same.
    scatter = squares - total * total / count
    scatter = scatter if scatter > squares / 2**50 else Fraction(0)
    return float(total / count), float(scatter / max(count - 1, 1)) ** 0.5


def _exact_sum(values: np.ndarray) -> Fraction:
    """Of up to 2**26 values. Half mantissas of one exponent add up without rounding."""
    mantissas, exponents = np.frexp(values)
    upper, lower = np.divmod(mantissas * 2.0**53, _HALF)
    halves = [np.bincount(exponents - _LOWEST_EXPONENT, half) for half in (upper, lower)]
    total = sum(
        (int(halves[0][place]) * _HALF + int(halves[1][place])) << int(place)
        for place in np.flatnonzero(halves[0])
    )
    return Fraction(total, 2 ** (53 - _LOWEST_EXPONENT))
