"""Exact nearest neighbours in many columns, where the tree's small boxes rule out little.

The tile is cut into slabs: subtrees of about a thousand rows. For each slab, matrix products
give the distances from all the queries that can reach it, as |q|² - 2 q·x + |x|². That form loses
precision, so it only shortlists, with a margin, and the exact routine decides.
"""

from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.simd import (
    GROUP,
    TINY,
    WIDTH,
    at_most,
    first_lanes,
    lowest_lane,
    subtract_products,
)
from outsift.workers.neighbours.distance import squared_to_row
from outsift.workers.neighbours.tree import LEFT, START, STOP, Cells

SLAB = 1024  # rows, at most
# A longer offset could overflow in float32, so its distances are all left to the exact routine.
_WILD = 1e17
_AT_ONCE = 16 * GROUP  # queries whose offsets stay in the cache


class _Slab(NamedTuple):
    start: int  # in cell order
    size: int
    origin: np.ndarray  # (d,)
    rows: np.ndarray  # (panels * d, WIDTH) scaled offsets from the origin, in panels of WIDTH rows
    halves: np.ndarray  # (panels, WIDTH) half their squared lengths, times `slack`
    slack: float  # a little under 1, to make up for rounding


class Queries(NamedTuple):
    points: np.ndarray  # (n, d)
    own: np.ndarray  # (n,) the row that is not its own neighbour, or -1
    bounds: np.ndarray  # (n,) squared; farther rows are left out
    enough: np.ndarray  # (n,) squared; the search ends once k rows are found within it


def search(
    cells: Cells,
    weights: np.ndarray,
    queries: Queries,
    homes: np.ndarray,
    squared: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Fill in the (n, k) results, which start as inf and -1. `homes` are places in cell order."""
    slabs, width = _slabs(cells.nodes), len(weights)
    home = np.searchsorted(cells.nodes[slabs, START], homes, "right") - 1
    unbounded, slack = (
        np.isinf(queries.bounds),
        1 - 2 * float(np.finfo(np.float32).eps) * (width + 16),
    )
    rows, halves = _aligned((SLAB // WIDTH * width, WIDTH)), _aligned((SLAB // WIDTH, WIDTH))
    # A query with no bound gets one from its own slab first, which then rules others out.
    for at_home in (True, False) if unbounded.any() else (False,):
        for number, node in enumerate(slabs.tolist()):
            asking = np.flatnonzero(((home == number) & unbounded) == at_home)
            box = (cells.low[node], cells.high[node])
            if not len(asking := asking[: _reaching(*box, weights, queries, squared, asking)]):
                continue
            start, stop = cells.nodes[node, :LEFT].tolist()
            # Only a pile of copies is longer than a slab, and only its first can be neighbours.
            size = stop - start if stop - start <= SLAB else squared.shape[1] + 1
            # Offsets from one of the slab's rows are small, and so is their rounding error.
            slab = _Slab(
                start, size, cells.columns[:, start + size // 2].copy(), rows, halves, slack
            )
            _pack(cells.columns, weights, slab)
            _offer(cells.columns, cells.rows, weights, slab, queries, asking, squared, positions)


def _aligned(shape: tuple[int, int]) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no vector load spans two."""
    room = np.zeros(shape[0] * shape[1] + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: shape[0] * shape[1]].reshape(shape)


def _slabs(nodes: np.ndarray) -> np.ndarray:
    """The largest nodes that are no larger than a slab or cannot be split, in cell order."""
    split = (nodes[:, STOP] - nodes[:, START] > SLAB) & (nodes[:, LEFT] > 0)
    children = np.concatenate([[0], nodes[split, LEFT], nodes[split, LEFT] + 1])
    slabs = children[~split[children]]
    return slabs[np.argsort(nodes[slabs, START])]


@kernel
def _reaching(
    low: np.ndarray,  # (d,) of a slab's box
    high: np.ndarray,
    weights: np.ndarray,
    queries: Queries,
    squared: np.ndarray,
    asking: np.ndarray,
) -> int:
    """Move to the front of `asking` those that the slab may hold a neighbour of; count them."""
    points, steps, count = queries.points, np.empty(len(weights) + 8), 0
    steps[len(weights) :] = 0
    for q in asking:
        if squared[q, -1] <= queries.enough[q]:
            continue
        for j in range(len(weights)):
            value = points[q, j]
            steps[j] = (np.float64(min(max(value, low[j]), high[j])) - value) * weights[j]
        asking[count] = q
        count += _sum_of_squares(steps, len(weights)) * (1 - 1e-12) <= min(
            squared[q, -1], queries.bounds[q]
        )
    return count


@inline
def _sum_of_squares(values: np.ndarray, count: int) -> float:
    """Four sums side by side do not wait for each other. `values` ends in zeros."""
    a = b = c = d = 0.0
    for j in range(0, count, 4):
        a, b = a + values[j] ** 2, b + values[j + 1] ** 2
        c, d = c + values[j + 2] ** 2, d + values[j + 3] ** 2
    return a + b + c + d


@kernel
def _pack(columns: np.ndarray, weights: np.ndarray, slab: _Slab) -> None:
    """Fill the slab's `rows` and `halves`. The columns are padded for the last panel."""
    rows, halves, width = slab.rows, slab.halves, len(weights)
    panels = (slab.size + WIDTH - 1) // WIDTH
    halves[:panels] = 0
    for j in range(width):
        middle, weight = slab.origin[j], weights[j]
        for panel in range(panels):
            first, row = np.uint64(slab.start + panel * WIDTH), np.uint64(panel * width + j)
            for i in range(WIDTH):
                offset = np.float32((columns[j, first + np.uint64(i)] - middle) * weight)
                rows[row, i] = offset if abs(offset) < _WILD else 0
                halves[panel, i] += offset * offset
    for panel in range(panels):
        for i in range(WIDTH):
            length = halves[panel, i]
            halves[panel, i] = length * slab.slack / 2 if length < _WILD**2 / 4 else -np.inf


@kernel
def _offer(
    columns: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    slab: _Slab,
    queries: Queries,
    asking: np.ndarray,
    squared: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Improve the lists of the `asking` queries with the slab's rows."""
    offsets, lengths = np.zeros((_AT_ONCE, len(weights)), np.float32), np.empty(_AT_ONCE)
    steps, sums = np.zeros(len(weights) + 4), np.empty(GROUP * WIDTH, np.float32)
    points, own, bounds, _ = queries
    for first in range(0, len(asking), _AT_ONCE):
        count = min(_AT_ONCE, len(asking) - first)
        for n in range(count):
            for j in range(len(weights)):
                steps[j] = (points[asking[first + n], j] - slab.origin[j]) * weights[j]
                offsets[n, j] = steps[j] if abs(steps[j]) < _WILD else 0
            length = _sum_of_squares(steps, len(weights))
            lengths[n] = length * slab.slack if length < _WILD**2 / 4 else -np.inf
        for at in range(0, slab.size, WIDTH):
            for group in range(0, count, GROUP):
                subtract_products(slab.halves, slab.rows, at // WIDTH, offsets, group, sums)
                for n in range(group, min(group + GROUP, count)):
                    q, base = asking[first + n], (n - group) * WIDTH
                    most = _most(lengths[n], min(squared[q, -1], bounds[q]))
                    hits = at_most(sums, base, most) & first_lanes(slab.size - at)
                    while hits:
                        position = slab.start + at + lowest_lane(hits)
                        hits &= hits - 1
                        distance = squared_to_row(columns, position, points, q, weights)
                        if distance <= bounds[q] and rows[position] != own[q]:
                            _insert(squared, positions, q, distance, position, rows)
                            most = _most(lengths[n], min(squared[q, -1], bounds[q]))
                            hits &= at_most(sums, base, most)


@inline
def _most(length: float, limit: float) -> float:
    """The most that |x|² / 2 - q·x can be, if x lies within the squared limit of q."""
    return (limit * (1 + 1e-6) + TINY - length) / 2


@inline
def _insert(
    squared: np.ndarray,
    positions: np.ndarray,
    q: int,
    distance: float,
    position: int,
    rows: np.ndarray,
) -> None:
    """Keep query q's list in order of (distance, row)."""
    k, row = squared.shape[1], rows[position]
    place = k
    while place and (distance, row) < (squared[q, place - 1], rows[positions[q, place - 1]]):
        place -= 1
        if place + 1 < k:
            squared[q, place + 1], positions[q, place + 1] = squared[q, place], positions[q, place]
    if place < k:
        squared[q, place], positions[q, place] = distance, position
