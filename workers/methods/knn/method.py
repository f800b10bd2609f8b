"""The mean distance to the k nearest other rows."""

from outsift.workers.methods.base import Method, Searched
from outsift.workers.thresholds.fence import distance_fence


class Knn(Method):
    def level(self, sample: Searched, wanted: float | None) -> float:
        return distance_fence(self.weigh(sample), sample.points) if wanted is None else wanted


METHOD = Knn
