"""Numbers and names as people read them."""

import math
from collections.abc import Sequence

import numpy as np

NAME_WIDTH = 40


def plain(value: object, width: int = 0) -> str:
    """One line of at most `width` characters, with control characters spelled out."""
    text = str(value)[: width + 1] if width else str(value)
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return text[: width - 3] + "..." if 0 < width < len(text) else text


def column(name: str, width: int = 0) -> str:
    """An array's columns are named 0, 1, 2, which alone would read as values."""
    return "column " * name.isdecimal() + plain(name, width)


def number(value: float, digits: int = 4) -> str:
    comma = "," if abs(value) >= 9999.5 else ""  # Four digits may be a year.
    if abs(value) < 1e15 and (abs(value) >= 10**digits - 0.5 or value == round(value)):
        return f"{value:{comma}.0f}"
    return f"{value:{comma}.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Never 0% or 100% unless it is exactly that."""
    rest = min(share, 1 - share)
    decimals = max(1 - math.floor(math.log10(100 * rest)), 0) if rest > 0 else 0
    return f"{100 * share:.{decimals}f}%"


def listed(items: Sequence[str], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def exact(value: float, single: bool) -> str:
    """With the digits that would be typed to mean this very value, in float32 if it is `single`."""
    short = single and (value % 1 or abs(value) > 1e15)
    return str(np.float32(value) if short else float(value)).removesuffix(".0")


def contrast(values: np.ndarray, usual: np.ndarray) -> tuple[list[str], list[str]]:
    """Values and the ones expected, with enough digits to tell each pair apart."""
    with np.errstate(all="ignore"):
        ratios = np.fmax(np.abs(values), np.abs(usual)) / np.abs(values - usual)
        digits = np.ceil(np.log10(np.nan_to_num(ratios, nan=1, posinf=1))) + 2
    digits = digits.clip(3, 16).astype(int)
    found = map(number, values.tolist(), (digits + 1).tolist())
    return list(found), list(map(number, usual.tolist(), digits.tolist()))
