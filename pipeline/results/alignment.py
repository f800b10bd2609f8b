"""Whether a frame's rows still stand where the run saw them.

Rows that have moved must be told from columns that the user has changed. The numbers of a moved
row turn up in another row, and those of a changed one do not.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from outsift.results import flagged
from outsift.storage.readers.convert import to_numpy
from outsift.stored import StoredRun

_FEWEST_RANKED = 8  # Fewer values are too often in the same order by chance.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class KnownRows:
    """The sampled and flagged rows, whose numbers the run stored."""

    rows: np.ndarray
    columns: dict[str, np.ndarray]

    @classmethod
    def of(cls, run: StoredRun) -> "KnownRows":
        parts = [(run.result / "sample").load("rows", "numbers")]
        if run.manifest.counts.flagged:
            parts.append(flagged.spread(run, len(parts[0]["rows"]), "rows", "numbers"))
        known = flagged.joined(parts)
        rows, first = np.unique(known["rows"], return_index=True)
        numbers = known["numbers"][first].T.astype(np.float64)
        return cls(rows, dict(zip(run.manifest.read_columns, numbers, strict=True)))

    def have_moved(self, rows: np.ndarray, table: pa.Table) -> bool:
        """`table` has scored columns of the frame's `rows`, which may be a part of them."""
        places = np.flatnonzero(np.isin(rows, self.rows))
        own = self.rows.searchsorted(rows[places])
        columns = [
            _Column(to_numpy(table[name]), places, self.columns[name][own])
            for name in table.column_names
            if any(holds(table[name].type) for holds in _NUMERIC)
        ]
        kept = [column for column in columns if column.is_kept()]
        changed = [column for column in columns if column not in kept]
        if not changed:
            return False
        keys = np.zeros(len(rows), np.uint64)
        for column in kept:
            keys = _mixed(keys, column.values)
        if any(column.is_rearranged(keys) for column in changed):
            return True
        # Rows that went to another partition cannot be found, but leave no column as it was.
        vouched = any(column.follows() and column.varies() for column in columns)
        return not vouched and any(c.differs.mean() > 0.5 and not c.follows() for c in changed)


_NUMERIC: tuple[Callable[[pa.DataType], bool], ...] = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_temporal,
)


class _Column:
    """A column's `values` in the frame, and those `stored` for the rows at some `places`."""

    def __init__(self, values: np.ndarray, places: np.ndarray, stored: np.ndarray) -> None:
        # A gap that was filled, or a value that was blanked, says nothing either way.
        both = np.isfinite(stored) & np.isfinite(values[places])
        self.values, self.places, self.stored = values, places[both], stored[both]
        self.found = values[self.places].astype(np.float64)
        self.differs = self.found != self.stored

    def is_kept(self) -> bool:
        return not self.differs.any() or (len(self.stored) >= _FEWEST_RANKED and self.follows())

    def follows(self) -> bool:
        """Whether the values rise with the stored ones, as after scaling, rounding or clipping."""
        order = np.argsort(self.stored)
        before, after = np.diff(self.stored[order]), np.diff(self.found[order])
        return bool(np.where(before > 0, after >= 0, after == 0).all())

    def varies(self) -> bool:
        return bool((self.found != self.found[:1]).any())

    def is_rearranged(self, keys: np.ndarray) -> bool:
        """Whether most values that left their row are in another, which has the same key."""
        lost = _mixed(keys[self.places], self.stored)[self.differs]
        others = np.delete(_mixed(keys, self.values), self.places[~self.differs])
        return bool(np.isin(lost, others).mean() > 0.5)


def _mixed(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Hashes that take in one more column."""
    keys = (keys ^ values.astype(np.float64).view(np.uint64)) * _MIXER
    return keys ^ (keys >> np.uint64(32))
