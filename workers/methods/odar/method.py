"""ODAR: outliers have a low density, and few other rows have a density like theirs."""

from typing import Any

import numpy as np

from outsift.workers.methods.base import Arrays, Method, Sample, Searched
from outsift.workers.methods.odar.clusterers import high_order_density, lowest_cluster, shrink
from outsift.workers.methods.odar.options import OdarOptions
from outsift.workers.methods.published import Published, either
from outsift.workers.methods.verdicts import locate

# Shares of a clean table beyond the two fences between which the clustering puts the cut-off.
CANDIDATE_SHARE = 0.006
CERTAIN_SHARE = 0.0015
# Distances count towards the span up to this many times their own fence.
SPAN_TRIM = 2.0
# Fewer candidates than this have no density to cluster.
FEWEST_CLUSTERED = 10
# Keeps the density of a wild row finite.
LARGEST_EXPONENT = 600.0


class _Space(Method):
    """What both settings share: the two densities, and a cut-off from clustering the second."""

    fitted = True
    options: OdarOptions

    @property
    def averages(self) -> bool:
        return False

    def near(self, distances: np.ndarray) -> np.ndarray:
        """The one distance that, k times over, would give the row its density."""
        span = self.state["span"]
        largest = distances.max(axis=1)
        shortfall = np.maximum(distances - largest[:, None], -LARGEST_EXPONENT * span, order="C")
        return np.maximum(largest + span * np.log1p(np.expm1(shortfall / span).mean(axis=1)), 0)

    def outputs(self) -> Arrays:
        return {name: self.state[name] for name in ("rows", "rho", "h")}

    def facts(self) -> dict[str, Any]:
        clusterer = self.options.clusterer
        return {
            "clusterer": clusterer if isinstance(clusterer, str) else type(clusterer).__name__,
            "density_cut_off": float(self._rho(self.state["cut"])),
        }

    def _set_span(self, span: float) -> None:
        self.state["span"] = np.array(span if span > 0 else 1.0)

    def _rho(self, near: np.ndarray) -> np.ndarray:
        """The local density: -1 for a row whose `near` is the table's "usual" one."""
        span = self.state["span"]
        return -np.exp(np.minimum(near - self.state["usual"], LARGEST_EXPONENT * span) / span)

    def _set_usual(self, near: np.ndarray) -> None:
        """The `near` of the mean density, which is the same kind of mean taken over rows."""
        self.state["usual"] = np.array(self.near(near[None, :])[0])

    @staticmethod
    def _cut(near: np.ndarray, outliers: int) -> float:
        """The value beyond which as many rows lie as the clustering found."""
        return float(np.sort(near)[-outliers - 1]) if outliers < len(near) else 0.0


class Odar(_Space):
    """Only candidates are clustered. Their split is kept between a generous and a strict fence,
    because a clusterer splits whatever it is given, even if all of it is outliers.
    """

    def learn(self, sample: Sample) -> None:
        longest = sample.probes.distances[:, -1]
        trimmed = SPAN_TRIM * sample.fence(longest, CERTAIN_SHARE)
        self._set_span(min(longest.max(), trimmed))
        near = self.weigh(sample.probes)
        self._set_usual(np.minimum(near, self.state["span"]))
        fences = [sample.fence(near, s) for s in (CANDIDATE_SHARE, CERTAIN_SHARE)]
        self.state["fences"] = np.sort(fences)

    def threshold(self, wanted: float | None) -> float:
        return float(self.state["fences"][0]) if wanted is None else wanted

    def unit(self) -> float:
        return float(self.state["cut"])

    def describe(self, candidates: Searched, around: Searched) -> Arrays:
        return {"near": self.weigh(candidates)}

    def fit(self, described: Arrays) -> None:
        near = described["near"]
        generous, strict = self.state["fences"]
        rho, h, cut = self._rho(near), np.ones(len(near)), generous
        # A row beyond the span would widen the window for all; it counts as alone in its own.
        on_scale = near <= max(self.state["span"], strict)
        if on_scale.sum() >= FEWEST_CLUSTERED:
            h[on_scale] = high_order_density(rho[on_scale], both_sides=True)
            h = shrink(h)
            lowest = lowest_cluster(h, np.ones(len(h), bool), self.options.clusterer)
            cut = min(max(self._cut(near, lowest.sum()), generous), strict)
        self.state.update(rows=described["rows"], rho=rho, h=h, cut=np.array(cut))

    def judge(self, candidates: Searched, around: Searched) -> tuple[np.ndarray, np.ndarray]:
        near = self.weigh(candidates)
        return near, near > self.state["cut"]


class PublishedOdar(Published, _Space):
    """All rows are clustered, and each one's verdict is kept. New rows meet the cut-off."""

    def learn(self, sample: Sample) -> None:
        self._set_span(np.ptp(sample.probes.distances))  # Until `fit` has seen every row.

    def describe(self, candidates: Searched, around: Searched) -> Arrays:
        return {"distances": candidates.distances}

    def fit(self, described: Arrays) -> None:
        self._set_span(np.ptp(described["distances"]))
        near = self.near(described["distances"])
        self._set_usual(near)
        rho = self._rho(near)
        h = shrink(high_order_density(rho, both_sides=False))
        flagged = lowest_cluster(h, rho < np.median(rho), self.options.clusterer)
        cut = np.array(self._cut(near, flagged.sum()))
        self.state.update(rows=described["rows"], rho=rho, h=h, flagged=flagged, cut=cut)

    def judge(self, candidates: Searched, around: Searched) -> tuple[np.ndarray, np.ndarray]:
        near = self.weigh(candidates)
        places, known = locate(self.state["rows"], candidates.rows)
        flagged = np.where(known, self.state["flagged"][places], near > self.state["cut"])
        return -self._rho(near), flagged


METHOD = either(Odar, PublishedOdar)
