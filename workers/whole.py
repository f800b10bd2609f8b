"""The stages' steps in one call, for a table that fits in one task: a segment under `--by`.

Every row is searched in full, so the flags and scores are those of `--filter none`.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from outsift.workers import calibration, verdicts
from outsift.workers.calibration import Sampled
from outsift.workers.filters import planning
from outsift.workers.filters.dom import DomGrid
from outsift.workers.filters.planning import Demand
from outsift.workers.lazy import lazy
from outsift.workers.methods.base import Method, Searched
from outsift.workers.neighbours.search import search
from outsift.workers.neighbours.table import Found, look_up
from outsift.workers.options import MethodOptions
from outsift.workers.prepare.encoder import Columns, Encoder
from outsift.workers.prepare.kinds import SEARCHED, Kind
from outsift.workers.prepare.sampling import by_value, sample_size, spaced
from outsift.workers.prepare.validation import check
from outsift.workers.thresholds import moments
from outsift.workers.verdicts import Verdicts

OWN_CUT_OFF = Demand()


class TooFewRowsError(ValueError):
    pass


@dataclass
class Judged:
    score: np.ndarray  # (n,) NaN for a row that was not scored
    verdicts: Verdicts  # on the candidates and the faults; rows count from 0
    encoder: Encoder
    method: Method
    ordinary: np.ndarray  # (m, d) numbers of rows that do not stand out

    @property
    def outlier(self) -> np.ndarray:
        flagged = np.zeros(len(self.score), bool)
        flagged[self.verdicts.rows] = self.verdicts.flagged
        return flagged


class Whole:
    """A table with its fitted model."""

    def __init__(
        self,
        numbers: np.ndarray,
        options: MethodOptions,
        demand: Demand = OWN_CUT_OFF,
        vectors: Sequence[Sequence[int]] = (),
    ) -> None:
        self._require(len(numbers), options)
        rows = np.arange(len(numbers))
        columns = _columns(numbers)._replace(vectors=vectors)
        varying = int(np.sum(columns.high > columns.low))
        chosen = spaced(sample_size(len(rows), numbers.shape[1], options, varying), len(rows))
        some = numbers if len(chosen) == len(rows) else numbers[chosen]
        order = by_value(some)
        self.encoder = calibration.fit_encoder(some, order, columns, str(options.scale))
        self._encoded = self.encoder.encode(numbers, self.encoder.point_type())
        searched = self._encoded.kinds == SEARCHED
        self._require(searched[chosen].sum(), options)
        self._options = options.for_rows(int(searched[chosen].sum()))
        self._dom = DomGrid.of(self._encoded.points[searched]) if options.filter == "dom" else None
        drops = self._dom.drops if self._dom and options.paper else None
        among = partial(Sampled.of, self.encoder, total=len(rows), drops=drops)
        whole = len(chosen) == len(rows)
        self._table = among(numbers, rows, order if whole else rows, encoded=self._encoded)
        sampled = self._table if whole else among(some, chosen, order)
        self._require(len(sampled.rows), self._options)
        self._calibrate(sampled, demand)

    def judge(self) -> Judged:
        rows = self._table.rows
        return self._judged(*self._encoded, rows, self._searched, self._weights)

    def judge_new(self, numbers: np.ndarray) -> Judged:
        """Of other rows, against this table."""
        dtype = self.encoder.point_type(_columns(numbers))
        points, kinds = self.encoder.encode(numbers, dtype)
        asked = (kinds == SEARCHED) & ~(self._drops(points) & self._options.paper)
        rows, cells = np.flatnonzero(asked), self._table.cells.widened(dtype)
        nobody, k = np.full(len(rows), -1), self.method.k
        nearest = search(cells, self.encoder.weights, points[rows], nobody, k)
        found = look_up(cells, rows, points[rows], *nearest, False).searched(self.encoder, True)
        return self._judged(points, kinds, rows, found, verdicts.weigh(self.method, found))

    @staticmethod
    def _require(rows: int, options: MethodOptions) -> None:
        if rows < options.fewest_rows():
            raise TooFewRowsError

    @lazy
    def _found(self) -> Found:
        return self._table.search_all(self._options.neighbours)

    @lazy
    def _searched(self) -> Searched:
        return self._found.searched(self.encoder)

    @lazy
    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        return verdicts.weigh(self.method, self._searched)

    def _calibrate(self, sampled: Sampled, demand: Demand) -> None:
        places, options = sampled.probes(), self._options
        probes = (
            self._found.take(places)
            if sampled is self._table
            else sampled.search(places, options.neighbours)
        )
        self.method, self._sample = calibration.learn(sampled, probes, sampled.shrink(), options)
        self._sampled, self.divisor = sampled, planning.divisor(self.method)
        if sampled is self._table:  # The probes need not be measured a second time.
            self._sample.probes.far = self.method.measures(self._searched)[1].take(places, axis=0)
        if self.method.needs_moments:
            self.method.learn_moments(*moments.moments(moments.sums(self._weights[0])))
            self.divisor = planning.divisor(self.method)
        self.threshold = self.method.threshold(None)
        for attempt in itertools.count() if demand.wanted else ():
            asked = demand._replace(attempt=attempt)
            self.threshold = planning.levels(self.method, self._sample, asked).threshold
            if self.threshold == -np.inf or self._candidates().sum() >= (demand.wanted or 0):
                break
        if self.method.fitted:
            candidates = self._searched[self._candidates()]
            count = len(candidates.rows)
            self.method.fit(verdicts.describe(self.method, candidates, self._searched, count))

    def _candidates(self) -> np.ndarray:
        return (self._weights[0] > self.threshold) & ~self._drops(self._table.points)

    def _drops(self, points: np.ndarray) -> np.ndarray:
        return self._dom.drops(points) if self._dom else np.zeros(len(points), bool)

    def _judged(
        self,
        points: np.ndarray,
        kinds: np.ndarray,
        rows: np.ndarray,
        found: Searched,
        weights: tuple[np.ndarray, np.ndarray],
    ) -> Judged:
        """`rows` are those of the encoded ones that were `found`, and have these `weights`."""
        method, (raw, ordinary) = self.method, weights
        candidate = (raw > self.threshold) & ~self._drops(points[rows] if self._dom else rows)
        judged = verdicts.on_candidates(method, rows[candidate], found[candidate], self._searched)
        odd = np.flatnonzero(kinds != SEARCHED)
        judged = verdicts.joined([judged, verdicts.on_faults(method, odd, kinds[odd])])
        score = np.where(kinds == Kind.UNSCORED, np.nan, 0.0)
        score[rows] = np.minimum(ordinary, max(self.threshold, 0)) if self._dom else ordinary
        score[judged.rows] = judged.score
        usual = calibration.ordinary_numbers(self._sampled, method, self._sample)
        return Judged(score, judged, self.encoder, method, usual)


def _columns(numbers: np.ndarray) -> Columns:
    checked = check(numbers)
    return Columns(checked.low, checked.high, numbers.dtype == np.float32)
