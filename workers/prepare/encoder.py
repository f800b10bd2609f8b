"""The map from the user's columns to the search space, and back.

A row of `numbers` becomes a *point*. The distance between two points is the length of their
difference times `weights`: subtracting before scaling keeps large offsets harmless. Methods see
*positions*, which are points centred and scaled, in float64.

Under `--scale robust` and `none`, a point is the row's own values. Under `auto` each column is
warped to *standard values*, and those are mixed into coordinates that need no further scaling.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from outsift.workers.prepare.faults import (
    Faults,
    find_constants,
    find_placeholders,
    find_rare_yeses,
)
from outsift.workers.prepare.gaps import Donors, fit_with_gaps
from outsift.workers.prepare.kinds import SEARCHED, Kind
from outsift.workers.prepare.mixing import Mixer, Mixing
from outsift.workers.prepare.sampling import spaced
from outsift.workers.prepare.scaling import column_unit
from outsift.workers.prepare.tails import fit_tails
from outsift.workers.prepare.warp import Warps, fit_warp, standardise

# Values are clipped to this many units from the centre, so that sums of squares stay finite.
REACH = 1e140
_MIXED_ROWS = 5000  # on which the relations between columns are fitted
_MUTED = 1e-3  # the weight of a column that is not to count; at 0 it could not be decoded

State = dict[str, np.ndarray]


class Columns(NamedTuple):
    """What is known of the scored columns from all rows."""

    low: np.ndarray  # (d,) the least finite value; inf if there is none
    high: np.ndarray
    single: bool  # whether float32 holds every value
    vectors: Sequence[Sequence[int]] = ()  # sets of columns that share one unit


class Encoded(NamedTuple):
    points: np.ndarray  # (n, width) in Fortran order; any finite values where there is no point
    kinds: np.ndarray  # (n,) uint8: SEARCHED, a fault, or UNSCORED


class Encoder:
    """What it makes of a row depends on that row alone, and is the same to the last bit."""

    def __init__(self, state: State) -> None:
        self.state = state  # all that was fitted; it is stored with the run
        self.used = state["used"]  # (width,) the columns that vary, one for each coordinate
        self.centre, self.weights = state["centre"], state["weights"]
        zeros = np.zeros(len(self.used))
        straight = Warps(self.centre, zeros, zeros, self.weights)
        # From the values of the `used` columns to standard values and back, column by column.
        self.warps: Warps = self._part(Warps) or straight
        self._faults: Faults = self._part(Faults) or Faults.of([], {})
        self._donors: Donors | None = self._part(Donors)
        self._mixing: Mixing | None = self._part(Mixing)

    @classmethod
    def linear(
        cls, used: np.ndarray, centre: np.ndarray, weights: np.ndarray, narrow: bool
    ) -> "Encoder":
        """One that only centres and scales, and skips incomplete rows."""
        return cls({"used": used, "centre": centre, "weights": weights, "narrow": np.array(narrow)})

    @classmethod
    def fit(cls, sample: np.ndarray, columns: Columns, scale: str) -> "Encoder":
        """From (n, d) sampled rows, gaps and infinities included, for a `--scale`."""
        if scale == "none":  # It skips incomplete rows, so they must not count.
            complete = np.isfinite(sample[:, columns.low <= columns.high]).all(axis=1)
            sample = sample[complete] if complete.any() else sample
        ordered = np.sort(np.ascontiguousarray(sample.T), axis=1).astype(np.float64, copy=False)
        values = {j: column[np.isfinite(column)] for j, column in enumerate(ordered)}
        values = {j: column for j, column in values.items() if len(column)}
        if scale == "auto":
            return cls(_auto_state(sample, values, columns))
        encoder = cls.linear(*_linear_fields(values, columns, scale == "robust"))
        if scale == "none":
            return encoder
        donors, _ = encoder._fit_relations(sample, columns)
        return cls({**encoder.state, **donors._asdict()})

    def point_type(self, columns: Columns | None = None) -> np.dtype:
        """The type of the fitted table's points, or of those of new rows with these `columns`."""
        fits = columns is None or self._mixing is not None or _fits_float32(columns)
        return np.dtype(np.float32 if self.state["narrow"] and fits else np.float64)

    def encode(self, numbers: np.ndarray, dtype: np.dtype) -> Encoded:
        """(n, d) rows in any memory order, as points of a `point_type`."""
        if self._mixing is None:
            return self._encode_linear(numbers, dtype)
        standard, odd = standardise(numbers, self.used, self._table)
        kinds = self._kinds(numbers, odd)
        if odd.any():
            standard[:, odd] = self._filled(standard[:, odd], kinds[odd]).T
        self._mixer(standard)
        return Encoded(standard.T.astype(dtype, copy=False), kinds)

    def faulty(self, numbers: np.ndarray) -> np.ndarray:
        """Which cells of (n, d) rows condemn their row."""
        return self.faults(numbers) > 0

    def faults(self, numbers: np.ndarray) -> np.ndarray:
        """The `Kind` of fault in each cell of (n, d) rows, or 0. A row has the highest of them."""
        return self._faults.kinds(numbers)

    def positions(self, points: np.ndarray) -> np.ndarray:
        """In Fortran order: NumPy is slow along short rows."""
        positions = np.subtract(points, self.centre, order="F")
        positions *= self.weights
        return positions

    def decode(self, positions: np.ndarray) -> np.ndarray:
        """(n, width) ordinary positions as values of the `used` columns, in the user's units."""
        if self._mixing is not None:
            positions = np.linalg.solve(self._mixing.matrix(), positions.T).T
        return self.warps.undo(positions)

    def _part(self, kind: Any) -> Any:
        """One of the named tuples that the state was made from, or None."""
        known = kind._fields[0] in self.state
        return kind(*(self.state[name] for name in kind._fields)) if known else None

    @cached_property
    def _mixer(self) -> Mixer:
        return Mixer(self._part(Mixing), self.state["tails"])

    @cached_property
    def _table(self) -> np.ndarray:
        """What `standardise` needs. Placeholders lie outside the plain values."""
        low, high = self.warps.tame()
        for column, value in zip(*self._faults[:2], strict=True):
            j = self.used.searchsorted(column)
            if self.warps.take(j).apply(value) < 0:
                low[j] = max(low[j], np.nextafter(value, np.inf))
            else:
                high[j] = min(high[j], np.nextafter(value, -np.inf))
        return np.array([*self.warps, low, high])

    def _kinds(self, numbers: np.ndarray, odd: np.ndarray) -> np.ndarray:
        """Each row's kind. `odd` picks at least the rows with a gap or fault in a used column."""
        kinds = np.full(len(numbers), SEARCHED, np.uint8)
        if len(self.used) < numbers.shape[1] or len(self._faults.constant_columns):
            odd = odd | self._odd_elsewhere(numbers)
        if odd.any():
            some = numbers.T[:, odd].T
            faults, gaps = self.faults(some).max(axis=1), np.isnan(some)
            skipped = gaps.all(axis=1) if self._donors else gaps[:, self.used].any(axis=1)
            kinds[odd] = np.where(skipped & (faults == 0), Kind.UNSCORED, faults)
        return kinds

    def _odd_elsewhere(self, numbers: np.ndarray) -> np.ndarray:
        """The rows with an exception, or with an infinity in a column that has no coordinate."""
        others = np.ones(numbers.shape[1], bool)
        others[self.used] = others[self._faults.constant_columns] = False
        values, usual = numbers[:, self._faults.constant_columns], self._faults.constant_values
        exceptions = ((values < usual) | (values > usual)).any(axis=1)
        return exceptions | np.isinf(numbers[:, others]).any(axis=1)

    def _filled(self, standard: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """(width, n) standard values as (n, width) rows without gaps."""
        rows = np.array(standard.T, order="C")
        rows[kinds != SEARCHED] = 0
        if self._donors:
            self._donors.fill(rows)
        return rows

    def _encode_linear(self, numbers: np.ndarray, dtype: np.dtype) -> Encoded:
        every = len(self.used) == numbers.shape[1]
        points = np.array(numbers if every else numbers[:, self.used], dtype, order="F")
        finite = np.isfinite(points)
        odd = np.zeros(len(points), bool) if finite.all() else ~finite.all(axis=1)
        kinds = self._kinds(numbers, odd)
        if odd.any():
            standard = standardise(numbers[odd], self.used, self._table)[0]
            filled = self.warps.undo(self._filled(standard, kinds[odd]))
            points[odd] = np.where(finite[odd], points[odd], filled)
        if dtype == np.float64:
            with np.errstate(over="ignore"):
                room = np.minimum(REACH / self.weights, 1e307)
            np.clip(points, self.centre - room, self.centre + room, out=points)
        return Encoded(points, kinds)

    def _fit_relations(self, sample: np.ndarray, columns: Columns) -> tuple[Donors, Mixing]:
        """The results of `fit_with_gaps`, on sampled rows that have no fault."""
        some = sample[spaced(_MIXED_ROWS, len(sample))] if len(sample) > _MIXED_ROWS else sample
        standard, odd = standardise(some, self.used, self._table)
        rows = standard.T
        if odd.any():
            rows = rows[~self.faulty(some).any(axis=1) & ~np.isnan(rows).all(axis=1)]
        rows = rows if len(rows) else np.zeros((1, len(self.used)), np.float32)
        return fit_with_gaps(rows, _free(self.used, columns))


def _auto_state(sample: np.ndarray, values: dict[int, np.ndarray], columns: Columns) -> State:
    """`values` holds each column's finite sampled values, in order."""
    in_vectors = {j for vector in columns.vectors for j in vector}
    loose = {j: ordered for j, ordered in values.items() if j not in in_vectors}
    constants = find_constants(loose, columns.low, columns.high)
    values = {j: ordered for j, ordered in values.items() if j not in constants}
    used, placeholders = _varying(values, columns), []
    fields, tails, present = np.zeros((4, len(used))), np.zeros((4, len(used))), np.ones(len(used))
    for place, j in enumerate(used.tolist()):
        ordered, extremes = values.get(j, np.zeros(1)), (columns.low[j], columns.high[j])
        present[place] = len(ordered)
        if j in in_vectors:
            fields[:, place] = ordered[len(ordered) // 2], 0, 0, 1 / column_unit(ordered, *extremes)
            continue
        for value in find_placeholders(ordered):
            placeholders.append((j, value))
            ordered = ordered[ordered != value]
        fields[:, place] = fit_warp(ordered, *extremes)
        standard = Warps(*fields[:, place]).apply(ordered).clip(-1e9, 1e9)
        tails[:, place] = fit_tails(standard, len(used))
    fields[3] = _shared(fields[3], used, columns)
    state = Encoder.linear(used, np.zeros(len(used)), np.ones(len(used)), True).state
    state |= Warps(*fields)._asdict() | Faults.of(placeholders, constants)._asdict()
    donors, mixing = Encoder(state)._fit_relations(sample, columns)
    # A column counts for as much of it as is present, so one that is nearly empty does no harm.
    weights = present / present.max()
    weights[np.isin(used, find_rare_yeses(loose, columns.low, columns.high))] *= _MUTED
    mixing = mixing.scaled(weights)
    return state | donors._asdict() | mixing._asdict() | {"tails": tails}


def _linear_fields(
    values: dict[int, np.ndarray], columns: Columns, scaled: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The arguments of `Encoder.linear`."""
    used = _varying(values, columns)
    centre, weights = np.zeros(len(used)), np.ones(len(used))
    for place, j in enumerate(used.tolist()):
        ordered = values.get(j, np.zeros(1))
        centre[place] = ordered[(len(ordered) - 1) // 2]
        weights[place] = 1 / column_unit(ordered, columns.low[j], columns.high[j]) if scaled else 1
    weights = _shared(weights, used, columns)
    return used, centre, weights, _fits_float32(columns) and np.abs(np.log10(weights)).max() < 15


def _varying(values: dict[int, np.ndarray], columns: Columns) -> np.ndarray:
    """The columns that get a coordinate. There is always one."""
    varying = [j for j in values if columns.high[j] > columns.low[j]]
    return np.array(varying or list(values)[:1] or [0], np.int64)


def _free(used: np.ndarray, columns: Columns) -> np.ndarray:
    """Which coordinates belong to no vector. A vector keeps the geometry that it came with."""
    in_vectors = {j for vector in columns.vectors for j in vector}
    return np.array([j not in in_vectors for j in used.tolist()])


def _shared(weights: np.ndarray, used: np.ndarray, columns: Columns) -> np.ndarray:
    """With one weight for all the coordinates of each vector."""
    weights = weights.copy()
    for vector in columns.vectors:
        if (members := np.isin(used, vector)).any():
            weights[members] = 1 / np.mean(1 / weights[members])
    return weights


def _fits_float32(columns: Columns) -> bool:
    return bool(columns.single and max(columns.high.max(), -columns.low.min()) < 1e37)
