"""A scored column as an axis: warped as it was for the score, and marked in the user's units."""

import math
from typing import Any

import numpy as np

from outsift.results import cells, originals
from outsift.results.report import canvas
from outsift.results.wording import column, number
from outsift.stored import StoredRun
from outsift.workers.prepare.encoder import Encoder

# An axis reaches at most this many times the ordinary rows' range beyond them.
ROOM = 4.0
_TICKS = 5
_LETTER_INCHES = 0.075
_DAY = 86_400
_VAST = 1e150


class Axis:
    def __init__(
        self, run: StoredRun, place: int, ordinary: np.ndarray, outliers: np.ndarray
    ) -> None:
        """Of the column at this place among those scored, for (n, d) rows of both sorts."""
        encoder = Encoder((run.result / "encoder").load())
        name, self._warp = run.manifest.columns[place], encoder.warps.take(place)
        self._type = cells.scored_type(originals.schema(run), name)
        self.warped = bool(self._warp.bend > 0)
        self._label = column(name, canvas.LABEL_WIDTH) + " (warped)" * self.warped
        self.ordinary = self.placed(ordinary[:, encoder.used[place]])
        self.outliers = self.placed(outliers[:, encoder.used[place]])
        self.limits = _limits(self.ordinary, self.outliers)

    def placed(self, values: np.ndarray) -> np.ndarray:
        """Where on the axis these values lie; NaN for a gap or an infinity."""
        values = np.where(np.isfinite(values), values.astype(np.float64), np.nan)
        return (self._warp.apply(values) if self.warped else values).clip(-_VAST, _VAST)

    def mark(self, axis: Any) -> None:
        """Label one of a panel's axes."""
        axis.set_label_text(self._label)
        if cells.is_time(self._type):
            places = np.linspace(*self.limits, 7)[1::2]
            values = self._warp.undo(places) if self.warped else places
            values = np.round(values / _DAY) * _DAY if np.ptp(values) > 4 * _DAY else values
            texts = cells.contrasted(self._type, values, values + np.inf)[0]
            self._set_ticks(axis, values, texts)
        elif self.warped:
            values = self._round_values()
            self._set_ticks(axis, values, [number(value, 6) for value in values])
        else:
            axis.get_major_locator().set_params(nbins=_TICKS)

    def _set_ticks(self, axis: Any, values: np.ndarray, texts: Any) -> None:
        """Leave out a label that would run into the one to its left."""
        inches = axis.axes.get_position().width * axis.figure.get_figwidth()
        letter = _LETTER_INCHES / inches * np.ptp(self.limits) * (axis.axis_name == "x")
        ticks, free = {}, -np.inf
        for place, text in zip(self.placed(values), texts, strict=True):
            half = letter * (len(text) + 1) / 2
            if place - half >= free:
                ticks[place], free = text, place + half
        axis.set_ticks(list(ticks), list(ticks.values()))

    def _round_values(self) -> np.ndarray:
        """Round values that lie about evenly along the warped axis."""
        edges = self._warp.undo(np.linspace(*self.limits, 3 * _TICKS + 1)).clip(-_VAST, _VAST)
        spans = zip(edges[1::3], edges[2::3], strict=True)
        return np.array([_roundest(low, high) for low, high in spans if high > low])


def _roundest(low: float, high: float) -> float:
    """The number from `low` to `high` that takes the fewest digits."""
    step = 10.0 ** math.ceil(math.log10(max(abs(low), abs(high))))
    while True:
        for size in (step, step / 2, step / 5):
            if (value := math.ceil(low / size) * size) <= high:
                return value + 0.0
        step /= 10


def _limits(ordinary: np.ndarray, outliers: np.ndarray) -> tuple[float, float]:
    values = np.concatenate([ordinary, outliers])
    values, ordinary = values[~np.isnan(values)], ordinary[~np.isnan(ordinary)]
    if not len(values):
        return 0.0, 1.0
    low, high = np.quantile(ordinary if len(ordinary) else values, [0.001, 0.999], method="nearest")
    room = ROOM * (high - low) or np.inf
    values = values[(values >= low - room) & (values <= high + room)]
    low, high = values.min(), values.max()
    margin = max(0.05 * (high - low), 1e-12 * abs(high)) if high > low else max(abs(high), 1) / 2
    return low - margin, high + margin
