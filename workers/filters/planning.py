"""What the filter is to prove, and with which cover."""

import math
from typing import NamedTuple

import numpy as np

from outsift.workers.filters import cover
from outsift.workers.filters.cover import KEPT, Cover, Frame
from outsift.workers.filters.estimates import Estimates
from outsift.workers.filters.grid import Grid
from outsift.workers.methods.base import Method, Sample
from outsift.workers.thresholds.top_n import level_for

# A table up to this size is scored in full. Of a larger one, up to as many rows below the cut-off
# are, or this share of it.
EXACT_ROWS, _EXACT_SHARE = 10_000, 0.05
# Fetching the rim costs more than it saves unless the cover clears this share of the rows.
_WORTHWHILE = 0.7


class Demand(NamedTuple):
    """What `--top` and `--share` ask of the threshold."""

    wanted: int | None = None  # candidates, at least
    attempt: int = 0  # each further one sets it lower
    highest: float = np.inf  # a score, as divided by `divisor`, that it must not exceed


class Quota(NamedTuple):
    """What `--top` and `--share` ask of each segment."""

    share: float | None = None  # of its rows as candidates, at least
    # With every segment's own outliers among the candidates, one pass is usually enough.
    highest: float = 1.0

    def demand(self, rows: int) -> Demand:
        return Demand((self.share and math.ceil(self.share * rows)) or None, 0, self.highest)


class Levels(NamedTuple):
    threshold: float  # the raw score above which a row is a candidate
    exact: float  # the one above which it gets its exact score; the filter clears rows below it


def divisor(method: Method) -> float:
    """What a segment's scores are divided by, to be comparable with those of others."""
    own = method.threshold(None)
    return own if own > 0 else 1.0


def estimates(filter: str, total: int) -> bool:
    """Whether any row of a table of this size can end with an estimate for its score."""
    return filter == "dom" or (filter == "adaptive" and total > EXACT_ROWS)


def levels(method: Method, sample: Sample, demand: Demand) -> Levels:
    """Both are chosen from two guesses at the raw score that a number of rows will exceed.

    One is the probes' raw scores as foreseen for the whole table. The other holds for a cluster's
    smooth tail, where about as many of the table's rows exceed a distance as sampled rows do in
    the sample. The cover can prove the second; where it is the higher, it is tried first.
    """
    near, far = method.near(sample.probes.distances), method.far(sample.probes.points)
    foreseen, in_sample = method.raw_score(near, far), method.raw_score(near / sample.shrink, far)
    sampled, thinner = len(sample.points), sample.shrink < 1
    asked = None
    if demand.wanted:
        asked = level_for(foreseen, demand.wanted, sample.total, demand.attempt)
        if thinner and not demand.attempt:
            asked = max(asked, _exceeded_by(in_sample, 3 * demand.wanted / sampled))
        asked = min(asked, demand.highest * divisor(method))
    threshold = method.threshold(asked)
    if method.options.filter != "adaptive" or sample.total <= EXACT_ROWS:
        return Levels(threshold, -np.inf)
    # The rows just below the cut-off are the next that anyone looks at. There are fewer probes
    # where a search is dear, and so there are fewer of these.
    extra = min(len(near) / (2 if thinner else 1), _EXACT_SHARE * min(sample.total, sampled))
    candidates = float(np.mean(foreseen > threshold))
    exact = _exceeded_by(foreseen, candidates + extra / sample.total)
    if thinner:
        exact = max(exact, _exceeded_by(in_sample, candidates + extra / sampled))
    return Levels(threshold, min(threshold, max(exact, 0.0)))


def _exceeded_by(values: np.ndarray, share: float) -> float:
    place = math.ceil(share * len(values))
    return float(np.sort(values)[-1 - place]) if place < len(values) else -np.inf


def cover_for(
    frame: Frame,
    grid: Grid,
    witnesses: np.ndarray,
    method: Method,
    sample: Sample,
    probes: np.ndarray,
    chosen: Levels,
) -> tuple[Cover, Estimates]:
    """From each cell's (c, w, d) nearest sampled points, and the points of the probes."""
    built = cover.build(frame, grid, witnesses, method, chosen.exact)
    proves = may_prove(method.options.filter, len(sample.points), sample.total, method.k)
    if not proves or np.mean(built.locate(probes, method.k)[1] < KEPT) < _WORTHWHILE:
        built = built.proving_nothing()
    cells, marks = built.locate(probes, method.k)
    gain, ceiling = float(frame.gain), chosen.exact if chosen.exact > -np.inf else chosen.threshold
    offsets = frame.of(witnesses[:, : method.k]) - grid.centres[:, None]
    near = method.near(np.sqrt(np.square(offsets).sum(axis=2)) / gain * sample.shrink)
    central = method.ordinary(near, method.far(grid.centres.astype(np.float64) / gain))
    known = method.ordinary(method.near(sample.probes.distances), method.far(sample.probes.points))
    return built, Estimates.fit(central, cells, marks, known, max(ceiling, 0.0))


def may_prove(filter: str | None, sampled: int, total: int, k: int) -> bool:
    """Sampled rows go to the tiles in any case, so a cover pays only if they are a minority."""
    return filter == "adaptive" and total > 2 * sampled >= 2 * cover.witness_count(k)
