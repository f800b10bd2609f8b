"""What the filter is to prove, and with which cover."""

import math
from typing import NamedTuple

import numpy as np

from outsift.workers.filters import cover
from outsift.workers.filters.cover import Cover, Frame
from outsift.workers.filters.estimates import Estimates
from outsift.workers.filters.grid import Grid
from outsift.workers.filters.locating import KEPT
from outsift.workers.methods.base import Method, Sample
from outsift.workers.neighbours.search import WIDE
from outsift.workers.thresholds.top_n import level_for

# A table up to this size is scored in full. Of a larger one, about as many of the highest rows
# are, or this share of it; and however many are flagged, this part of that number besides.
EXACT_ROWS, _EXACT_SHARE, _BESIDES = 10_000, 0.05, 0.1
# In many dimensions a search reads most of the table, so there are only as many as read this many
# values in all; but a few hundred at least.
_SEARCHED_VALUES, _FEWEST_EXTRA = 2e10, 200
# Fetching the rim costs more than it saves unless the cover clears this share of the rows,
# and the rim is asked about no more than that share.
_WORTHWHILE, _MOST_SEARCHED = 0.7, 0.1
# A cover that clears a smaller share, as on a scanned surface, is not consulted at all.
_USEFUL = 0.25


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
    exact: float  # the one above which a row that the cover left gets its exact score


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
    near, far = method.measures(sample.probes)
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
    if _blurred(sample):  # A lower level could hardly be proved of any row.
        return Levels(threshold, threshold)
    candidates = float(np.mean(foreseen > threshold))
    extra = _extra_rows(sample, candidates)
    exact = _exceeded_by(foreseen, candidates + extra / sample.total)
    if thinner:
        exact = max(exact, _exceeded_by(in_sample, candidates + extra / 2 / sampled))
    # A pile of copies can lie exactly at that level, where nothing could be proved of it.
    return Levels(threshold, min(threshold, max(exact, 0.0) + 1e-4 * max(threshold, 0.0)))


def _exceeded_by(values: np.ndarray, share: float) -> float:
    place = math.ceil(share * len(values))
    return float(np.sort(values)[-1 - place]) if place < len(values) else -np.inf


def _blurred(sample: Sample) -> bool:
    """Whether the data fill so many dimensions that all distances are alike, and searches dear."""
    return sample.slope <= 1 / WIDE


def _extra_rows(sample: Sample, candidates: float) -> float:
    """Rows just below the cut-off that get exact scores: they are the next that anyone looks at.

    `candidates` is the share of the rows above it.
    """
    sampled, width = sample.points.shape
    most = max(EXACT_ROWS - candidates * sample.total, _BESIDES * EXACT_ROWS)
    most = min(most, _EXACT_SHARE * sampled)
    affordable = max(_SEARCHED_VALUES / (sample.total * width), _FEWEST_EXTRA)
    return min(most, affordable) if _blurred(sample) else most


def cover_for(
    frame: Frame,
    grid: Grid,
    witnesses: np.ndarray,
    method: Method,
    sample: Sample,
    probes: np.ndarray,
    chosen: Levels,
) -> tuple[Cover, Estimates, bool]:
    """From the cells' (c, w, d) witnesses, and the points of the probes.

    Also whether the cover clears enough rows for those to be left out of the tiles.
    """
    # A row that the sample puts at this level is at about the exact level among all rows.
    level = min(chosen.threshold, max(chosen.exact, 0.0) / sample.shrink)
    built = cover.build(frame, grid, witnesses, method, level)
    if not may_prove(method.options.filter, sample.points.shape, sample.total, method.k):
        built = built.proving_nothing()
    cells, marks = built.locate(probes, method)
    if np.mean(marks < KEPT) < _USEFUL:
        built = built.proving_nothing()
    gain, offsets = float(frame.gain), frame.of(witnesses[:, : method.k]) - grid.centres[:, None]
    near = method.near(np.sqrt(np.square(offsets).sum(axis=2)) / gain * sample.shrink)
    central = method.ordinary(near, method.far(grid.centres.astype(np.float64) / gain))
    near, far = method.measures(sample.probes)
    known, ceiling = method.ordinary(near, far), max(chosen.threshold, 0.0)
    estimates = Estimates.fit(central, cells, marks, known, ceiling)
    # The cover promotes the rows with the highest estimates, where it would hide them otherwise.
    share = float(np.mean(method.raw_score(near, far) > ceiling))
    share += _extra_rows(sample, share) / sample.total
    if len(built.witnesses):
        built = built.promoting(
            estimates.reach(_exceeded_by(estimates.uncapped(cells, marks), share))
        )
    if chosen.exact > -np.inf:
        estimates = estimates._replace(ceiling=np.array(chosen.exact))
    # Sampled rows go to the tiles in any case, so it pays only if they are a minority.
    pays = sample.total > 2 * len(sample.points) and np.mean(marks < KEPT) > _WORTHWHILE
    return built, estimates, bool(pays and share < _MOST_SEARCHED)


def may_prove(filter: str | None, shape: tuple[int, ...], total: int, k: int) -> bool:
    """Whether a sample of this shape gives the cover witnesses. If it is most of a narrow table,
    the tiles' own proofs are as quick.
    """
    sampled, width = shape
    needed = total > 2 * sampled or width >= WIDE
    return filter == "adaptive" and needed and sampled >= cover.witness_count(k, width)
