"""The mean distance to the k nearest other rows."""

import numpy as np

from outsift.workers.methods.base import Method, Sample
from outsift.workers.methods.knn.options import KnnOptions


class Knn(Method):
    options: KnnOptions

    def learn(self, sample: Sample) -> None:
        if self.options.radius is None:
            self.state["fence"] = np.array(sample.fence(self.weigh(sample.probes)))
        else:
            self._flag_from(self.options.radius)

    @property
    def needs_moments(self) -> bool:
        return self.options.sigma is not None

    def learn_moments(self, mean: float, deviation: float) -> None:
        # Where all rows are alike, none stands out.
        self._flag_from(
            mean + (self.options.sigma or 0) * deviation if deviation else 2 * mean or 1
        )

    def threshold(self, wanted: float | None) -> float:
        return float(self.state["fence"]) if wanted is None else wanted

    def near(self, distances: np.ndarray) -> np.ndarray:
        return super().near(distances) if self.options.radius is None else distances[:, -1]

    @property
    def averages(self) -> bool:
        return self.options.radius is None

    def _flag_from(self, distance: float) -> None:
        """As in PDAL, a row at exactly the stated distance is flagged."""
        self.state["fence"] = np.array(np.nextafter(distance, 0))


METHOD = Knn
