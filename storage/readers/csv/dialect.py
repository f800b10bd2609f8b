"""Asking DuckDB how a CSV file separates and quotes its cells."""

import csv
import io
import re
import tempfile
from functools import cache
from typing import Any

from outsift.storage.errors import InputError
from outsift.storage.readers.csv.blocks import MAX_ROW_BYTES, Dialect

DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
SNIFF_LINES = 200


def split_rows(text: str, dialect: Dialect) -> Any:
    """A csv.reader: slower than Arrow, but it takes rows of any length."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
    return csv.reader(
        io.StringIO(text, newline=""),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote,
        escapechar=dialect.escape,
        skipinitialspace=dialect.padded,
    )


def find_dialect(text: str, delimiter: str | None) -> Dialect:
    """The dialect of a file that starts with this text."""
    delimiter = DELIMITER_NAMES.get(delimiter or "", delimiter)
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter takes one character, 'tab' or 'space', not {delimiter!r}.")
    lines = [line for line in re.split(r"\r\n?|\n", text) if line.strip()][:SNIFF_LINES]
    found = _sniff(lines, delimiter)
    if delimiter is None:
        found = _reconsider(found, lines)
    dialect = found or Dialect(delimiter or ",")
    padded = dialect.delimiter == " " or re.search(f'[^ ]{re.escape(dialect.delimiter)} +"', text)
    # An apostrophe or backslash is far more often text than syntax, so each must show itself.
    single = dialect.quote == "'" and not any(line.count("'") % 2 for line in lines)
    escape = "\\" if dialect.escape == "\\" and '\\"' in text else None
    return Dialect(dialect.delimiter, "'" if single else '"', escape, bool(padded))


def _reconsider(found: Dialect | None, lines: list[str]) -> Dialect | None:
    """Ask again where DuckDB is known to go wrong."""
    body = lines[len(lines) // 2 :]
    # Rows of uneven length, such as a footer, make it settle for a single column.
    found = found or _sniff(lines, None, lenient=True) or _sniff(body, None, lenient=True)
    # It prefers the delimiter that gives most columns, which a decimal comma does in 1,5;2,5.
    # It never tries spaces.
    for delimiter in ";\t" if found else ";\t ":
        if (not found or found.delimiter == ",") and all(delimiter in line for line in body):
            other = _sniff(lines, delimiter)
            if other and _splits_first_row(other, found, lines[0]):
                return other
    return found


def _splits_first_row(dialect: Dialect, rival: Dialect | None, line: str) -> bool:
    return dialect.delimiter in line or (rival is not None and rival.delimiter not in line)


def _sniff(lines: list[str], delimiter: str | None, lenient: bool = False) -> Dialect | None:
    """DuckDB's verdict, or None if it finds no more than one column."""
    import duckdb

    # The query has no parameters, because binding them makes DuckDB import pandas.
    settings = "all_varchar=true" + (", null_padding=true, ignore_errors=true" if lenient else "")
    if delimiter:
        settings += f", delim={_literal(delimiter)}"
    with tempfile.TemporaryDirectory() as folder, _database().cursor() as cursor:
        path = f"{folder}/sample.csv"
        with open(path, "wb") as file:
            file.write("\n".join([*lines, ""]).encode())
        query = "SELECT Delimiter, Quote, Escape, len(Columns) FROM sniff_csv"
        try:
            *marks, width = cursor.execute(f"{query}({_literal(path)}, {settings})").fetchone()
        except duckdb.Error:
            return None
    return Dialect(*marks) if width > 1 else None


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@cache
def _database() -> Any:
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**offline, "threads": 1})
