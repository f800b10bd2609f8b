"""Seeded in-memory tables whose outliers are known."""

from dataclasses import dataclass

import numpy as np

SHAPES = ("gaussian", "uniform", "4 clusters", "12 clusters")
# Planted rows lie at least this many standard deviations from every cluster.
CLEARANCE = 7.0


@dataclass
class Mixture:
    """Each cluster is `centre + z @ axes`, where z has unit variance in every direction."""

    centres: np.ndarray  # (c, d)
    axes: np.ndarray  # (c, d, d)
    weights: np.ndarray  # (c,)
    flat: bool = False  # z is uniform rather than Gaussian

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        parts = []
        for centre, axes, size in zip(
            self.centres, self.axes, rng.multinomial(count, self.weights), strict=True
        ):
            shape = size, len(centre)
            z = rng.uniform(-(3**0.5), 3**0.5, shape) if self.flat else rng.normal(size=shape)
            parts.append(centre + z @ axes)
        return np.concatenate(parts)

    def scatter(self, count: int, rng: np.random.Generator, clearance: float) -> np.ndarray:
        """Uniform rows among and around the clusters, `clearance` sd or more from each."""
        reach = 1.5 * CLEARANCE * np.linalg.norm(self.axes, axis=1)
        low, high = (self.centres - reach).min(axis=0), (self.centres + reach).max(axis=0)
        kept = np.empty((0, len(low)))
        while len(kept) < count:
            rows = rng.uniform(low, high, (count, len(low)))
            for centre, axes in zip(self.centres, self.axes, strict=True):
                sds = np.linalg.norm((rows - centre) @ np.linalg.inv(axes), axis=1)
                rows = rows[sds >= clearance]
            kept = np.concatenate([kept, rows])
        return kept[:count]


def mixture(shape: str, columns: int, rng: np.random.Generator) -> Mixture:
    """One of `SHAPES`. Only the twelve clusters differ in size and are stretched and turned."""
    ball = np.eye(columns)[None]
    if shape in ("gaussian", "uniform"):
        return Mixture(np.zeros((1, columns)), ball, np.ones(1), flat=shape == "uniform")
    if shape == "4 clusters":
        spreads = np.array([0.5, 1, 1.5, 2])[:, None, None]
        return Mixture(rng.uniform(-20, 20, (4, columns)), spreads * ball, np.full(4, 0.25))
    turns = np.linalg.qr(rng.normal(size=(12, columns, columns)))[0]
    spreads = rng.uniform(0.4, 2, (12, 1, 1)) * rng.uniform(0.5, 1.5, (12, columns, 1))
    sizes = np.geomspace(1, 15, 12)
    return Mixture(rng.uniform(-50, 50, (12, columns)), spreads * turns, sizes / sizes.sum())


def table(
    shape: str, rows: int, columns: int, planted: str = "", share: float = 0.003, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """A shuffled table and a mask of its planted rows: "noise", a tight "clump", or none."""
    rng = np.random.default_rng(seed)
    clusters = mixture(shape, columns, rng)
    count = round(share * rows) if planted else 0
    if planted == "clump":
        centre = clusters.scatter(1, rng, 1.5 * CLEARANCE)
        extra = centre + rng.normal(0, 0.05, (count, columns))
    else:
        extra = clusters.scatter(count, rng, CLEARANCE)
    order = rng.permutation(rows)
    return np.concatenate([extra, clusters.draw(rows - count, rng)])[order], order < count
