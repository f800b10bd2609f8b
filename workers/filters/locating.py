"""The kernel that takes rows through a `Cover`. It runs on every row of the table."""

from typing import Any

import numpy as np

from outsift.workers.filters.grid import descend
from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.simd import (
    WIDTH,
    at_most,
    count_lanes,
    measure_plainly,
)

# A mark is the upper half of the float32 squared distance, rounded up. Its sign bit says that
# the row was not left behind as cleared.
KEPT = np.uint16(0x8000)
FARTHEST = 1e17  # positions are clipped here, so that their squares stay finite
_RUN = 256  # rows that descend together
_WAITING = 64  # close cases whose nearest witnesses are picked together


@kernel
def locate(
    cover: Any,
    columns: np.ndarray,  # (d, n) points
    cells: np.ndarray,  # (n,) out
    marks: np.ndarray,  # (n,) out
    places: np.ndarray,  # (n,) out
    nearest: np.ndarray,  # (n, k) out
) -> int:
    """Clear what is plain. Count and list the close cases, with their nearest witnesses."""
    (width, count), k, close = columns.shape, nearest.shape[1], 0
    measured = np.empty(cover.witnesses.shape[1], np.float32)
    waiting = np.zeros((len(measured), _WAITING), np.float32)
    best = np.empty((k + 1, _WAITING), np.float32)
    run = np.empty((_RUN, width), np.float32)
    nodes, doubtful = np.empty(_RUN, np.uint32), np.empty(_RUN, np.uint32)
    squares = np.empty(_RUN, np.float32)
    bits, centres, sure = squares.view(np.uint32), cover.centres, cover.sure
    for start in range(0, count, _RUN):
        size = min(_RUN, count - start)
        for j in range(width):
            origin, factor = cover.origin[j], cover.factor[j]
            for i in range(size):
                value = (columns[j, np.uint64(start + i)] - origin) * factor
                run[i, j] = min(max(value, -FARTHEST), FARTHEST)
        descend(cover.column, cover.border, run, size, nodes)
        doubts = 0
        for i in range(size):
            cell = nodes[i]
            total = _squared_between(run, i, centres, cell)
            squares[i], doubtful[np.uint64(doubts)] = total, i
            doubts += total > sure[cell]
        for i in range(size):
            at = np.uint64(start + i)
            cells[at], marks[at] = nodes[i], (bits[i] + np.uint32(0xFFFF)) >> np.uint32(16)
        for n in range(doubts):
            i = doubtful[n]
            cell, within = np.int64(nodes[i]), -1
            if squares[i] <= cover.extent[cell] and _sheltered(cover, run, i, cell):
                within = _count_witnesses(cover, run, i, cell, k, measured)
            if within <= k:
                marks[np.uint64(start + i)] |= KEPT
            if 0 < within <= k:  # `near` is no less than the nearest distance.
                for w in range(len(measured)):
                    waiting[w, np.uint64(close % _WAITING)] = measured[w]
                places[close] = start + i
                close += 1
                if close % _WAITING == 0:
                    _take_nearest(waiting, best, _WAITING, nearest[close - _WAITING :])
    left = close % _WAITING
    if left:
        _take_nearest(waiting, best, left, nearest[close - left :])
    return close


@inline
def _sheltered(cover: Any, run: np.ndarray, i: int, cell: int) -> bool:
    """Of row i of the (n, d) run."""
    width, balls, inside = run.shape[1], cover.reach.shape[1], True
    for j in range(width):
        inside &= (cover.low[j] <= run[i, j]) & (run[i, j] <= cover.high[j])
    for ball in range(balls):
        inside &= (
            _squared_between(run, i, cover.anchors, cell * balls + ball) <= cover.reach[cell, ball]
        )
    return inside


@inline
def _squared_between(rows: np.ndarray, i: int, others: np.ndarray, n: int) -> np.floating:
    """In many columns, four sums side by side do not wait for each other."""
    width = rows.shape[1]
    a = b = c = d = np.float32(0)
    for j in range(0, width - 3, 4):
        a += np.square(rows[i, np.uint64(j)] - others[n, np.uint64(j)])
        b += np.square(rows[i, np.uint64(j + 1)] - others[n, np.uint64(j + 1)])
        c += np.square(rows[i, np.uint64(j + 2)] - others[n, np.uint64(j + 2)])
        d += np.square(rows[i, np.uint64(j + 3)] - others[n, np.uint64(j + 3)])
    for j in range(width & ~3, width):
        a += np.square(rows[i, np.uint64(j)] - others[n, np.uint64(j)])
    return (a + b) + (c + d)


@inline
def _count_witnesses(
    cover: Any, run: np.ndarray, i: int, cell: int, k: int, measured: np.ndarray
) -> int:
    """Measure the cell's witnesses until more than k are found within the clearing radius."""
    within, at = 0, 0
    while within <= k and at < len(measured):
        measure_plainly(cover.witnesses, cell * run.shape[1], at, run, i, measured)
        within += count_lanes(at_most(measured, at, cover.radius[cell]))
        at += WIDTH
    return within


@kernel
def _take_nearest(waiting: np.ndarray, best: np.ndarray, count: int, out: np.ndarray) -> None:
    """Put the k least of each of the first `count` columns of `waiting` in the rows of `out`.

    Each value sinks through the sorted `best` without a branch, for all the columns at once.
    """
    best[:] = np.inf
    for w in range(len(waiting)):
        for rank in range(min(w + 1, len(best))):
            for i in range(_WAITING):
                kept, value = best[rank, i], waiting[w, i]
                best[rank, i] = value if value < kept else kept
                waiting[w, i] = kept if value < kept else value
    for i in range(count):
        itself = np.uint64(best[0, i] == 0)  # A first zero can be the row itself.
        for rank in range(out.shape[1]):
            out[i, rank] = best[np.uint64(rank) + itself, i]
