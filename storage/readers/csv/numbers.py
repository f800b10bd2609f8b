"""Which CSV cells are numbers, and their values.

The patterns are written for both Python's re, which judges the first rows, and Arrow's RE2,
which converts whole columns.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset(
    spelling
    for word in (
        *("", "NA", "N/A", "n.a.", "NaN", "-NaN", "Null", "None", "Nil", "Missing", "<NA>", "\\N"),
        *("-", "--", "\u2013", "\u2014", "?", ".", "(null)"),
        *("#N/A", "#NA", "#NULL!", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?"),
    )
    for spelling in (word, word.lower(), word.upper())
)
SPACES = " \t\u00a0\u202f\u2009"
MINUS = "\u2212"
# A currency or percent sign beside a number is dropped: 12% reads as 12.
SYMBOL = f"[{SPACES}]*[$€£¥₹%][{SPACES}]*"
GAPS = f"'\u2019{SPACES}"
# A column's decimal mark is "." or ",". Where the first rows show neither, it is one of these two,
# under which a cell such as 1,234 is not guessed at.
UNCLEAR = LIKELY_POINT, NO_MARK = "point?", "none"
DECIMAL_POINT = {".": ".", ",": ",", LIKELY_POINT: ".", NO_MARK: "\x01"}
GROUPING = {".": f",{GAPS}", ",": f".{GAPS}", LIKELY_POINT: GAPS, NO_MARK: GAPS}
# The mark of an output that copies one file with decimal points, whose cells need no respelling.
OWN_POINT = "own point"
AMBIGUOUS = "[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*"


def number_pattern(mark: str) -> str:
    point = f"[{DECIMAL_POINT[mark]}]"
    group = f"[{GROUPING[mark]}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    if mark == ".":
        whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # India's lakh and crore.
    digits = f"(?:(?:{whole})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    amount = f"(?:{SYMBOL})?{digits}(?:{SYMBOL})?"
    sign = f"[-+{MINUS}]"
    return rf"(?:(?:{SYMBOL})?{sign}?{amount}|\({amount}\)|{amount}-|{sign}?(?i:inf|infinity))"


@cache
def _compiled(mark: str) -> re.Pattern[str]:
    return re.compile(number_pattern(mark))


def reads_as(cell: str, mark: str) -> bool:
    return _compiled(mark).fullmatch(cell) is not None


def is_number(cell: str) -> bool:
    return reads_as(cell, ".") or reads_as(cell, ",")


def is_ambiguous(cell: str) -> bool:
    return re.fullmatch(AMBIGUOUS, cell) is not None and is_number(cell)


def evident_mark(numbers: Iterable[str]) -> str | None:
    """The decimal mark of nearly all the cells that can be read only one way, if any can."""
    votes = [
        point
        for cell in numbers
        if ("." in cell or "," in cell) and (point := reads_as(cell, ".")) != reads_as(cell, ",")
    ]
    if is_many(min(sum(votes), len(votes) - sum(votes)), len(votes)):
        return NO_MARK
    return None if not votes else "." if 2 * sum(votes) >= len(votes) else ","


def is_many(count: int, total: int) -> bool:
    """Whether so many odd cells are a trait of their column, rather than slips."""
    return count > max(total / 10, 2) or 2 * count > total


def read_numbers(text: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Trimmed cells as float64, with null for those that are no number."""
    with suppress(pa.ArrowInvalid):  # Most cells need no respelling, which is slow.
        if DECIMAL_POINT[mark] == ".":
            return text.cast(pa.float64())
        if not pc.any(pc.match_substring(text, ".")).as_py():
            return pc.replace_substring(text, DECIMAL_POINT[mark], ".").cast(pa.float64())
    values = _respelled(text, mark)
    if values.null_count == text.null_count:
        return values
    # A cell that can be read only one way is read so, whatever its column's mark.
    unread = keep(text, values.is_null())
    clear = keep(unread, pc.invert(matches(unread, AMBIGUOUS)))
    return pc.coalesce(values, _respelled(clear, "."), _respelled(clear, ","))


def _respelled(text: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    text = keep(text, matches(text, number_pattern(mark)))
    text = pc.replace_substring_regex(text, f"{SYMBOL}|[{GROUPING[mark]})]|^\\+", "")
    text = pc.replace_substring_regex(text, f"[({MINUS}]|^(.+)-$", r"-\1")
    return pc.replace_substring(text, ",", ".").cast(pa.float64())


def with_mark(text: pa.Array, mark: str, wanted: str) -> pa.Array:
    """A column's cells, respelled where they are read by the other decimal mark than is wanted."""
    other, trimmed = "," if wanted == "." else ".", pc.utf8_trim(text, SPACES)
    foreign = matches(trimmed, number_pattern(other))
    if DECIMAL_POINT[mark] != other:
        foreign = pc.and_not(foreign, matches(trimmed, f"{number_pattern(wanted)}|{AMBIGUOUS}"))
    ungrouped = pc.replace_substring(text, wanted, "")
    return pc.if_else(foreign, pc.replace_substring(ungrouped, other, wanted), text)


def matches(text: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def keep(text: pa.ChunkedArray, where: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells, with null in place of the others."""
    return pc.if_else(where, text, pa.nulls(1, text.type)[0])
