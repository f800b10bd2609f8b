"""`multiscale` for point clouds: noise is what lies off the scanned surface.

One point in ten stands for the cloud. Each of those that is on the surface (see `pieces`) has a
*reach*, in proportion to the spacing around it. A point is noise if

- it is isolated: its neighbours are about as far away as the surface there reaches, or farther; or
- it floats: it is out of the surface's reach, and far from it for how close its neighbours are.
  For what could be a crown among others, the surface reaches farther sideways.

Its score is that distance over its limit. Points of a wire, a roof or water can be either, and are
spared because they lie flat with their neighbours.
"""

from functools import cached_property

import numpy as np

from outsift.workers.methods.base import Method, Sample, Searched, Shelter
from outsift.workers.methods.multiscale import pieces
from outsift.workers.methods.multiscale.balls import Balls, narrow
from outsift.workers.methods.multiscale.flatness import lie_flat, lie_in_line
from outsift.workers.methods.verdicts import locate
from outsift.workers.options import USUAL_K

# A fixed rate makes a piece of the same size in a survey as in one of its tiles.
_RATE, _FEWEST_SAMPLED = 0.1, 64
_REACH, _ISOLATED = 1.75, 1.5  # spacings
_TALL_REACH = 2.25  # where the surface is tall. The filter clears most of a forest with it.
# A floating point is this many times as far from the surface as from its neighbours. Otherwise
# it may be on a part of the surface that the sample happened to miss.
_APART = 3.0
# The sample loses whole crowns, most of all where the points are sparse or their density jumps.
# Other crowns stand beside those, so the surface reaches this many times as far sideways.
_SIDEWAYS = 2.0
# A crown is scanned no more densely than they are. So it is at most this many times as far from
# them as its points are from their neighbours, and what is tighter is a clump.
_CROWN_APART = 12.0
# A flat layer is haze if a point's second neighbour is this many limits of isolation away.
# The farther ones would not do, since along a wire their distances grow quickly.
_SPARSEST_FLAT = 1.5
_FEWEST_FLAT = 6  # neighbours. Fewer lie in a plane by chance.


class Surface(Method):
    def learn(self, sample: Sample) -> None:
        wanted = max(round(_RATE * sample.total), _FEWEST_SAMPLED)
        # A sample of part of the cloud was drawn by row, which no sorting can undo.
        whole = len(sample.points) == sample.total
        points = pieces.thinned((pieces.by_position if whole else narrow)(sample.points), wanted)
        cells, spacing, height = pieces.survey(points)
        # More neighbours lie farther away. Another rate changes the spacing, but not `near`.
        for_k = max(self.k / USUAL_K, 1) ** (1 / 2)
        for_rate = (len(points) / sample.total / _RATE) ** (1 / 3)
        reach = np.clip(pieces.TWIG * height, _REACH * spacing, _TALL_REACH * spacing)
        self.state.update(
            Balls.around(cells, reach)._asdict(),
            height=height.astype(np.float32),
            isolated=np.array(_ISOLATED / _REACH * for_k * for_rate),  # in reaches
        )

    def threshold(self, wanted: float | None) -> float:
        return 1.0 if wanted is None else min(wanted, 1.0)

    def far(self, points: np.ndarray) -> np.ndarray:
        """(n, 2): how many reaches away the surface is, and the limit of `near`."""
        _, away, widest = self._balls.nearest(points)
        return np.c_[away, widest * self.state["isolated"]]

    def raw_score(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        """It takes every point that is out of reach to float. `judge` has the other conditions."""
        return np.maximum(far[:, 0], near / far[:, 1])

    def shelter(self, centres: np.ndarray, spreads: np.ndarray, level: float) -> Shelter:
        ball = self._balls.nearest(centres, spreads).ball
        reach = self._balls.radii[ball].astype(np.float64)
        return Shelter.anywhere(centres, 0.0)._replace(
            radius=reach * self.state["isolated"] * level * (1 - 1e-9),
            anchors=self._balls.centres.T[ball, None].astype(np.float64),
            reach=(reach * min(level, 1) - self._balls.error(ball))[:, None],
        )

    def expand(self, found: Searched) -> np.ndarray:
        """Only for the neighbours' positions."""
        return np.repeat(self._may_be_spared(found)[:, None], self.k, axis=1)

    def judge(self, candidates: Searched, around: Searched) -> tuple[np.ndarray, np.ndarray]:
        score, doubtful = np.maximum(*self._excesses(candidates)), self._may_be_spared(candidates)
        nearby = around.points[locate(around.rows, candidates.neighbours[doubtful])[0]]
        flagged, points = score > 1, candidates.points[doubtful]
        flagged[doubtful] = ~(lie_flat(points, nearby) | lie_in_line(points, nearby))
        return np.where(flagged, score, np.minimum(self.weigh(candidates), 1)), flagged

    def clumped(self, candidates: Searched) -> np.ndarray:
        isolation, floating = self._excesses(candidates)
        return isolation <= np.minimum(floating, 1)

    @cached_property
    def _balls(self) -> Balls:
        return Balls(*(np.require(self.state[name], None, ["C", "W"]) for name in Balls._fields))

    def _excesses(self, found: Searched) -> tuple[np.ndarray, np.ndarray]:
        """How isolated each point is, and how far it floats. Each is 1 at its limit."""
        near, (ball, away, widest) = self.near(found.distances), self._balls.nearest(found.points)
        reach = self._balls.radii[ball]
        limit = np.max([reach, _APART * near, pieces.TWIG * self.state["height"][ball]], axis=0)
        floating = away * (reach / limit)
        crown = (floating > 1) & (away <= _SIDEWAYS) & (away * reach <= _CROWN_APART * near)
        crown[crown] = self._beside(found.points[crown])
        return near / (widest * self.state["isolated"]), np.where(crown, 1, floating)

    def _beside(self, points: np.ndarray) -> np.ndarray:
        """Whether the surface reaches each point when it reaches farther sideways."""
        if points.shape[1] < 3:
            return np.zeros(len(points), bool)
        weights = np.array([1 / _SIDEWAYS, 1 / _SIDEWAYS, 1])
        return self._balls.nearest(points, weights=weights).radii_away <= 1

    def _may_be_spared(self, found: Searched) -> np.ndarray:
        if self.k < _FEWEST_FLAT:
            return np.zeros(len(found.rows), bool)
        close = found.distances[:, 1] <= _SPARSEST_FLAT * self.measures(found)[1][:, 1]
        return close & (np.maximum(*self._excesses(found)) > 1)


METHOD = Surface
