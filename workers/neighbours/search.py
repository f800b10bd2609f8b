"""Exact nearest neighbours among a tile's cells.

Queries are sorted by the cell that they fall into, and walk the tree in packets of 16. Each starts
with a limit: a distance within which k rows were seen beside it in cell order. A node is skipped
when its box lies beyond the limit of every query in the packet. In a cell, each query that reaches
it measures 64 rows in one vector step, and adds those within its limit to its pool. A crowded pool
is cut back to the best k, which tightens the limit.

The vector steps only shortlist, with a margin for rounding. `squared_to_row` alone decides, so
a distance is the same to the last bit wherever it is found. Where the boxes rule out little,
`products` takes over, with the same result.
"""

from functools import partial

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.simd import (
    PACKET,
    TINY,
    WIDTH,
    at_most,
    count_lanes,
    extremes,
    first_lanes,
    lowest_lane,
    margin,
    measure,
    rank_among,
    reaching,
)
from outsift.workers.kernels.sort import group
from outsift.workers.neighbours import products
from outsift.workers.neighbours.distance import squared_to_box, squared_to_row
from outsift.workers.neighbours.tree import COLUMN, LEFT, LOOSE, START, STOP, Cells, build

# From a wild row, all others are equally far to within rounding, and its pool fills again and
# again. After this many times, boxes are tested for it in float64, with ties to the earlier row.
_MANY_CUTS = 12
# Matrix products pay from this many columns on, if the tree reads several slabs for a query,
# and each row for many queries.
WIDE, _TRIAL = 12, 8  # queries that show how much it reads
_WALKED_VALUES = 2**17  # or if it reads this many values, which in many columns comes sooner
_STRETCH = 256  # queries located together


def search(
    cells: Cells,
    weights: np.ndarray,
    queries: np.ndarray,
    own_rows: np.ndarray,
    k: int,
    bounds: np.ndarray | None = None,
    homes: np.ndarray | None = None,
    enough: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k nearest rows, other than its own, ordered by (distance, row).

    Returns (n, k) squared distances and positions in `cells`. Rows beyond a query's squared bound
    are left out; empty places hold inf and -1. `homes`, positions near the queries, save finding
    them here, and change only the speed. A query may instead get any k rows within the squared
    distance that is `enough` for it.
    """
    squared = np.full((len(queries), k), np.inf)
    positions = np.full((len(queries), k), -1, np.int32)
    if len(queries) and len(cells.rows):
        queries = np.require(queries, cells.columns.dtype, ["C", "W"])
        bounds = np.full(len(queries), np.inf) if bounds is None else np.array(bounds)
        homes = locate(cells, queries) if homes is None else homes.astype(np.int64)
        order = np.arange(len(queries))
        if len(order) > PACKET:
            _, (order,) = group(homes // PACKET, len(cells.rows) // PACKET + 1, [order])
        slack = 1 + 4 * margin(cells.columns)
        own_rows, quick = own_rows.astype(np.int64), weights.astype(queries.dtype)
        walk = partial(_search, cells, weights, quick, slack, queries, own_rows, bounds, homes)
        if len(weights) >= WIDE and len(order) > 4 * _TRIAL:
            trial = order[:: len(order) // _TRIAL].copy()
            size = len(cells.rows)
            affordable = min(4 * products.SLAB, _WALKED_VALUES / len(weights), size / 2)
            most = len(trial) * max(affordable, 16 * size / len(order))
            if not walk(trial, most, squared.copy(), positions.copy()):
                enough = np.full(len(queries), -1.0) if enough is None else enough
                asked = products.Queries(queries, own_rows, bounds, enough)
                products.search(cells, weights, asked, homes, squared, positions)
                return squared, positions
        walk(order, np.inf, squared, positions)
    return squared, positions


def locate(cells: Cells, queries: np.ndarray) -> np.ndarray:
    """The middle, in cell order, of the cell that each query falls into."""
    return _locate(cells.nodes, cells.high, queries)


def nearest(
    points: np.ndarray, k: int, queries: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices of the k nearest `points` to each query, or to each other point."""
    points = np.asarray(points, np.float64)
    weights, indices = np.ones(points.shape[1]), np.arange(len(points))
    cells = build([(points, indices)], weights)
    own = indices if queries is None else np.full(len(queries), -1)
    squared, positions = search(cells, weights, points if queries is None else queries, own, k)
    return np.sqrt(squared), np.where(positions < 0, -1, cells.rows[positions])


@kernel
def _locate(nodes: np.ndarray, high: np.ndarray, queries: np.ndarray) -> np.ndarray:
    homes, moving = np.zeros(len(queries), np.int64), np.empty(_STRETCH, np.uint64)
    # Taking many queries down one level at a time lets their loads overlap.
    for start in range(0, len(queries), _STRETCH):
        count = min(_STRETCH, len(queries) - start)
        for i in range(count):
            moving[i] = start + i
        while count and nodes[0, LEFT]:
            count, before = 0, count
            for i in range(before):
                q = moving[i]
                node = np.uint64(homes[q])
                left, column = np.uint32(nodes[node, LEFT]), np.uint32(nodes[node, COLUMN])
                node = np.uint64(left + np.uint32(queries[q, column] > high[left, column]))
                homes[q], moving[np.uint64(count)] = node, q
                count += nodes[node, LEFT] != 0
    for q in range(len(homes)):
        homes[q] = (np.int64(nodes[homes[q], START]) + nodes[homes[q], STOP]) // 2
    return homes


@kernel
def _search(
    cells: Cells,
    weights: np.ndarray,
    quick: np.ndarray,
    slack: float,
    queries: np.ndarray,
    own_rows: np.ndarray,
    bounds: np.ndarray,
    homes: np.ndarray,
    order: np.ndarray,
    most: float,
    squared: np.ndarray,
    positions: np.ndarray,
) -> bool:
    """Walk the tree for the queries in `order`, or give up on measuring more than `most` rows."""
    columns, rows, nodes, low, high, earliest = cells
    k, read = squared.shape[1], 0
    packet = np.zeros((len(columns), PACKET), columns.dtype)
    limits = np.zeros(PACKET, columns.dtype)
    measured = np.empty((2 * k // WIDTH + 1) * WIDTH, columns.dtype)
    stack = np.empty(len(nodes) + 1, np.int32)
    # Each query collects rows in a pool, which is cut back to the best k when it is crowded.
    # The last pool is scratch space.
    crowded, room = 2 * k, 2 * k + 2 * WIDTH
    pooled, cuts = np.zeros(PACKET, np.int64), np.zeros(PACKET, np.int64)
    ranks, tally = np.zeros(room, np.int64), np.zeros(room, np.int32)
    pool, places = np.zeros((PACKET + 1) * room), np.zeros((PACKET + 1) * room, np.int32)
    for first in range(0, len(order), PACKET):
        lanes = min(PACKET, len(order) - first)
        for lane in range(lanes):
            q = order[first + lane]
            for j in range(len(columns)):
                packet[j, lane] = queries[q, j]
            need = k + (own_rows[q] >= 0)
            guess = _first_bound(columns, len(rows), homes[q], queries, q, quick, measured, need)
            limits[lane] = min(guess, bounds[q]) * slack + TINY
            pooled[lane] = cuts[lane] = 0
        stack[0], pending, blurred = 0, 1, 0
        while pending:
            pending -= 1
            node = stack[pending]
            active = reaching(packet, limits, low, high, node, quick) & first_lanes(lanes)
            doubtful = active & blurred
            while doubtful:
                lane = lowest_lane(doubtful)
                doubtful &= doubtful - 1
                q, worst = order[first + lane], lane * room + k - 1
                gap = squared_to_box(low, high, node, queries, q, weights)
                if (gap, earliest[node]) > (pool[worst], rows[places[worst]]):
                    active &= ~(1 << lane)
            left = nodes[node, LEFT]
            if active and left:
                column = nodes[node, COLUMN]
                side = packet[column, lowest_lane(active)] > high[left, column]
                stack[pending], stack[pending + 1] = left + 1 - side, left + side
                pending += 2
                continue
            start, stop = np.int64(nodes[node, START]), np.int64(nodes[node, STOP])
            # Only the first of a pile of copies can be neighbours.
            if stop - start > WIDTH and nodes[node, COLUMN] != LOOSE:
                stop = min(stop, start + k + 1)
            read += count_lanes(active) * (stop - start)
            if read > most:
                return False
            while active:
                lane = lowest_lane(active)
                active &= active - 1
                q, base = order[first + lane], lane * room
                own, bound, end = own_rows[q], bounds[q], base + pooled[lane]
                for at in range(start, stop, WIDTH):
                    measure(columns, at, queries, q, quick, measured, 0)
                    hits = at_most(measured, 0, limits[lane]) & first_lanes(stop - at)
                    while hits:
                        position = at + lowest_lane(hits)
                        hits &= hits - 1
                        distance = squared_to_row(columns, position, queries, q, weights)
                        pool[np.uint64(end)], places[np.uint64(end)] = distance, position
                        end += (distance <= bound) & (rows[np.uint64(position)] != own)
                    if end - base >= crowded:
                        end = base + _keep_best(
                            pool, places, base, end - base, rows, k, ranks, tally
                        )
                        limits[lane] = min(limits[lane], pool[end - 1] * slack + TINY)
                        cuts[lane] += 1
                        blurred |= (cuts[lane] > _MANY_CUTS) << lane
                pooled[lane] = end - base
        for lane in range(lanes):
            q, base = order[first + lane], lane * room
            for n in range(_keep_best(pool, places, base, pooled[lane], rows, k, ranks, tally)):
                squared[q, n], positions[q, n] = pool[base + n], places[base + n]
    return True


@inline
def _first_bound(
    columns: np.ndarray,
    count: int,
    home: int,
    queries: np.ndarray,
    q: int,
    quick: np.ndarray,
    measured: np.ndarray,
    need: int,
) -> float:
    """A squared distance within which `need` of the rows around `home` lie."""
    size = len(measured)
    if count < size:
        return np.inf
    start = min(max(home - size // 2, 0), count - size)
    least, most = 0.0, 0.0
    for at in range(0, size, WIDTH):
        measure(columns, start + at, queries, q, quick, measured, at)
        most = max(most, extremes(measured, at, WIDTH)[1])
    for _ in range(8):
        middle, inside = (least + most) / 2, 0
        for at in range(0, size, WIDTH):
            inside += count_lanes(at_most(measured, at, middle))
        least, most = (least, middle) if inside >= need else (middle, most)
    return most


@inline
def _thin(pool: np.ndarray, places: np.ndarray, base: int, count: int, k: int) -> int:
    """Drop most rows that are not among the best k, since ranking takes the square of the count."""
    # Distances are ordered as their bits are, and integers are compared in vectors.
    bits, least, most, kept = pool[base : base + count].view(np.int64), 2**63 - 1, 0, 0
    for n in range(count):
        least, most = min(least, bits[n]), max(most, bits[n])
    for _ in range(8):
        middle, inside = least + (most - least) // 2, 0
        for n in range(count):
            inside += bits[n] <= middle
        least, most = (least, middle) if inside >= k else (middle, most)
    for n in range(count):
        to, source, near = np.uint64(base + kept), np.uint64(base + n), bits[n] <= most
        pool[to], places[to] = pool[source], places[source]
        kept += near
    return kept


@inline
def _keep_best(
    pool: np.ndarray,
    places: np.ndarray,
    base: int,
    count: int,
    rows: np.ndarray,
    k: int,
    ranks: np.ndarray,  # scratch, like `tally`
    tally: np.ndarray,
) -> int:
    """Leave the best k of a pool's `count` rows at its front, in order; return how many that is.

    Counting how many distances each one is not below takes no branch that could be mispredicted.
    """
    scratch, ties = len(pool) - len(tally), 0
    if count > k + WIDTH // 2:
        count = _thin(pool, places, base, count, k)
    for at in range(0, count, PACKET):
        rank_among(pool, base, count, at, ranks)
    for n in range(count):
        tally[np.uint64(n)] = 0
    for n in range(count - 1, -1, -1):
        last, source = np.uint64(ranks[np.uint64(n)] - 1), np.uint64(base + n)
        earlier = tally[last]
        tally[last], ties = earlier + 1, ties + earlier
        slot = np.uint64(scratch + np.int64(last) - earlier)
        pool[slot], places[slot] = pool[source], places[source]
    for n in range(scratch + 1, scratch + (count if ties else 0)):
        while n > scratch and pool[n - 1] == pool[n] and rows[places[n - 1]] > rows[places[n]]:
            places[n - 1], places[n] = places[n], places[n - 1]
            n -= 1
    for n in range(min(count, k)):
        to, source = np.uint64(base + n), np.uint64(scratch + n)
        pool[to], places[to] = pool[source], places[source]
    return min(count, k)
