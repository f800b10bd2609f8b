"""The interface between a method and the stages.

A row has two measures. `near` sums up the distances to its k nearest other rows, and `far` depends
on the row's own position alone. `raw_score` joins them, and a row whose raw score exceeds the
`threshold` is a candidate. The filter clears rows that provably are not; the method judges
the rest.

Positions are (n, d) float64, centred and scaled. Whatever is computed for a row must be the same
to the last bit in any batch, so that layout cannot change a result. Scores are finite and not
negative.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from outsift.workers.kernels.sort import taken
from outsift.workers.methods.distances import weighted_sums
from outsift.workers.options import MethodOptions
from outsift.workers.thresholds.fence import among_copies, caution, fence, scattered

Arrays = dict[str, np.ndarray]
# The share of a sample's rows that have fewer than k others within its resolution.
UNRESOLVED = 0.01
# The share of a clean table that a fence leaves beyond it.
FLAGGED = 0.0005


@dataclass
class Searched:
    """Rows with their exact neighbours, nearest first. Copies of a row count as neighbours."""

    rows: np.ndarray  # (n,) int64 row numbers; -1 for a new row scored against a finished run
    points: np.ndarray  # (n, d) positions
    distances: np.ndarray  # (n, k)
    neighbours: np.ndarray  # (n, k) int64 row numbers
    far: np.ndarray | None = None  # once `Method.measures` has worked it out

    def __getitem__(self, which: Any) -> "Searched":
        arrays = (array for array in vars(self).values() if array is not None)
        return Searched(*taken(arrays, np.arange(len(self.rows))[which]))


@dataclass
class Sample:
    """All that a method learns from. A table that is no larger than the sample is the sample."""

    # Up to 10,000 of the sampled rows, searched among all of those. Their distances are then
    # multiplied by `shrink`, to what they would be among all the table's rows.
    probes: Searched
    shrink: float
    points: np.ndarray  # (m, d) the positions of all the sampled rows
    total: int  # rows in the table
    # Whether thresholds stay coarse enough for the sampled rows alone to clear nearly all others.
    coarse: bool

    @cached_property
    def slope(self) -> float:
        """1 / dimension: the power of the density with which neighbour distances fall.

        The dimension is that of the data, which shows in how the distances grow from one
        neighbour to the next.
        """
        distances, width = self.probes.distances, self.probes.points.shape[1]
        few, many = distances.shape[1] // 4, distances.shape[1] - 1
        apart = distances[:, few] > 0
        if few == many or not apart.any():
            return 1 / width
        growths = np.sort(distances[apart, many] / distances[apart, few])
        power = np.log(growths[len(growths) // 2]) / np.log((many + 2 / 3) / (few + 2 / 3))
        return float(min(max(power, 1 / width), 1))

    def fence(self, values: np.ndarray, share: float = FLAGGED) -> float:
        """The positive cut-off for a value of each probe that is proportional to its distances."""
        points = self.probes.points
        if (limit := among_copies(values, points)) is not None:
            return limit
        values = values[~scattered(values, points, self.slope)]
        # A Gaussian's tail has a slope of about 1 / d; a small sample can show far less by luck.
        limit = fence(values, share, 0.6 / points.shape[1]) * caution(len(values))
        return max(limit, fence(values, UNRESOLVED) / self.shrink) if self.coarse else limit


class Shelter(NamedTuple):
    """What a method promises the filter about each of c cells, for one level.

    A position has a raw score of at most the level if it lies in the box and in every one of the
    cell's b balls, and its `near` is at most the cell's radius. That must hold for any position at
    all; it should be of use for the rows around the cell's centre.
    """

    radius: np.ndarray  # (c,) the clearing radius; negative if no row can be cleared
    anchors: np.ndarray  # (c, b, d) the centres of the balls
    reach: np.ndarray  # (c, b) their radii
    low: np.ndarray  # (d,) the corners of the box
    high: np.ndarray

    @classmethod
    def anywhere(cls, centres: np.ndarray, radius: float) -> "Shelter":
        """With no ball and no box."""
        (count, width), edge = centres.shape, np.full(centres.shape[1], np.inf)
        balls = np.zeros((count, 0, width)), np.zeros((count, 0))
        return cls(np.full(count, radius), *balls, -edge, edge)


class Method:
    """The defaults score a row by its mean neighbour distance and flag every candidate."""

    # Whether candidates go through `describe` and `fit` before they are judged.
    fitted: ClassVar[bool] = False
    # What `fit` holds for each row under `--paper`, besides its points.
    fit_bytes: ClassVar[int] = 400

    def __init__(self, options: MethodOptions, state: Arrays) -> None:
        self.options, self.k = options, options.neighbours
        # All that the method has learnt, as numeric arrays. It is stored with the run.
        self.state = state

    # Before the filter

    def learn(self, sample: Sample) -> None:
        """Fill `state`."""

    @property
    def needs_moments(self) -> bool:
        """Whether every row is first searched in full, for `learn_moments`."""
        return False

    def learn_moments(self, mean: float, deviation: float) -> None:
        """Add to `state`, from the mean and the standard deviation of all rows' `near`."""

    def threshold(self, wanted: float | None) -> float:
        """The raw score above which a row is a candidate; -inf makes every row one.

        Under `--top` and `--share` it must not exceed `wanted`, which leaves enough candidates.
        """
        raise NotImplementedError

    def unit(self) -> float:
        """A positive score that marks the method's own cut-off: flagged rows score at least this.

        Faults are scored in this unit, and segments' scores are divided by it.
        """
        return self.threshold(None)

    # For every row

    def near(self, distances: np.ndarray) -> np.ndarray:
        """One value a row: a mean of some kind.

        It grows with each distance, never exceeds the largest, and grows by t if they all do.
        """
        return weighted_sums(distances, np.ones(distances.shape[1])) / distances.shape[1]

    @property
    def averages(self) -> bool:
        """Whether `near` never exceeds the plain mean of the distances, which eases proofs."""
        return True

    def far(self, points: np.ndarray) -> np.ndarray:
        """(n,) or (n, f): whatever the scores need to know of each row's position."""
        return np.zeros(len(points))

    def raw_score(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        """Never falls when `near` grows."""
        return near

    def ordinary(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        """The score of a row that is no candidate: at most that of any row that can be flagged."""
        return self.raw_score(near, far)

    def shelter(self, centres: np.ndarray, spreads: np.ndarray, level: float) -> Shelter:
        """For cells with these (c, d) centres, whose rows lie about `spreads` from them."""
        return Shelter.anywhere(centres, level)

    # For candidates

    def expand(self, found: Searched) -> np.ndarray:
        """An (n, k) mask of the candidates' neighbours whose own neighbours are needed.

        Those rows and the candidates reach `describe` and `judge` as `around`, in row order.
        """
        return np.zeros(found.distances.shape, bool)

    def expand_further(self, candidates: Searched, around: Searched) -> np.ndarray:
        """The same for the neighbours of `around`. After `fit`, it is asked up to k times."""
        return np.zeros(around.distances.shape, bool)

    @property
    def expands(self) -> bool:
        return type(self).expand is not Method.expand

    @property
    def expands_further(self) -> bool:
        return type(self).expand_further is not Method.expand_further

    def describe(self, candidates: Searched, around: Searched) -> Arrays:
        """What `fit` needs to know, with one entry for each candidate."""
        return {}

    def fit(self, described: Arrays) -> None:
        """Add to `state`, from `describe`'s arrays and "rows", in row order; they can be empty.

        Past a cap they are a uniform subset of the candidates, except under `--paper`.
        """

    def judge(self, candidates: Searched, around: Searched) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's score, and whether the method's own cut-off flags it."""
        return self.weigh(candidates), np.ones(len(candidates.rows), bool)

    def clumped(self, candidates: Searched) -> np.ndarray:
        """Whether each stands out as part of a remote clump, rather than in isolation."""
        return np.zeros(len(candidates.rows), bool)

    # For the user

    def outputs(self) -> Arrays:
        """The method's own results. One named "centres" is shown in the table's units."""
        return {}

    def facts(self) -> dict[str, Any]:
        """JSON values for the summary. One named "warnings" is a list of sentences."""
        return {}

    def weigh(self, found: Searched) -> np.ndarray:
        """The exact raw scores of these rows."""
        return self.raw_score(*self.measures(found))

    def measures(self, found: Searched) -> tuple[np.ndarray, np.ndarray]:
        """Their `near` and `far`. The second is dear and often asked for, so they keep it."""
        if found.far is None:
            found.far = self.far(found.points)
        return self.near(found.distances), found.far
