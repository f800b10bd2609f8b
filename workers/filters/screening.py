"""Rows searched inside one tile, and sorted by what is left to do for them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from outsift.workers import verdicts
from outsift.workers.filters.planning import Levels
from outsift.workers.kernels.sort import taken
from outsift.workers.methods.base import Method, Searched
from outsift.workers.neighbours.search import search
from outsift.workers.neighbours.table import Found, look_up
from outsift.workers.neighbours.tree import Cells
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.tiles import Tiles


class Queries(NamedTuple):
    rows: np.ndarray  # (n,)
    points: np.ndarray  # (n, d)
    homes: np.ndarray  # (n,) their places in the tile's cell order
    promoted: np.ndarray  # (n,) whether the row gets its exact score in any case
    enough: np.ndarray  # (n,) squared; k rows within this distance clear the row


class Screened(NamedTuple):
    """Rows that appear in neither part were cleared."""

    rows: np.ndarray  # (n,) no candidates, and their scores are exact already
    scores: np.ndarray  # (n,)
    open: Found  # the rest, with their neighbours in this tile
    final: np.ndarray  # which of those no other row of the table can improve on


@dataclass
class Screen:
    cells: Cells
    tile: int
    tiles: Tiles
    has_rim: bool  # whether the cover left rows out of the tiles
    encoder: Encoder
    method: Method
    levels: Levels

    def search(self, queries: Queries, new: bool) -> Screened:
        """Rows of other tiles, and of the rim, can only lower a score."""
        rows, points, homes, promoted, enough = queries
        own = np.full(len(rows), -1) if new else rows
        weights, method = self.encoder.weights, self.method
        squared, positions = search(self.cells, weights, points, own, method.k, None, homes, enough)
        if not (uncleared := squared[:, -1] > enough).all():
            kept = taken((rows, points, promoted, squared, positions), uncleared)
            rows, points, promoted, squared, positions = kept
        full = np.isfinite(squared[:, -1])
        distances = np.sqrt(squared if full.all() else np.where(full[:, None], squared, 0))
        searched = Searched(rows, self.encoder.positions(points), distances, positions)
        raw, scores = verdicts.weigh(method, searched)
        raw = np.where(full, raw, np.inf)
        wanted = promoted | (raw > self.levels.exact)
        final = self._inside(points, squared[:, -1])
        done = wanted & final & full & (raw <= self.levels.threshold)
        rest = np.flatnonzero(wanted & ~done)
        rows_left, points, squared, positions = taken((rows, points, squared, positions), rest)
        found = look_up(self.cells, rows_left, points, squared, positions, method.expands)
        return Screened(rows[done], scores[done], found, final[rest])

    def _inside(self, points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        inside = np.full(len(points), not self.has_rim)
        if not self.has_rim:
            for places, _ in self.tiles.reached(points, bounds, self.encoder.weights, self.tile):
                inside[places] = False
        return inside
