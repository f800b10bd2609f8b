"""UPFC: outliers are typical of no fuzzy cluster, or belong to a very small one."""

from typing import Any

import numpy as np

from outsift.workers.methods.base import Arrays, Method, Sample, Searched, Shelter
from outsift.workers.methods.distances import closest, squared_distances
from outsift.workers.methods.published import Published, either
from outsift.workers.methods.upfc.centres import ROWS_PER_CLUSTER, kmeans, varying
from outsift.workers.methods.upfc.fuzzy import Fuzzy, total_variance
from outsift.workers.methods.upfc.options import UpfcOptions
from outsift.workers.methods.verdicts import banded
from outsift.workers.thresholds.fence import fence

# Shares of a clean table that count as isolated, and as remote.
ISOLATED_SHARE = 0.0035
REMOTE_SHARE = 0.0005
# The share of the fitted rows whose typicality is below the default alpha.
ATYPICAL_SHARE = 0.003
# A row with close neighbours is not remote within this share of the table's spread from a centre.
LEAST_REMOTE = 0.1
# A cluster is small with a handful of rows; or with up to this share of them, if it lies outside
# this many times the table's spread.
SMALL_SHARE = 0.0045
OUTSIDE = 2.5
# Typicality falls by e within this many times the clusters' own variance. A wider one, such as
# the paper's when there are many clusters, drags small clusters' centres towards large ones.
WIDEST_DECAY = 1.0
# Centres coincide within this share of the usual distance from a row to its centre.
COINCIDING = 0.1
PUBLISHED_ALPHA = {1: 0.01, 2: 0.05}
PUBLISHED_STARTS = 6


def _thinned(points: np.ndarray) -> np.ndarray:
    """As columns, enough rows to place the centres: 4,000, or down to 500 of a wide table."""
    most = np.clip(500_000 // max(varying(points.T), 1), 500, 4000)
    chosen = np.linspace(0, len(points) - 1, min(len(points), most)).astype(np.int64)
    return np.ascontiguousarray(points[chosen].T)


def _sizes(columns: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre, and each centre's number of rows."""
    labels = closest(columns, centres)[1]
    return labels, np.bincount(labels, minlength=len(centres))


def _in_small_clusters(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Which sampled rows should get no centre, so that they stand out as remote."""
    labels, sizes = _sizes(points.T, centres)
    small = sizes < ROWS_PER_CLUSTER
    outward = ((centres - points.mean(axis=0)) ** 2).sum(axis=1)
    outside = outward > OUTSIDE**2 * total_variance(points.T)
    return (small | (outside & (sizes <= SMALL_SHARE * len(points))))[labels]


def _repeated(columns: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Which centres coincide with an earlier one."""
    usual = np.median(closest(columns, centres)[0])
    close = squared_distances(centres.T, centres) <= COINCIDING**2 * usual
    return np.triu(close, 1).any(axis=0)


class _Clusters(Method):
    """What both settings share: the start, the typicality test and the outputs."""

    fitted = True
    options: UpfcOptions

    @property
    def fuzzy(self) -> Fuzzy:
        return Fuzzy(self.options, float(self.state["beta"]), len(self.state["centres"]))

    def outputs(self) -> Arrays:
        squared = self.state["squared"].T
        return {
            "centres": self.state["centres"],
            "rows": self.state["rows"],
            "memberships": self.fuzzy.memberships(squared).T,
            "typicalities": self.fuzzy.typicalities(squared).T,
        }

    def facts(self) -> dict[str, Any]:
        fuzzy = self.fuzzy
        return {
            "clusters": fuzzy.clusters,
            "approach": self.options.approach,
            "alpha": self._alpha() or float(fuzzy.typicalities(self.state["limit"])),
            "beta": fuzzy.beta,
            "warnings": self._warnings(),
        }

    def _alpha(self) -> float | None:
        published = PUBLISHED_ALPHA[self.options.approach] if self.options.paper else None
        return self.options.alpha or published

    def _start(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows outside small clusters, as columns, and their k-means centres."""
        # A wild clump hides the other small clusters, so it can take a second look to see them.
        for _ in range(3):
            columns = _thinned(points)
            centres = kmeans(columns, self.options.clusters)
            small = _in_small_clusters(points, centres)
            # With a very large c every cluster is small, and then none stands out.
            if not 0 < small.mean() < 0.5:
                break
            points = points[~small]
        return columns, centres

    def _isolation(self, sample: Sample) -> tuple[float, np.ndarray]:
        """The `near` beyond which a row is isolated, and the sampled rows that are not."""
        near = self.near(sample.probes.distances)
        isolated = sample.fence(near, ISOLATED_SHARE)
        return isolated, sample.probes.points[near <= max(isolated, near.min())]

    def _keep(self, columns: np.ndarray, centres: np.ndarray, beta: float) -> None:
        """Store the model, with the `atypicality` from which a row is flagged."""
        self.state.update(centres=centres, beta=np.array(beta))
        if alpha := self._alpha():
            limit = -self.fuzzy.decay * np.log(alpha)
        else:
            atypicality = self.fuzzy.atypicality(squared_distances(columns, centres))
            limit = np.quantile(atypicality, 1 - ATYPICAL_SHARE)
        self.state.update(limit=np.array(limit), repeated=_repeated(columns, centres))

    def _squared(self, points: np.ndarray) -> np.ndarray:
        return squared_distances(points.T, self.state["centres"])

    def _atypical(self, squared: np.ndarray) -> np.ndarray:
        return self.fuzzy.atypicality(squared) >= self.state["limit"]

    def _warnings(self) -> list[str]:
        repeated = self.state["repeated"]
        if not repeated.any():
            return []
        return [
            f"Some centres coincide: only {(~repeated).sum()} of {len(repeated)} are distinct. "
            "Try fewer --clusters, or --m closer to 1."
        ]


class Upfc(_Clusters):
    """Fitted on the sample without its outliers. Typicality decides on isolated or remote rows."""

    def learn(self, sample: Sample) -> None:
        isolated, points = self._isolation(sample)
        columns, centres = self._start(points)
        fuzzy = Fuzzy(self.options, total_variance(columns), len(centres))
        least_remote = LEAST_REMOTE * fuzzy.beta**0.5
        fuzzy = fuzzy.narrowed(WIDEST_DECAY * closest(columns, centres)[0].mean())
        centres = fuzzy.settle(columns, centres, tolerance=3e-3, rounds=30)
        if self.options.clusters is None:
            centres = centres[~_repeated(columns, centres)]
        self._keep(columns, centres, fuzzy.beta)
        remote = max(fence(self.far(sample.probes.points), REMOTE_SHARE), least_remote)
        self.state.update(isolated=np.array(isolated), remote=np.array(remote))

    def threshold(self, wanted: float | None) -> float:
        return float(self.state["remote"]) if wanted is None else wanted

    def far(self, points: np.ndarray) -> np.ndarray:
        return np.sqrt(closest(points.T, self.state["centres"])[0])

    def raw_score(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        if self.options.ranked:
            return far
        return np.where(near > self.state["isolated"], far + 2 * self.state["remote"], far)

    def shelter(self, centres: np.ndarray, spreads: np.ndarray, level: float) -> Shelter:
        radius = np.inf if self.options.ranked else float(self.state["isolated"])
        anchors = self.state["centres"][closest(centres.T, self.state["centres"])[1]]
        reach = np.full((len(centres), 1), level)
        return Shelter.anywhere(centres, radius)._replace(anchors=anchors[:, None], reach=reach)

    def unit(self) -> float:
        return (1 if self.options.ranked else 2) * float(self.state["remote"])

    def ordinary(self, near: np.ndarray, far: np.ndarray) -> np.ndarray:
        return far

    def describe(self, candidates: Searched, around: Searched) -> Arrays:
        return {"squared": self._squared(candidates.points).T}

    def fit(self, described: Arrays) -> None:
        self.state.update(described)

    def judge(self, candidates: Searched, around: Searched) -> tuple[np.ndarray, np.ndarray]:
        squared = self._squared(candidates.points)
        far, flagged = np.sqrt(squared.min(axis=0)), self._atypical(squared)
        return far if self.options.ranked else banded(far, flagged, self.threshold(None)), flagged

    def clumped(self, candidates: Searched) -> np.ndarray:
        near, far = self.measures(candidates)
        return (near <= self.state["isolated"]) & (far > self.state["remote"])


class PublishedUpfc(Published, _Clusters):
    """Fitted on all rows, from the best of several starts, with a fixed alpha."""

    def learn(self, sample: Sample) -> None:
        clusters = self.options.clusters or len(self._start(self._isolation(sample)[1])[1])
        self.state["clusters"] = np.array(clusters)

    def fit(self, described: Arrays) -> None:
        points = described["points"]
        columns, few = np.ascontiguousarray(points.T), _thinned(points)
        fuzzy = Fuzzy(self.options, total_variance(columns), int(self.state["clusters"]))
        starts = (kmeans(few, fuzzy.clusters, seed) for seed in range(PUBLISHED_STARTS))
        settled = (fuzzy.settle(few, start, tolerance=1e-4, rounds=100) for start in starts)
        best = min(settled, key=lambda centres: fuzzy.objective(few, centres))
        centres = fuzzy.settle(columns, best, tolerance=1e-7, rounds=100)
        self._keep(columns, centres, fuzzy.beta)
        least_size = np.log2(len(points)) / fuzzy.clusters * np.log2(max(varying(columns), 1))
        small = _sizes(columns, centres)[1] < least_size
        self.state.update(rows=described["rows"], squared=self._squared(points).T, small=small)

    def judge(self, candidates: Searched, around: Searched) -> tuple[np.ndarray, np.ndarray]:
        squared = self._squared(candidates.points)
        flagged = self._atypical(squared) | self.clumped(candidates)
        # A wild row gets a centre of its own, which must not make it rank last.
        small = self.state["small"]
        return np.sqrt(squared[~small | small.all()].min(axis=0)), flagged

    def clumped(self, candidates: Searched) -> np.ndarray:
        return self.state["small"][closest(candidates.points.T, self.state["centres"])[1]]


METHOD = either(Upfc, PublishedUpfc)
