"""Numbers, names and reasons as people read them."""

import math
from collections.abc import Sequence
from typing import Any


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
    if 10**digits <= abs(value) < 1e15 or (abs(value) < 1e15 and value == round(value)):
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}"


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


def contrast(value: float, usual: float) -> tuple[str, str]:
    """Both numbers, with enough digits to tell them apart."""
    ratio = max(abs(value), abs(usual)) / abs(value - usual) if value != usual else 1
    digits = min(max(math.ceil(math.log10(max(ratio, 1))) + 2, 4), 17)
    return number(value, digits), number(usual, digits)


def reason(kind: str, columns: Sequence[dict[str, Any]], width: int = 0) -> str:
    """A sentence from a flagged row's kind and columns, whose names are cut to `width`."""
    clauses = []
    for named in columns:
        value, usual = contrast(named["value"], named["usual"])
        clauses.append(f"{column(named['column'], width)} is {value} (usual nearby: {usual})")
    opening = "in a group" if kind == "group" else kind
    return f"{opening}: {'; '.join(clauses) or 'no single column stands out'}"
