"""Isolated rows and small remote groups, from a row's distance to others on three scales.

near    to its k nearest rows
group   to more rows than a small group holds
broad   to the nearest tenth of the table

A row past the fence of `near` or `group` is flagged, and scores its distance over that fence: more
than 1. Any other scores below 1, by how `near` or `broad` compares with what is usual. `broad`
ranks best but flags nothing, since it is large for every cluster of less than a tenth.
"""

import numpy as np

from outsift.workers.methods.base import Method, Sample, Searched, Shelter
from outsift.workers.methods.multiscale import witnesses
from outsift.workers.thresholds.fence import EDGE, FEW, distance_fence, spacing

# The quantile at which the two ranking scales are made equal.
USUAL = 0.9


class Multiscale(Method):
    def learn(self, sample: Sample) -> None:
        near = self.near(sample.probes.distances)
        near_fence = sample.fence(near)
        # Isolated rows would stretch the witnesses, and hide a group behind their own distances.
        points = sample.probes.points[near <= near_fence]
        count = len(points)
        size = max(min(FEW, count // 8), 1)
        groups = witnesses.choose(points, size, min(512, 4 * count // size))
        broad = witnesses.choose(points, max(count // 10, 1), 32, moves=3)
        group_fence = _group_fence(points, groups, lattice=spacing(near) > 0)
        self.state.update(
            groups=groups,
            broad=broad,
            fences=np.array([near_fence, group_fence]),
            units=np.array([_usual(near), _usual(witnesses.distance(points.T, broad))]),
        )

    def threshold(self, wanted: float | None) -> float:
        return 1.0 if wanted is None else wanted

    def far(self, points: np.ndarray) -> np.ndarray:
        """The score that the row's position alone would earn it."""
        columns = np.ascontiguousarray(points.T)
        return self._far(columns, witnesses.distance(columns, self.state["broad"]))

    def raw_score(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        return np.maximum(_score(near, self.state["fences"][0], near, self.state["units"][0]), far)

    def shelter(self, centres: np.ndarray, spreads: np.ndarray, level: float) -> Shelter:
        fences, units = self.state["fences"], self.state["units"]
        odds = max(level, 0.0) / (1 - level) if level < 1 else np.inf
        limits = np.minimum(fences * max(level, 1), units * odds) * (1 - 1e-9)
        balls = [_ball(centres, self.state["groups"], fences[1] * max(level, 1) * (1 - 1e-9))]
        if level < 1:
            balls.append(_ball(centres, self.state["broad"], units[1] * odds * (1 - 1e-9)))
        anchors, reach = (np.stack(part, axis=1) for part in zip(*balls, strict=True))
        return Shelter.anywhere(centres, limits[0])._replace(anchors=anchors, reach=reach)

    def clumped(self, candidates: Searched) -> np.ndarray:
        # The median, so that a group of fewer than k rows is still called one.
        close = np.median(candidates.distances, axis=1)
        far = self.far(candidates.points)
        return (close <= self.state["fences"][0]) & (self.raw_score(close, far) == far)

    def _far(self, columns: np.ndarray, broad: np.ndarray) -> np.ndarray:
        limit = self.state["fences"][1]
        group = witnesses.distance_beyond(columns, self.state["groups"], limit)
        return _score(group, limit, broad, self.state["units"][1])


def _group_fence(points: np.ndarray, groups: np.ndarray, lattice: bool) -> float:
    """Stricter than the near fence, since the false alarms of the two add up."""
    return distance_fence(
        witnesses.distance(points.T, groups),
        points,
        share=0.0003,
        gap=4.0,  # A wide cluster stands out more on this scale.
        least=EDGE if lattice else 1.3,  # Witnesses are too coarse to follow a hard edge.
        most=4.0,  # Past the last witness the tail is flatter than its start suggests.
    )


def _ball(centres: np.ndarray, sets: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each centre's best witness, and how far from it the distance is within limit."""
    means, variances = sets[:-1].T, sets[-1]
    best = ((means**2).sum(axis=1) + variances - 2 * centres @ means.T).argmin(axis=1)
    room = limit * limit - variances[best]
    return means[best], np.where(room >= 0, np.sqrt(np.abs(room)), -1)


def _usual(distances: np.ndarray) -> float:
    positive = distances[distances > 0]
    return float(np.quantile(positive, USUAL, method="lower")) if len(positive) else 1.0


def _score(fenced: np.ndarray, limit: float, ranked: np.ndarray, unit: float) -> np.ndarray:
    """`fenced` over its limit where it is past that; elsewhere `ranked`, squeezed below 1."""
    # Unlike r / (r + unit), each step here keeps the order of the values when it rounds.
    score = 1 - unit / (ranked + unit)
    return np.divide(fenced, limit, out=score, where=fenced > limit)


METHOD = Multiscale
