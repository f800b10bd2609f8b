"""From typed columns to the numbers that are scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from outsift.storage.options import ReadOptions
from outsift.storage.readers import vectors
from outsift.storage.readers.convert import to_numpy

_TEXT = (pa.string().id, pa.large_string().id)


@dataclass(frozen=True)
class Decoding:
    """What --missing names. It applies to typed files as it does to text."""

    missing_words: tuple[str, ...] = ()
    missing_numbers: tuple[float, ...] = ()

    @classmethod
    def of(cls, options: ReadOptions) -> "Decoding":
        return cls(options.missing or (), options.missing_numbers)

    def columns(self, table: pa.Table | pa.RecordBatch, names: Sequence[str]) -> list[np.ndarray]:
        """An (n,) array for each named column, and an (n, length) one for each vector."""
        cells = dict(zip(table.schema.names, table.columns, strict=True))
        return [
            self.column(cells[name])
            if own == [name]
            else self.masked(vectors.to_rows(name, cells[name], len(own)))
            for name, own in vectors.stored(names, cells)
        ]

    def column(self, cells: pa.Array | pa.ChunkedArray) -> np.ndarray:
        if cells.type.id in _TEXT:
            return self.masked(np.array([self._parse(text) for text in cells.to_pylist()], float))
        return self.masked(to_numpy(cells))

    def masked(self, values: np.ndarray) -> np.ndarray:
        """NaN in place of the numbers of --missing."""
        for number in self.missing_numbers:
            with np.errstate(over="ignore"):  # It is compared in the column's own precision.
                values = np.where(values == number, np.float32("nan"), values)
        return values

    def _parse(self, text: str | None) -> float:
        """A cell of a frame's column that mixes numbers with words. A stray word is infinite."""
        if text is None or not text.strip() or text.strip() in self.missing_words:
            return math.nan
        try:
            return float(text)
        except ValueError:
            return math.inf

    def matrix(self, records: pa.Table, names: Sequence[str]) -> np.ndarray:
        """The named columns as (n, d) float64."""
        return np.column_stack(self.columns(records, names)).astype(np.float64, copy=False)
