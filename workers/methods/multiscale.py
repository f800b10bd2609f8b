"""Isolated rows and small remote groups: the larger of a near and a far scale."""

import numpy as np

from outsift.workers.fence import fence
from outsift.workers.methods.base import Method, Searched


class Multiscale(Method):
    def learn(self, sample: Searched, total: int) -> None:
        self.state["units"] = np.ones(2)
        measures = self.near(sample.distances), self.far(sample.points)
        self.state["units"] = np.array([fence(values) or 1.0 for values in measures])

    def level(self, sample: Searched, wanted: float | None) -> float:
        return 1.0 if wanted is None else wanted

    def far(self, points: np.ndarray) -> np.ndarray:
        return np.sqrt(sum(column**2 for column in points.T) + points.shape[1])

    def far_bound(self, columns: np.ndarray, level: float) -> np.ndarray:
        return self.far(columns.T) * (1 + 1e-9)

    def evidence(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        return np.maximum(near / self.state["units"][0], far / self.state["units"][1])

    def allowance(self, far: np.ndarray, level: float) -> np.ndarray:
        near_unit, far_unit = self.state["units"]
        return np.where(far / far_unit <= level, level * near_unit * (1 - 1e-9), -1.0)

    def grouped(self, candidates: Searched, level: float) -> np.ndarray:
        return self.near(candidates.distances) / self.state["units"][0] <= level


METHOD = Multiscale
