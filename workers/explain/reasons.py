"""Why a row stands out: the columns in which it differs from what is usual near it."""

from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from outsift.workers.prepare.encoder import Encoder

# Ordinary rows whose median is "usual". An odd number makes it a value from the table.
WITNESSES = 9
# Up to this many columns are named, if they differ by this share of the largest difference.
MOST_NAMED = 3
NAMED_SHARE = 0.6
# With more columns a tree is no faster than a matrix product.
TREE_COLUMNS = 16
# This many ordinary rows show what is normal for them, up to this quantile.
PROBES = 300
NORMAL = 0.99
_BLOCK_VALUES = 1 << 22


class Reasons(NamedTuple):
    """Each is (n, at most MOST_NAMED), with the most responsible column first."""

    columns: np.ndarray  # column numbers; -1 where fewer are named
    values: np.ndarray
    usual: np.ndarray


class Ordinary:
    """A sample of the table's ordinary rows, to hold flagged rows against. Points are unscaled."""

    def __init__(self, points: np.ndarray, space: Encoder) -> None:
        self._points, self._space = points.astype(np.float64), space
        self._size = np.abs(space.positions(self._points)).max() or 1.0
        self._positions = self._placed(self._points)
        self._all = _Search(self._positions)
        self._without: dict[int, _Search] = {}
        probes = self._all.probes()
        others = self._all.nearest(self._positions[probes], WITNESSES + 1)[:, 1:]
        residuals = np.abs(self._points[probes] - self._median(others))
        self._tolerance = np.quantile(residuals, NORMAL, axis=0)

    def explain(self, points: np.ndarray, nearby: np.ndarray, grouped: np.ndarray) -> Reasons:
        """`nearby` is the median of each row's own neighbours. No row affects another's reason."""
        step = max(_BLOCK_VALUES // (WITNESSES * max(points.shape[1], WITNESSES)), 1)
        blocks = [slice(start, start + step) for start in range(0, len(points) or 1, step)]
        found = [self._explain(points[b].astype(float), nearby[b], grouped[b]) for b in blocks]
        return Reasons(*map(np.concatenate, zip(*found, strict=True)))

    def _explain(self, points: np.ndarray, nearby: np.ndarray, grouped: np.ndarray) -> Reasons:
        usual = nearby.astype(np.float64)
        # Rows displaced in the same way are each other's neighbours, and would hide the cause.
        astray = grouped | (np.abs(usual - self._usual_at(usual)) > self._tolerance).any(axis=1)
        usual[astray] = self._usual_at(points[astray])
        if 1 < points.shape[1] <= TREE_COLUMNS:
            self._prefer_one_column(points, usual)
        gaps = self._gaps(points, usual)
        order = np.argsort(-gaps, axis=1, kind="stable")[:, :MOST_NAMED]
        gaps, values, usual = (np.take_along_axis(a, order, 1) for a in (gaps, points, usual))
        named = (gaps >= NAMED_SHARE * gaps[:, :1]) & (gaps > 0)
        return Reasons(np.where(named, order, -1), values, usual)

    def _prefer_one_column(self, points: np.ndarray, usual: np.ndarray) -> None:
        """Where a row is ordinary but for one column, make `usual` that of the rows it matches.

        One wrong value can carry a row towards another cluster, or along correlated columns.
        Its neighbours then differ from it most in the columns that are right.
        """
        positions, blamed = self._placed(points), self._gaps(points, usual).argmax(axis=1)
        unexplained = np.zeros(len(points), bool)
        for column in np.unique(blamed):
            rows = np.flatnonzero(blamed == column)
            unexplained[rows] = np.isinf(self._misfit(positions[rows], column))
        rows = np.flatnonzero(unexplained)
        if not len(rows):
            return
        misfits = np.array([self._misfit(positions[rows], j) for j in range(points.shape[1])])
        best = np.where(np.isfinite(misfits.min(axis=0)), misfits.argmin(axis=0), -1)
        for column in np.unique(best[best >= 0]):
            rest = np.delete(positions[rows[best == column]], column, axis=1)
            matches = self._without[column].nearest(rest, WITNESSES)
            usual[rows[best == column]] = self._median(matches)

    def _misfit(self, positions: np.ndarray, column: int) -> np.ndarray:
        if column not in self._without:
            self._without[column] = _Search(np.delete(self._positions, column, axis=1))
        return self._without[column].misfit(np.delete(positions, column, axis=1))

    def _gaps(self, points: np.ndarray, usual: np.ndarray) -> np.ndarray:
        return np.abs(points - usual) * self._space.weights

    def _usual_at(self, points: np.ndarray) -> np.ndarray:
        return self._median(self._all.nearest(self._placed(points), WITNESSES))

    def _median(self, witnesses: np.ndarray) -> np.ndarray:
        return np.sort(self._points[witnesses], axis=1)[:, witnesses.shape[1] // 2]

    def _placed(self, points: np.ndarray) -> np.ndarray:
        # From much farther off, all ordinary rows would round to the same distance.
        limit = 1e4 * self._size
        return np.clip(self._space.positions(points), -limit, limit) / self._size


class _Search:
    """Nearest rows among a few thousand."""

    def __init__(self, positions: np.ndarray) -> None:
        # pykdtree cannot split copies, or rows a float step apart, so they are merged.
        rounded = np.ascontiguousarray(positions, np.float32) + np.float32(0)
        keys = rounded.view(f"V{rounded[0].nbytes}").ravel()
        _, self._first, self._counts = np.unique(keys, return_index=True, return_counts=True)
        self._distinct = rounded[self._first].astype(np.float64)
        self._tree = KDTree(self._distinct) if positions.shape[1] <= TREE_COLUMNS else None
        self._reach: float | None = None

    def probes(self) -> np.ndarray:
        return np.sort(self._first)[:: -(-len(self._first) // PROBES)]

    def nearest(self, queries: np.ndarray, k: int) -> np.ndarray:
        """(n, k) row indices, nearest first. A row is repeated for each of its copies."""
        if not len(queries):
            return np.zeros((0, k), np.int64)
        count = min(k, len(self._distinct))
        if self._tree is None:
            found = self._by_products(queries, count)
        else:
            found = self._tree.query(np.ascontiguousarray(queries), count)[1].reshape(-1, count)
        passed = np.cumsum(self._counts[found], axis=1)
        places = (passed[:, :-1, None] <= np.arange(k)).sum(axis=1)
        return self._first[np.take_along_axis(found, places, axis=1)]

    def misfit(self, queries: np.ndarray) -> np.ndarray:
        """The distance to the nearest row; inf if the rows themselves are seldom that far apart."""
        assert self._tree is not None
        if self._reach is None:
            every = slice(None, None, -(-len(self._distinct) // PROBES))
            apart = self._tree.query(np.ascontiguousarray(self._distinct[every]), 2)[0][:, 1]
            apart = np.where(self._counts[every] > 1, 0, apart)
            self._reach = float(np.quantile(np.minimum(apart, 1), NORMAL)) + 1e-6
        return self._tree.query(np.ascontiguousarray(queries), distance_upper_bound=self._reach)[0]

    def _by_products(self, queries: np.ndarray, k: int) -> np.ndarray:
        halves, found = (self._distinct**2).sum(axis=1) / 2, []
        step = max(_BLOCK_VALUES // len(halves), 1)
        for start in range(0, len(queries), step):
            ranks = halves - queries[start : start + step] @ self._distinct.T
            best = np.argpartition(ranks, k - 1, axis=1)[:, :k]
            order = np.argsort(np.take_along_axis(ranks, best, axis=1), axis=1)
            found.append(np.take_along_axis(best, order, axis=1))
        return np.concatenate(found)
