"""Residual neighbours: rows that mutual neighbours do not tie to the rest of the table."""

from typing import Any

import numpy as np

from outsift.workers.methods.base import Arrays, Method, Sample, Searched
from outsift.workers.methods.published import Published, either
from outsift.workers.methods.residual import links
from outsift.workers.methods.verdicts import banded, locate
from outsift.workers.neighbours.search import nearest

# The share of a clean table that should lie beyond the reach, for the links to decide on.
CANDIDATE_SHARE = 0.004
# The published search stops at 64 neighbours at most, and seldom needs the longer lists.
PUBLISHED_DEPTHS = (12, 32, 64)


class _Curve(Method):
    """What both settings share: the residual curve sets the k at which links are read."""

    fitted = True

    @property
    def stop(self) -> int:
        return links.stopping_k(self.state["curve"])

    def outputs(self) -> Arrays:
        return {"curve": self.state["curve"]}

    def facts(self) -> dict[str, Any]:
        return {"stopping_k": self.stop}


class Residual(_Curve):
    """Links are no longer than the reach, or numerous outliers would vouch for each other.

    A row whose mean neighbour distance is within the reach anchors its component.
    """

    @property
    def reach(self) -> float:
        return float(self.state["reach"])

    def learn(self, sample: Sample) -> None:
        reach = sample.fence(self.weigh(sample.probes), CANDIDATE_SHARE)
        self.state["reach"] = np.array(reach)

    def threshold(self, wanted: float | None) -> float:
        return self.reach if wanted is None else min(self.reach, wanted)

    def unit(self) -> float:
        return 3 * self.reach

    def expand(self, found: Searched) -> np.ndarray:
        return found.distances <= self.reach

    def expand_further(self, candidates: Searched, around: Searched) -> np.ndarray:
        """Only from the components that are still small enough to be flagged."""
        places, ranks = self._links(candidates, around)
        size, roots = self._components(candidates, around, places, ranks <= self.stop)
        small = np.isin(roots, roots[places[(ranks <= self.stop) & (size <= self.k)[:, None]]])
        return self.expand(around) & small[:, None] & (np.arange(self.k) < self.stop)

    def describe(self, candidates: Searched, around: Searched) -> Arrays:
        return {
            "first_link": self._links(candidates, around)[1].min(axis=1),
            "sparse": self.weigh(candidates) > self.reach,
        }

    def fit(self, described: Arrays) -> None:
        first_links = described["first_link"][described["sparse"]]
        self.state["curve"] = links.residual_curve(first_links, self.k)

    def judge(self, candidates: Searched, around: Searched) -> tuple[np.ndarray, np.ndarray]:
        near = self.weigh(candidates)
        places, ranks = self._links(candidates, around)
        size = self._components(candidates, around, places, ranks <= self.stop)[0]
        flagged = (near > self.reach) & (size <= self.k)
        unlinked = (ranks == links.NEVER).mean(axis=1)
        return banded(near * (1 + unlinked), flagged, self.reach), flagged

    def clumped(self, candidates: Searched) -> np.ndarray:
        distances = candidates.distances
        gap_after = np.diff(distances, axis=1) > self.reach
        return (gap_after & (distances[:, :-1] <= self.reach)).sum(axis=1) > 0

    def _links(self, found: Searched, around: Searched) -> tuple[np.ndarray, np.ndarray]:
        """Each neighbour's place in `around`, and the rank of the link to it."""
        if not len(around.rows):
            return np.zeros_like(found.neighbours), np.full(found.distances.shape, links.NEVER)
        places, known = locate(around.rows, found.neighbours)
        ranks = links.link_ranks(
            found.rows, found.distances, places, around.distances, around.neighbours
        )
        return places, np.where(known & (found.distances <= self.reach), ranks, links.NEVER)

    def _components(
        self, candidates: Searched, around: Searched, places: np.ndarray, linked: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The size of each candidate's component, and the component of each row `around`.

        A size is exact up to k, which is as far as `around` reaches. An anchor counts for more.
        """
        if not linked.any():
            return np.ones(len(places)), np.arange(len(around.rows))
        sparse = self.weigh(around) > self.reach
        their_places = np.zeros_like(around.neighbours)
        their_links = np.zeros(their_places.shape, bool)
        their_places[sparse], ranks = self._links(around[sparse], around)
        their_links[sparse] = ranks <= self.stop
        roots = links.components(their_places, their_links)
        weights = np.bincount(roots, np.where(sparse, 1, self.k + 1))
        return links.joined_weight(roots[places], linked, weights) + (candidates.rows < 0), roots


class PublishedResidual(Published, _Curve):
    """One graph over all rows, with copies merged. Each row's verdict is kept in the state."""

    fit_bytes = 3000  # up to 64 neighbours, several times

    def fit(self, described: Arrays) -> None:
        points, merged = np.unique(described["points"], axis=0, return_inverse=True)
        merged = merged.ravel()
        distances, neighbours, linked = self._graph(points)
        roots = links.components(neighbours, linked)
        weights = np.bincount(roots[merged], minlength=len(points))
        near = distances.mean(axis=1)
        scores = self._score(weights[roots], linked, near, near[neighbours])
        self.state.update(
            rows=described["rows"],
            weights=weights,
            root=roots[merged],
            radius=distances[merged, -1],
            near=near[merged],
            score=scores[merged],
        )

    def judge(self, candidates: Searched, around: Searched) -> tuple[np.ndarray, np.ndarray]:
        scores, size = self._verdicts(candidates)
        return scores, size < self.stop

    def clumped(self, candidates: Searched) -> np.ndarray:
        size = self._verdicts(candidates)[1]
        return (size > 1) & (size < self.stop)

    def _graph(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Distances, neighbours and links at the stopping k. Stores the curve up to there."""
        if len(points) == 1:
            self.state["curve"] = np.ones(1, np.int64)
            return np.zeros((1, 1)), np.zeros((1, 1), np.int64), np.ones((1, 1), bool)
        rows = np.arange(len(points))
        for depth in PUBLISHED_DEPTHS:
            distances, neighbours = nearest(points, min(depth, len(points) - 1))
            ranks = links.link_ranks(rows, distances, neighbours, distances, neighbours)
            curve = links.residual_curve(ranks.min(axis=1), distances.shape[1])
            stop = links.stopping_k(curve)
            if stop < depth:
                break
        self.state["curve"] = curve[:stop]
        return distances[:, :stop], neighbours[:, :stop], ranks[:, :stop] <= stop

    def _verdicts(self, found: Searched) -> tuple[np.ndarray, np.ndarray]:
        """Scores and component sizes. A new row links to the neighbours whose radius it is in."""
        state = self.state
        places, known = locate(state["rows"], found.rows)
        scores, size = state["score"][places], state["weights"][state["root"][places]]
        distances = found.distances[~known, : self.stop]
        theirs = locate(state["rows"], found.neighbours[~known, : self.stop])[0]
        linked = distances <= state["radius"][theirs]
        size[~known] = 1 + links.joined_weight(state["root"][theirs], linked, state["weights"])
        near = distances.mean(axis=1)
        scores[~known] = self._score(size[~known], linked, near, state["near"][theirs])
        return scores, size

    def _score(
        self, size: np.ndarray, linked: np.ndarray, near: np.ndarray, their_near: np.ndarray
    ) -> np.ndarray:
        """The flag, then the share of neighbours not linked, then how sparse beside them."""
        both = near + their_near.mean(axis=1)
        sparser = np.divide(near, both, out=np.zeros(len(near)), where=both > 0)
        return (size < self.stop) + ((~linked).sum(axis=1) + sparser) / (linked.shape[1] + 1)


METHOD = either(Residual, PublishedResidual)
