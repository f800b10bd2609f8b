"""Exact nearest neighbours in many columns, where the tree's small boxes rule out little.

The tile is cut into slabs: subtrees of about a thousand rows. For each slab, matrix products
give the distances from all the queries that can reach it, as |q|² - 2 q·x + |x|². The products
are of 16-bit integers, so they only shortlist, with a margin, and the exact routine decides.
"""

import math
from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import inline, kernel, unordered
from outsift.workers.kernels.matrices import GROUP, subtract_products
from outsift.workers.kernels.simd import TINY, WIDTH, aligned, at_most, first_lanes, lowest_lane
from outsift.workers.neighbours.distance import squared_to_row
from outsift.workers.neighbours.tree import LEFT, START, STOP, Cells

SLAB = 1024  # rows, at most
# Outside these squared lengths float32 could overflow or underflow. A longer offset's distances
# are all left to the exact routine, and a shorter one counts as none.
_LONGEST, _SHORTEST = 1e33, 1e-36
_SHORTER = 1 - 4e-6  # what a query's squared length counts as, to make up for rounding
_STEPS = 32_000  # the length of an offset in integers; the product of two fits an int32
_AT_ONCE = 16 * GROUP  # queries whose offsets stay in the cache


class _Slab(NamedTuple):
    start: int  # in cell order
    size: int
    origin: np.ndarray  # (d,)
    # Its rows' weighted offsets from the origin, in panels of WIDTH rows, as `subtract_products`
    # takes them. Each starts from half its squared length, times `slack`.
    rows: tuple[np.ndarray, ...]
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
    slabs, width, unbounded = _slabs(cells.nodes), len(weights), np.isinf(queries.bounds)
    home = np.searchsorted(cells.nodes[slabs, START], homes, "right") - 1
    slack = 1 - 4 * float(np.finfo(np.float32).eps) * (width + 16)
    panels, pairs = SLAB // WIDTH, (width + 1) // 2
    rows = (aligned((panels * pairs, WIDTH), np.int32), *aligned((2, panels, WIDTH)))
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
            slab = _Slab(start, size, cells.columns[:, start + size // 2].copy(), rows, slack)
            _pack(cells.columns, weights, slab)
            _offer(cells.columns, cells.rows, weights, slab, queries, asking, squared, positions)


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
    points, steps, count = queries.points, np.empty(len(weights)), 0
    for q in asking:
        if squared[q, -1] <= queries.enough[q]:
            continue
        for j in range(len(weights)):
            value = points[q, j]
            steps[j] = (np.float64(min(max(value, low[j]), high[j])) - value) * weights[j]
        asking[count] = q
        count += _sum_of_squares(steps) * (1 - 1e-10) <= min(squared[q, -1], queries.bounds[q])
    return count


@unordered
def _sum_of_squares(values: np.ndarray) -> float:
    total = 0.0
    for j in range(len(values)):
        total += values[j] * values[j]
    return total


@inline
def _scale(length: float) -> float:
    """One integer step of an offset with this squared length; 0 if its products are not used."""
    return np.sqrt(length) / _STEPS if _SHORTEST < length < _LONGEST else 0.0


@inline
def _pair(first: float, second: float, gain: float) -> np.int32:
    """Two columns of an offset, in steps of 1 / `gain`, as the halves of one integer."""
    low = np.int32(np.rint(first * gain if gain else np.float32(0)))
    high = np.int32(np.rint(second * gain if gain else np.float32(0)))
    return np.int32(low & 0xFFFF | high << 16)


@kernel
def _pack(columns: np.ndarray, weights: np.ndarray, slab: _Slab) -> None:
    """Fill the slab's `rows`. The columns are padded for the last panel."""
    (pairs, scales, halves), count = slab.rows, (len(weights) + 1) // 2
    offsets, gains = np.zeros((2 * count, WIDTH), np.float32), np.empty(WIDTH, np.float32)
    for panel in range((slab.size + WIDTH - 1) // WIDTH):
        first, lengths = np.uint64(slab.start + panel * WIDTH), halves[panel]
        for i in range(WIDTH):
            lengths[i] = 0
        for j in range(len(weights)):
            middle, weight = slab.origin[j], weights[j]
            for i in range(WIDTH):
                offset = np.float32((columns[j, first + np.uint64(i)] - middle) * weight)
                offsets[j, i] = offset
                lengths[i] += offset * offset
        for i in range(WIDTH):
            scales[panel, i] = scale = _scale(lengths[i])
            gains[i] = 1 / scale if scale else 0
            lengths[i] = lengths[i] * slab.slack / 2 if lengths[i] < _LONGEST else -np.inf
        for j in range(count):
            row, even, odd = np.uint64(panel * count + j), np.uint64(2 * j), np.uint64(2 * j + 1)
            for i in range(WIDTH):
                pairs[row, i] = _pair(offsets[even, i], offsets[odd, i], gains[i])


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
    points, own, bounds, enough = queries
    pairs = np.zeros((_AT_ONCE, (len(weights) + 1) // 2), np.int32)
    scales, limits = np.zeros(_AT_ONCE, np.float32), np.zeros(_AT_ONCE, np.float32)
    steps, lengths = np.zeros(2 * pairs.shape[1]), np.empty(_AT_ONCE)
    # Rounding to integers moves each of two offsets by at most sqrt(width) / 2 of its steps. With
    # that added to the product, the margin stays narrow for a query far from a small slab.
    spare = np.int32(1.1 * math.sqrt(len(weights)) * _STEPS)
    sums, packed = np.empty(GROUP * WIDTH, np.float32), slab.rows
    asked = (pairs, scales, limits, spare)
    for first in range(0, len(asking), _AT_ONCE):
        count = min(_AT_ONCE, len(asking) - first)
        for n in range(count):
            q = asking[first + n]
            for j in range(len(weights)):
                steps[j] = (points[q, j] - slab.origin[j]) * weights[j]
            length = _sum_of_squares(steps)
            scales[n] = scale = _scale(length)
            gain = 1 / scale if scale else 0.0
            for j in range(pairs.shape[1]):
                pairs[n, j] = _pair(steps[2 * j], steps[2 * j + 1], gain)
            lengths[n] = length * _SHORTER if length < _LONGEST else -np.inf
            limits[n] = _most(lengths[n], squared[q, -1], bounds[q], enough[q])
        for at in range(0, slab.size, WIDTH):
            for group in range(0, count, GROUP):
                if not subtract_products(packed, at // WIDTH, asked, group, sums):
                    continue
                for n in range(group, min(group + GROUP, count)):
                    q, base = asking[first + n], (n - group) * WIDTH
                    hits = at_most(sums, base, limits[n]) & first_lanes(slab.size - at)
                    while hits:
                        position = slab.start + at + lowest_lane(hits)
                        hits &= hits - 1
                        distance = squared_to_row(columns, position, points, q, weights)
                        if distance <= bounds[q] and rows[position] != own[q]:
                            _insert(squared, positions, q, distance, position, rows)
                            limits[n] = _most(lengths[n], squared[q, -1], bounds[q], enough[q])
                            hits &= at_most(sums, base, limits[n])


@inline
def _most(length: float, worst: float, bound: float, enough: float) -> float:
    """The most that |x|² / 2 - q·x can be, if x is to displace q's `worst` neighbour."""
    return (min(worst, bound) * (1 + 1e-6) + TINY - length) / 2 if worst > enough else -np.inf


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
