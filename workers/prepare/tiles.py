"""Tiles: regions of space that hold about the same number of rows, drawn from the sample.

The regions are the leaves of a k-d tree. Rows that no border can separate are dealt out by row
number to several tiles: those of a region with no good split, and the copies of a very common row.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.prepare.sampling import fraction

_FEWEST = 64  # sampled rows from which a border can be drawn


class Tiles(NamedTuple):
    children: np.ndarray  # (nodes, 2); a leaf is its own child
    column: np.ndarray
    border: np.ndarray  # a row above it goes to the second child
    own: np.ndarray  # (nodes, 2) first tile and number of tiles of a leaf
    piles: np.ndarray  # (piles, d) very common rows, grouped by leaf
    pile_tiles: np.ndarray  # (piles, 2) first tile and number of tiles
    pile_range: np.ndarray  # (nodes, 2) a leaf's piles
    extent: np.ndarray  # depth of the tree, and number of tiles

    @property
    def size(self) -> int:
        return int(self.extent[1])

    @classmethod
    def anywhere(cls, count: int, width: int) -> "Tiles":
        """Tiles that each hold rows from all of space."""
        whole = draw_tiles(np.zeros((0, width)), np.ones(width), 1)
        return whole._replace(own=np.array([[0, count]]), extent=np.array([0, count]))

    def route(self, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The tile of each row."""
        tiles = np.zeros(len(points), np.uint32)
        if self.size > 1:
            _route(self, np.require(points, None, ["C", "W"]), rows, tiles)
        return tiles

    def reached(
        self, points: np.ndarray, bounds: np.ndarray, weights: np.ndarray, home: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of pairs: a point's place, and a tile besides `home` within its squared bound."""
        if self.size == 1 and home == 0:
            return
        points, bounds, start = np.array(points, np.float64), np.array(bounds), 0
        while start < len(points):
            pairs = np.empty((2, len(points) + self.size), np.int64)
            listed, done = _reach(self, points[start:], bounds[start:], weights, home, pairs)
            yield pairs[0, :listed] + start, pairs[1, :listed]
            start += done


def sampled_for_tiles(rows: int, chunk_rows: int) -> int:
    """With 256 sampled rows for each, tiles come within about 10% of their planned size."""
    return max(256 * rows // chunk_rows, 5000)


def draw_tiles(sample: np.ndarray, weights: np.ndarray, capacity: float) -> Tiles:
    """Tiles of about `capacity` sampled rows each."""
    sample = sample.astype(np.float64) + 0.0  # -0.0 and 0.0 are one value
    piles, counts, sample = _take_piles(sample, capacity)
    numbers = count()

    def take_tiles(rows: int) -> tuple[int, int]:
        taken = [next(numbers) for _ in range(_tiles_for(rows, capacity))]
        return taken[0], len(taken)

    queue = [(sample, np.arange(len(piles)), 0)]
    nodes: list[tuple] = []
    placed: list[int] = []
    for node, (rows, held, depth) in enumerate(queue):
        split = _split(rows, weights, capacity)
        if split:
            nodes.append(((len(queue), len(queue) + 1), *split, (0, 0), (0, 0)))
            above, held_above = (x[:, split[0]] > split[1] for x in (rows, piles[held]))
            queue += [(rows[above == s], held[held_above == s], depth + 1) for s in (False, True)]
        else:
            span = (len(placed), len(placed) + len(held))
            nodes.append(((node, node), 0, 0.0, take_tiles(len(rows)), span))
            placed += held.tolist()
        queue[node] = (sample[:0], held, depth)
    pile_tiles = np.array([take_tiles(counts[p]) for p in placed], np.int64).reshape(-1, 2)
    children, column, border, own, pile_range = map(np.array, zip(*nodes, strict=True))
    extent = np.array([queue[-1][2], next(numbers)])
    tree = (children.astype(np.uint32), column.astype(np.uint32), border)
    return Tiles(*tree, own, piles[placed], pile_tiles, pile_range, extent)


def _tiles_for(rows: int, capacity: float) -> int:
    return max(1, int(np.ceil(rows / capacity - 0.1)))


def _take_piles(sample: np.ndarray, capacity: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows whose copies would fill half a tile, their counts, and the rest of the sample."""
    if len(sample) <= capacity:
        return sample[:0], np.zeros(0, np.int64), sample
    records = np.ascontiguousarray(sample).view(f"V{sample[0].nbytes}").ravel()
    _, first, which, counts = np.unique(records, True, True, True)
    common = counts > max(capacity, _FEWEST) / 2
    return sample[first[common]], counts[common], sample[~common[which]]


def _split(rows: np.ndarray, weights: np.ndarray, capacity: float) -> tuple[int, float] | None:
    """A border across the widest column that leaves a fair number of rows on each side."""
    tiles = _tiles_for(len(rows), capacity)
    if tiles == 1 or len(rows) < _FEWEST:
        return None
    target = len(rows) * (tiles // 2) // tiles
    low, high = np.quantile(rows[:: max(1, len(rows) // 512)], [0.05, 0.95], axis=0)
    for column in np.argsort((low - high) * weights, kind="stable"):
        values = np.sort(rows[:, column])
        steps = np.flatnonzero(values[1:] > values[:-1]) + 1
        steps = steps[np.minimum(steps, len(rows) - steps) >= capacity / 4]
        if len(steps):
            return int(column), float(values[steps[np.argmin(np.abs(steps - target))] - 1])
    return None


@kernel
def _route(tiles: Tiles, points: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    children, column, border, own, piles, pile_tiles, pile_range, extent = tiles
    # Taking many rows down one level at a time lets their loads overlap.
    for start in range(0, len(points), 512):
        stop = min(start + 512, len(points))
        nodes, stretch = out[start:stop], points[start:stop]
        for _ in range(extent[0]):
            for i in range(len(nodes)):
                node = nodes[i]
                nodes[i] = children[node, np.uint32(stretch[i, column[node]] > border[node])]
        for i in range(len(nodes)):
            node = nodes[i]
            first, many = own[node, 0], own[node, 1]
            for pile in range(pile_range[node, 0], pile_range[node, 1]):
                if _same(piles, pile, stretch, i):
                    first, many = pile_tiles[pile, 0], pile_tiles[pile, 1]
            nodes[i] = first if many == 1 else first + int(fraction(-1 - rows[start + i]) * many)


@inline
def _same(piles: np.ndarray, pile: int, points: np.ndarray, i: int) -> bool:
    same = True
    for j in range(piles.shape[1]):
        same &= piles[pile, j] == points[i, j]
    return same


@kernel
def _reach(
    tiles: Tiles,
    points: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    home: int,
    pairs: np.ndarray,
) -> tuple[int, int]:
    children, column, border, own, piles, pile_tiles, pile_range, extent = tiles
    stack, listed = np.empty(extent[0] + 2, np.int64), 0
    for q in range(len(points)):
        if listed + extent[1] > pairs.shape[1]:
            return listed, q
        # With k copies at hand, other tiles could only offer more copies.
        stack[0], pending, bound = 0, int(bounds[q] > 0), bounds[q] * (1 + 1e-9)
        while pending:
            pending -= 1
            node = stack[pending]
            if children[node, 0] != node:
                gap = points[q, column[node]] - border[node]
                for side in range(2):
                    if (gap > 0) == side or (gap * weights[column[node]]) ** 2 <= bound:
                        stack[pending] = children[node, side]
                        pending += 1
                continue
            listed = _list(pairs, listed, q, own[node, 0], own[node, 1], home)
            for pile in range(pile_range[node, 0], pile_range[node, 1]):
                squared = 0.0
                for j in range(len(weights)):
                    squared += ((points[q, j] - piles[pile, j]) * weights[j]) ** 2
                if squared <= bound:
                    listed = _list(pairs, listed, q, pile_tiles[pile, 0], pile_tiles[pile, 1], home)
    return listed, len(points)


@inline
def _list(pairs: np.ndarray, listed: int, q: int, first: int, many: int, home: int) -> int:
    for tile in range(first, first + many):
        pairs[0, listed], pairs[1, listed] = q, tile
        listed += tile != home
    return listed
