"""How a CSV file separates and quotes its cells. CleverCSV decides wherever there is a choice."""

import csv
import io
import re
from dataclasses import dataclass, replace
from typing import Any

from outsift.storage.errors import InputError
from outsift.storage.options import ReadOptions

MAX_ROW_BYTES = 1 << 20
SNIFFED_CHARACTERS = 1 << 15
DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
QUOTE_NAMES = {"double": '"', "single": "'", "none": ""}


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    quote: str = '"'  # Empty if quotes are ordinary text.
    escape: str = ""
    padded: bool = False  # Spaces after a delimiter are no part of the cell.


def split_rows(text: str, dialect: Dialect) -> Any:
    """A csv.reader: slower than Arrow, but it takes rows of uneven length, and padding."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
    return csv.reader(
        io.StringIO(text, newline=""),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape or None,
        skipinitialspace=dialect.padded,
    )


def find_dialect(text: str, options: ReadOptions) -> Dialect:
    """The dialect of a file that starts with this text."""
    head = text[:SNIFFED_CHARACTERS]
    candidates = [
        Dialect(delimiter, *quoting)
        for delimiter in _delimiters(head, options.delimiter)
        for quoting in _quotings(head, options.quote)
    ]
    dialect = _most_consistent(head, candidates) if len(candidates) > 1 else candidates[0]
    cells = (cell for row in split_rows(head, dialect) for cell in row[1:] if cell)
    indented = {cell[:2]: cell[0] == " " for cell in cells}
    padded = f" {dialect.quote}" in indented and 2 * sum(indented.values()) > len(indented)
    return replace(dialect, padded=padded or dialect.delimiter == " ")


def _delimiters(head: str, given: str | None) -> list[str]:
    if given is None:
        # Most text has spaces, so they are a candidate only where a line has nothing else.
        last_lines = head.strip().splitlines()[-2:]
        spaced = any(" " in line and not re.search("[,;\t|]", line) for line in last_lines)
        return [mark for mark in ",;\t|" + " " * spaced if mark in head] or [","]
    given = DELIMITER_NAMES.get(given, given)
    if len(given.encode()) != 1 or given in '"\r\n':
        raise InputError(f"--delimiter takes one character, 'tab' or 'space', not {given!r}.")
    return [given]


def _quotings(head: str, given: str | None) -> list[tuple[str, str]]:
    """The pairs of quote and escape character that the text may be using."""
    if given == "single" or given == "none":
        return [(QUOTE_NAMES[given], "")]
    if '\\"' in head:
        return [('"', "\\"), ('"', "")]
    if given is None and '"' not in head and re.search("[,;\t|\n]'", head):
        return [("'", ""), ('"', "")]
    return [('"', "")]


def _most_consistent(head: str, candidates: list[Dialect]) -> Dialect:
    """The candidate that gives the most regular rows and cells; the earlier one in a tie."""
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    ours = {SimpleDialect(c.delimiter, c.quote, c.escape): c for c in candidates}
    head = head.replace("\0", "")  # Its parser stops at a NUL.
    scores = ConsistencyDetector().compute_consistency_scores(head, list(ours))
    return ours[max(ours, key=lambda candidate: scores[candidate].Q or 0)]
