"""The ordinary rows that flagged rows are held against."""

import numpy as np

from outsift.workers.explain import blame
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.gaps import Donors

# A flagged row is compared with every witness, so their number sets its cost. Narrow tables have
# the most flagged rows, and wide ones the dearest comparisons.
_PER_COLUMN, _MOST_VALUES, _FEWEST = 200, 2**15, 100
_VAST = 1e100  # Its square, summed over the columns, is still finite.


class Witnesses:
    """Some of (m, d) ordinary rows, as the encoder's standard values."""

    def __init__(self, encoder: Encoder, ordinary: np.ndarray) -> None:
        self._used, self._warps, width = encoder.used, encoder.warps, len(encoder.used)
        columns = np.ascontiguousarray(ordinary.T)[self._used]
        ends = np.array([np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)], float)
        self._range = np.where(np.isnan(ends), self._warps.undo(np.zeros(width)), ends)
        count = min(_PER_COLUMN * width, max(_MOST_VALUES // width, _FEWEST), len(ordinary))
        self._panels = min(blame.PANELS, count)
        chosen = ordinary[_dealt(len(ordinary), count, self._panels)][:, self._used].astype(float)
        self._whole = np.count_nonzero(np.floor(chosen) < chosen, axis=0) == 0
        # Distances are summed in float32, so no value may be far from 1 in size.
        ends = self._standard(self._range)
        self._unit = float(np.abs(ends).max()) or 1.0
        standard = self._standard(chosen).astype(np.float32, order="C")
        precision = np.zeros((0, 0))
        if "donors" in encoder.state:
            donors = Donors(*(encoder.state[name] for name in Donors._fields))
            donors.fill(standard)
            precision = donors.precision
        self._ends = ends / self._unit
        self._values = np.ascontiguousarray(np.nan_to_num(standard.T) / self._unit, np.float32)
        self._precision = np.array(precision, np.float64, order="C")
        pulls = precision @ self._values if len(precision) else self._values
        self._pulls = pulls.astype(np.float32)

    def blame(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns to name in (n, d) rows, or -1, and the values expected in them."""
        rows = np.ascontiguousarray(self._standard(numbers[:, self._used]) / self._unit)
        named = np.full((len(rows), blame.MOST_NAMED), -1, np.int64)
        expected = np.full(named.shape, np.nan)
        known = self._values, self._pulls, self._precision, self._ends, self._panels
        blame.blame(*known, rows, named, expected)
        if (alone := np.isnan(expected) & (named >= 0)).any():
            expected[alone] = np.sort(self._values)[named[alone], self._values.shape[1] // 2]
        values, listed = np.full(named.shape, np.nan), named >= 0
        values[listed] = self._in_own_units(named[listed], expected[listed])
        columns = self._used.take(named)
        # A column that rounding has left as it was is no reason, and nor is a lesser one.
        idle = ~listed | (values == np.take_along_axis(numbers, columns, axis=1))
        idle = np.logical_or.accumulate(idle, axis=1)
        return np.where(idle, -1, columns), np.where(idle, np.nan, values)

    def _in_own_units(self, named: np.ndarray, expected: np.ndarray) -> np.ndarray:
        values = self._warps.take(named).undo(expected * self._unit)
        # What float32 has left of a zero is a zero.
        zeros = self._warps.apply(np.zeros(1)) / self._unit
        values[np.abs(zeros.take(named) - expected) < 1e-6] = 0
        values = values.clip(*self._range.take(named, axis=1))
        return np.where(self._whole.take(named), np.round(values), values) + 0.0  # never -0

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return self._warps.apply(values).clip(-_VAST, _VAST)


def _dealt(total: int, count: int, panels: int) -> np.ndarray:
    """About `count` of `total` rows, panel by panel. Each panel is spread over the whole table."""
    count -= count % panels
    return (np.arange(count) * total // count).reshape(-1, panels).T.ravel()
