"""One tile's rows through the filter and the search inside the tile."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from outsift.workers.filters.adaptive import clear, roughly_near
from outsift.workers.kernels.simd import PACKET
from outsift.workers.kernels.sort import group
from outsift.workers.methods.base import Method
from outsift.workers.neighbours.search import locate, search
from outsift.workers.neighbours.table import Found, look_up
from outsift.workers.neighbours.tree import START, STOP, Cells
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.tiles import Tiles

_STRETCH = 2**18  # values that are screened at once, to stay in the cache
_CALIBRATION = 64  # rows searched in each tile to put the estimates on the scale of distances


@dataclass
class Screen:
    cells: Cells
    tile: int
    tiles: Tiles
    space: Encoder
    method: Method
    level: float

    def estimate(self, scores: np.ndarray, prove: bool) -> np.ndarray:
        """Fill `scores` with an estimate for each row; return which are provably ordinary."""
        cleared, k = np.zeros(len(scores), bool), self.method.options.k
        factor = self._calibrate()
        for start, stop, leaves in self._stretches(_STRETCH // len(self.space.used) + 256):
            scaled = self.space.scaled_columns(self.cells.columns, start, stop)
            far = self.method.far_bound(scaled)
            radii = np.ascontiguousarray(self.method.clearing_radius(far, self.level), np.float64)
            if prove:
                cleared[start:stop] = clear(self.cells, leaves, self.space.weights, start, radii, k)
            near = roughly_near(self.cells, leaves, start, scaled)
            near *= factor
            if prove:
                np.minimum(near, np.maximum(radii, 0), out=near)
            with np.errstate(over="ignore"):
                scores[start:stop] = self.method.ordinary(near, far)
        return cleared

    def settle(
        self,
        rows: np.ndarray,
        points: np.ndarray,
        homes: np.ndarray,
        exact: bool,
        new: bool = False,
    ) -> tuple[np.ndarray, Found, np.ndarray]:
        """Search these rows inside the tile, starting from their `homes` in cell order.

        Returns their scores as ordinary rows; those that need more, with their neighbours; and
        which of these no other tile can add to. Other tiles can only lower a score, so for an
        ordinary row they matter only if it must be `exact`.
        """
        own = np.full(len(rows), -1) if new else rows
        k, weights = self.method.options.k, self.space.weights
        squared, positions = search(self.cells, weights, points, own, k, homes=homes)
        done = np.isfinite(squared[:, -1])
        near = self.method.near(np.sqrt(np.where(done[:, None], squared, 0)))
        far = self.method.far(self.space.scaled(points))
        done &= self.method.evidence(near, far) <= self.level
        crossing = self._crossing(points, squared[:, -1])
        if exact:
            done &= ~crossing
        rest = np.flatnonzero(~done)
        found = look_up(self.cells, rows[rest], points[rest], squared[rest], positions[rest])
        return np.where(done, self.method.ordinary(near, far), 0), found, ~crossing[rest]

    def in_cell_order(self, rows: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
        """New rows, points and homes, so that those searched together lie close together."""
        homes = locate(self.cells, points).astype(np.uint32)
        return group(homes // PACKET, len(self.cells.rows) // PACKET + 1, [rows, points, homes])[1]

    def _crossing(self, points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        crossing = np.zeros(len(points), bool)
        for places, _ in self.tiles.reached(points, bounds, self.space.weights, self.tile):
            crossing[places] = True
        return crossing

    def _stretches(self, size: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """Runs of about `size` rows, with their cells. Only a pile of copies is ever cut."""
        leaves = self.cells.leaves()
        starts, stops = (self.cells.nodes[leaves, end].astype(np.int64) for end in (START, STOP))
        start = 0
        while start < len(self.cells.rows):
            first, last = np.searchsorted(stops, [start + 1, min(start + size, stops[-1])])
            stop = int(min(stops[last], max(starts[last], start) + size))
            yield start, stop, leaves[first : last + 1]
            start = stop

    def _calibrate(self) -> float:
        """The usual ratio of a row's near measure to its rough one."""
        cells, leaves = self.cells, self.cells.leaves()
        chosen = leaves[:: len(leaves) // _CALIBRATION + 1]
        starts = cells.nodes[chosen, START].astype(np.int64)
        if len(cells.rows) <= self.method.options.k:
            return 1.0
        rough = np.zeros(len(chosen))
        for i, start in enumerate(starts.tolist()):
            stop = min(int(cells.nodes[chosen[i], STOP]), start + 64)
            scaled = self.space.scaled_columns(cells.columns, start, stop)
            rough[i] = roughly_near(cells, chosen[i : i + 1], start, scaled)[0]
        asked = (cells.points(starts), cells.rows[starts], self.method.options.k)
        near = self.method.near(np.sqrt(search(cells, self.space.weights, *asked)[0]))
        usable = (rough > 0) & (near > 0)
        return float(np.median(near[usable] / rough[usable])) if usable.any() else 1.0
