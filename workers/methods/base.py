"""The interface between a method and the stages.

A row has two measures. `near` sums up the distances to its k nearest other rows, and `far` depends
on the row's own position alone. `evidence` joins them, and a row whose evidence exceeds the run's
level is a candidate. The filter clears rows that provably are not; the method judges the rest.

All positions are centred, scaled float64. Whatever is computed for a row must be the same to the
last bit in any batch, so that layout cannot change a result. Scores are finite and not negative.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from outsift.workers.options import MethodOptions

Arrays = dict[str, np.ndarray]


@dataclass
class Searched:
    """Rows with their exact neighbours, nearest first. Copies of a row count as neighbours."""

    rows: np.ndarray  # (n,) int64 row numbers; -1 for a new row scored against a finished run
    points: np.ndarray  # (n, d)
    distances: np.ndarray  # (n, k)
    neighbours: np.ndarray  # (n, k) int64 row numbers

    def __getitem__(self, which: Any) -> "Searched":
        return Searched(*(array[which] for array in vars(self).values()))


class Method:
    """The defaults score a row by its mean neighbour distance and flag every candidate."""

    # Whether candidates go through `describe` and `fit` before they are judged.
    fitted: ClassVar[bool] = False

    def __init__(self, options: MethodOptions, state: Arrays) -> None:
        self.options = options
        # All that the method has learnt, as numeric arrays. It is stored with the run.
        self.state = state

    # Before the filter

    def learn(self, sample: Searched, total: int) -> None:
        """Fill `state` from a uniform sample, in row order, of a table of `total` rows."""

    def level(self, sample: Searched, wanted: float | None) -> float:
        """The evidence above which a row is a candidate; -inf makes every row one.

        Under `--top` and `--share` it must not exceed `wanted`, which leaves enough candidates.
        """
        raise NotImplementedError

    # For every row

    def near(self, distances: np.ndarray) -> np.ndarray:
        """One value a row, which grows with each distance and never exceeds the largest."""
        return distances.mean(axis=1)

    def far(self, points: np.ndarray) -> np.ndarray:
        return np.zeros(len(points))

    def far_bound(self, columns: np.ndarray) -> np.ndarray:
        """A quick, close upper bound on `far`, for (d, n) rows that lie in cell order."""
        return np.zeros(columns.shape[1])

    def evidence(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        """Never falls when either measure grows."""
        return near

    def clearing_radius(self, far: np.ndarray, level: float) -> np.ndarray:
        """How large `near` may be with evidence still at most `level`; negative if not at all."""
        return np.full(len(far), level)

    def ordinary(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        """The score of a row that is no candidate: at most that of any row that can be flagged."""
        return self.evidence(near, far)

    # For candidates

    def follow(self, found: Searched, level: float) -> np.ndarray:
        """An (n, k) mask of the neighbours whose own neighbours are needed.

        It is asked of the candidates, then of the rows that this brought in, up to k times.
        Those rows and the candidates reach `describe` and `judge` as `around`, in row order.
        """
        return np.zeros(found.distances.shape, bool)

    @property
    def follows(self) -> bool:
        return type(self).follow is not Method.follow

    def describe(self, candidates: Searched, around: Searched, level: float) -> Arrays:
        """What `fit` needs to know, with one entry for each candidate."""
        return {}

    def fit(self, described: Arrays, count: int, level: float) -> None:
        """Add to `state`, from `describe`'s arrays and "rows", in row order; they can be empty.

        Past a cap they are a uniform subset of the `count` candidates, except under `--paper`.
        """

    def judge(
        self, candidates: Searched, around: Searched, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's score, and whether the method's own cut-off flags it."""
        return self.weigh(candidates), np.ones(len(candidates.rows), bool)

    def grouped(self, candidates: Searched) -> np.ndarray:
        """Whether each stands out as part of a remote group, rather than in isolation."""
        return np.zeros(len(candidates.rows), bool)

    # For the user

    def outputs(self) -> Arrays:
        """The method's own results. One named "centres" is shown in the table's units."""
        return {}

    def facts(self) -> dict[str, Any]:
        """JSON values for the summary. One named "warnings" is a list of sentences."""
        return {}

    def weigh(self, found: Searched) -> np.ndarray:
        """The exact evidence against these rows."""
        return self.evidence(self.near(found.distances), self.far(found.points))
