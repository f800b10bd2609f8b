"""CSV records hold each cell's text. Their fields say how to read that text as numbers."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outsift.storage.options import numbers_among
from outsift.storage.readers.convert import texts, to_arrow, to_numpy
from outsift.storage.readers.csv import times
from outsift.storage.readers.csv.numbers import (
    DECIMAL_POINT,
    MISSING,
    SPACES,
    keep,
    matches,
    read_numbers,
)

# Field metadata of CSV records.
DECIMAL_KEY = b"outsift.decimal"  # On columns of numbers: the decimal mark.
FORM_KEY = b"outsift.form"  # On scored dates, times and truths: the form of their Spelling.
MISSING_KEY = b"outsift.missing"  # The words of --missing, one a line.
SCORED_KEY = b"outsift.scored"
HEADER_KEY = b"outsift.header"  # The header cell, where the column's name differs from it.

TRUTH = "true/false"
TRUTHS = "(?i:true|false)"
# Any other cell that reads as 2**53 or more is a word, or a whole number that a float would round.
_VAST_FLOAT = "(?i:[-+]?(inf(inity)?|[0-9]+([.,][0-9]*|[.,]?[0-9]*e[-+]?[0-9]+)))"


@dataclass(frozen=True)
class Spelling:
    """How a column writes its values."""

    form: str  # A decimal mark, a form of dates or times, or TRUTH.
    also_missing: tuple[str, ...] = ()

    @classmethod
    def of(cls, field: pa.Field) -> "Spelling":
        words = field.metadata.get(MISSING_KEY, b"").decode().splitlines()
        return cls(field.metadata[DECIMAL_KEY].decode(), tuple(words))

    @cached_property
    def missing(self) -> frozenset[str]:
        return MISSING.union(self.also_missing)

    @cached_property
    def _missing_cells(self) -> pa.Array:
        return texts(self.missing)

    def present(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """The cells without surrounding spaces, and null where they say that a value is missing."""
        text = pc.utf8_trim(cells, SPACES)
        return keep(text, pc.invert(pc.is_in(text, self._missing_cells)))

    def read(self, cells: pa.ChunkedArray) -> np.ndarray:
        """Float64 values, with NaN for a missing value and +inf for a stray word."""
        with suppress(pa.ArrowInvalid):
            if DECIMAL_POINT.get(self.form) == ".":
                return self.without_missing(to_numpy(cells.cast(pa.float64())))
        text = self.present(cells)
        if times.is_time_form(self.form):
            values = times.read_times(text, self.form)
        elif self.form == TRUTH:
            values = to_numpy(keep(text, matches(text, TRUTHS)).cast(pa.bool_()))
        else:
            values = to_numpy(read_numbers(text, self.form))
        if np.count_nonzero(unread := np.isnan(values)) > text.null_count:
            words = unread & (to_numpy(matches(text, "(?i:[-+]?nan)").cast(pa.uint8())) == 0)
            values = np.where(words, np.inf, values)
        return self.without_missing(values)

    def without_missing(self, values: np.ndarray) -> np.ndarray:
        """Numbers match as numbers: --missing=-999 also means -999.0."""
        numbers = numbers_among(self.also_missing)
        return np.where(np.isin(values, numbers), np.nan, values) if numbers else values


def typed(table: pa.Table) -> pa.Table:
    """CSV records with their columns of numbers converted from text, where that loses nothing.

    Records of other formats come back as they are.
    """
    kinds = {f.name: narrowest_type(table[f.name], f) for f in table.schema if holds_numbers(f)}
    return converted(table, kinds)


def holds_numbers(field: pa.Field) -> bool:
    return DECIMAL_KEY in (field.metadata or ())


def narrowest_type(cells: pa.ChunkedArray, field: pa.Field) -> pa.DataType:
    """Int64, float64 or string: the first that loses nothing of these cells."""
    spelling = Spelling.of(field)
    values = spelling.read(cells)
    vast = spelling.present(cells.take(to_arrow(np.flatnonzero(np.abs(values) >= 2**53))))
    codes = SCORED_KEY not in field.metadata and pc.any(matches(cells, " *[0+][0-9]+ *")).as_py()
    if codes or not pc.all(matches(vast, _VAST_FLOAT), min_count=0).as_py():
        return pa.string()
    if len(vast) or (np.floor(values) < values).any():
        return pa.float64()
    points = pc.match_substring(spelling.present(cells), DECIMAL_POINT[spelling.form])
    return pa.float64() if pc.any(points).as_py() else pa.int64()


def converted(table: pa.Table, kinds: dict[str, pa.DataType]) -> pa.Table:
    for index, field in enumerate(table.schema):
        if kinds.get(field.name, pa.string()) != pa.string():
            values = pa.chunked_array([to_arrow(Spelling.of(field).read(table[index]))])
            values = keep(values, pc.invert(pc.is_nan(values))).cast(kinds[field.name])
            table = table.set_column(index, field.name, values)
    return table
