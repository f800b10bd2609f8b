"""Which CSV cells are numbers, and their values.

The patterns are written for both Python's re, which judges the first rows, and Arrow's RE2,
which converts whole columns.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache

import pyarrow as pa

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
# A column's decimal mark is "." or ",". Where the first rows show neither, it is one of these,
# which refuse a cell such as 1,234 instead of guessing.
LIKELY_POINT = "point?"
NO_MARK = "none"
DECIMAL_POINT = {".": ".", ",": ",", LIKELY_POINT: ".", NO_MARK: "\x01"}
GAPS = f"'\u2019{SPACES}"
GROUPING = {".": f",{GAPS}", ",": f".{GAPS}", LIKELY_POINT: GAPS, NO_MARK: GAPS}

# Field metadata of CSV records.
DECIMAL_KEY = b"outsift.decimal"  # On columns of numbers: the decimal mark.
MISSING_KEY = b"outsift.missing"  # The words of --missing, one a line.
SCORED_KEY = b"outsift.scored"  # Every cell is known to convert.
HEADER_KEY = b"outsift.header"  # The header cell, where the column's name differs from it.


def number_pattern(mark: str) -> str:
    point = f"[{DECIMAL_POINT[mark]}]"
    group = f"[{GROUPING[mark]}]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    if mark == ".":
        whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # India's lakh and crore.
    digits = f"(?:(?:{whole})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    amount = f"(?:{SYMBOL})?{digits}(?:{SYMBOL})?"
    sign = f"[-+{MINUS}]"
    return rf"(?:(?:{SYMBOL})?{sign}?{amount}|\({amount}\)|{sign}?(?i:inf|infinity))"


@cache
def _compiled(mark: str) -> re.Pattern[str]:
    return re.compile(number_pattern(mark))


def reads_as(cell: str, mark: str) -> bool:
    return _compiled(mark).fullmatch(cell) is not None


def is_number(cell: str) -> bool:
    return reads_as(cell, ".") or reads_as(cell, ",")


def evident_mark(numbers: Iterable[str]) -> str | None:
    """The decimal mark shown by most of the cells that can be read only one way."""
    votes = [
        point
        for cell in numbers
        if ("." in cell or "," in cell) and (point := reads_as(cell, ".")) != reads_as(cell, ",")
    ]
    return None if not votes else "." if 2 * sum(votes) >= len(votes) else ","


def stray_message(path: str, name: str, row: int, cell: str) -> str:
    """The error for a cell of a scored column that is no number. `row` counts from 0."""
    place = f"{path}: column {name!r} has {cell[:60]!r} in data row {row + 1:,}"
    if is_number(cell.strip(SPACES)):
        return (
            f"{place}, whose decimal mark is unclear or differs from the other rows'. "
            "Correct the cell, or give the mark with --decimal . or --decimal ,"
        )
    title = " If it is the header, skip the lines above it with --skip-rows." if row == 0 else ""
    return (
        f"{place}, which is not a number. Correct the cell, name the word with --missing, "
        f"or leave the column out with --exclude or --id.{title}"
    )


class StrayCell(ValueError):
    """Its arguments are the cell's position and text."""


def normalise(cells: pa.ChunkedArray, mark: str, missing: Collection[str]) -> pa.ChunkedArray:
    """Text cells respelled as plain numbers that Arrow can cast, with null for missing."""
    import pyarrow.compute as pc

    text = pc.utf8_trim(cells, SPACES)
    absent = pc.match_substring_regex(text, f"^(?:{'|'.join(map(re.escape, missing))})$")
    text = pc.if_else(absent, pa.nulls(1, text.type)[0], text)
    stray = pc.invert(pc.match_substring_regex(text, f"^{number_pattern(mark)}$"))
    if pc.any(stray).as_py():
        position = pc.indices_nonzero(stray)[0].as_py()
        raise StrayCell(position, cells[position].as_py())
    text = pc.replace_substring_regex(text, f"{SYMBOL}|[{GROUPING[mark]})]|^\\+", "")
    text = pc.replace_substring_regex(text, f"[({MINUS}]", "-")
    return pc.replace_substring(text, ",", ".")


def to_floats(cells: pa.ChunkedArray, mark: str, missing: Collection[str]) -> pa.ChunkedArray:
    """Text cells as float64. Most need no respelling, which is ten times slower than a cast."""
    import pyarrow.compute as pc

    if DECIMAL_POINT[mark] == ".":
        with suppress(pa.ArrowInvalid):
            absent = pc.is_in(cells, pa.array(sorted(missing), cells.type))
            return pc.if_else(absent, None, cells).cast(pa.float64())
    return normalise(cells, mark, missing).cast(pa.float64())


def spelling_of(field: pa.Field) -> tuple[str, Collection[str]]:
    """The decimal mark and the words for missing, of a column of CSV records."""
    extra = field.metadata.get(MISSING_KEY, b"").decode().split("\n")
    return field.metadata[DECIMAL_KEY].decode(), MISSING.union(extra)


def typed(table: pa.Table) -> pa.Table:
    """CSV records with their columns of numbers converted from text, where that loses nothing.

    Records of other formats come back as they are.
    """
    for index, field in enumerate(table.schema):
        if DECIMAL_KEY in (field.metadata or ()):
            table = table.set_column(index, field.name, _typed_column(table[index], field))
    return table


def _typed_column(cells: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    import pyarrow.compute as pc

    try:
        text = normalise(cells, *spelling_of(field))
        padded = pc.any(pc.match_substring_regex(text, "^0[0-9]+$")).as_py()
        if padded and SCORED_KEY not in field.metadata:
            return cells
        whole = pc.all(pc.match_substring_regex(text, "^-?[0-9]+$")).as_py()
        return text.cast(pa.int64() if whole else pa.float64())
    except (StrayCell, pa.ArrowInvalid):
        return cells
