"""The kernels that take rows through a `Cover`. `place` runs on every row of the table."""

from typing import Any

import numpy as np

from outsift.workers.filters.grid import descend, forks_of
from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.rows import SPAN, squared_between, with_room
from outsift.workers.kernels.simd import (
    WIDTH,
    aligned,
    at_most,
    count_lanes,
    measure_plainly,
    take_least,
)

# A mark is the upper half of the float32 squared distance, rounded up. Its sign bit says that
# the row was not left behind as cleared.
KEPT = np.uint16(0x8000)
FARTHEST = 1e17  # positions are clipped here, so that their squares stay finite
_RUN = 256  # rows that descend together


@kernel
def place(
    cover: Any,
    columns: np.ndarray,  # (d, n) points
    cells: np.ndarray,  # (n,) out
    marks: np.ndarray,  # (n,) out
    doubtful: np.ndarray,  # (n,) out: places
    positions: np.ndarray,  # (n, d) out: theirs, in the cover's frame
) -> int:
    """Give each row its cell and mark, and keep it unless it is sheltered.

    Count and list the sheltered rows whose witnesses have to be measured. Which way a row goes
    cannot be foreseen, so here and below, lists are made by counting rather than branching.
    """
    (width, count), doubts = columns.shape, 0
    nodes, values = np.empty(_RUN, np.uint32), np.empty(_RUN, np.float32)
    bits, unsure = values.view(np.uint32), np.empty(_RUN, np.uint32)
    run = np.zeros((_RUN, width + -width % SPAN), np.float32)
    forks = forks_of(cover.column, cover.border, run.shape[1])
    centres, anchors = with_room(cover.centres), with_room(cover.anchors)
    sure = np.minimum(cover.sheltered, cover.vouched)
    for start in range(0, count, _RUN):
        size, listed = min(_RUN, count - start), 0
        for j in range(width):
            origin, factor = cover.origin[j], cover.factor[j]
            for i in range(size):  # Apart from the next, this loop is vectorised.
                value = (columns[j, np.uint64(start + i)] - origin) * factor
                values[i] = min(max(value, -FARTHEST), FARTHEST)
            for i in range(size):
                run[i, j] = values[i]
        descend(cover.column, cover.border, forks, run, size, nodes)
        for i in range(size):
            values[i] = squared_between(run, i, centres, np.int64(nodes[i]))
        for i in range(size):
            cells[np.uint64(start + i)] = nodes[i]
            marks[np.uint64(start + i)] = (bits[i] + np.uint32(0xFFFF)) >> np.uint32(16)
        for i in range(size):
            unsure[np.uint64(listed)] = i
            listed += marks[np.uint64(start + i)] >= sure[nodes[i]]
        for n in range(listed):
            i, at = unsure[n], np.uint64(start + unsure[n])
            cell, mark = np.int64(nodes[i]), marks[at]
            inside = mark < cover.sheltered[cell] or _sheltered(
                cover, anchors, run, i, cell, values[i]
            )
            marks[at], doubtful[np.uint64(doubts)] = mark | KEPT * (not inside), at
            for j in range(width):
                positions[np.uint64(doubts), j] = run[i, j]
            doubts += inside & (mark >= cover.vouched[cell])
    return doubts


def consult(cover: Any, positions: np.ndarray, cells: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
    """Measure the witnesses of (m, d) positions in these cells.

    Returns which have more than k within the radius, the places of the close cases, and the
    (places, k) distances from those to their nearest witnesses.
    """
    plain, close = np.empty(len(cells), bool), np.empty(len(cells), np.uint32)
    nearest, count = np.empty((len(cells), k)), cover.witnesses.shape[1]
    scratch = (aligned((WIDTH, count)), aligned((count, WIDTH)), aligned((k + 1, WIDTH)))
    found = _consult(cover, positions, cells, plain, close, nearest, *scratch)
    distances = np.sqrt(nearest[:found], out=nearest[:found])
    distances *= 1 / cover.gain
    return plain, close[:found], distances


@kernel
def _consult(
    cover: Any,
    positions: np.ndarray,
    cells: np.ndarray,
    plain: np.ndarray,
    close: np.ndarray,
    nearest: np.ndarray,
    measured: np.ndarray,
    turned: np.ndarray,
    best: np.ndarray,
) -> int:
    (_, k), count, done, waiting = nearest.shape, len(turned), 0, 0
    for i, cell in enumerate(cells):
        first, radius, within = cell * positions.shape[1], cover.radius[cell], 0
        for at in range(0, count, WIDTH):
            to = waiting * count + at
            measure_plainly(cover.witnesses, first, at, positions, i, measured, to)
            within += count_lanes(at_most(measured, to, radius))
            if within > k + (count - at == WIDTH) * count:  # Never at the end, to spare a guess.
                break
        plain[i], close[np.uint64(done + waiting)] = within > k, i
        waiting += (within > 0) & (within <= k)  # `near` is no less than the nearest distance.
        if waiting == WIDTH:
            _take_nearest(measured, turned, best, nearest[done : done + waiting])
            done, waiting = done + waiting, 0
    _take_nearest(measured, turned, best, nearest[done : done + waiting])
    return done + waiting


@inline
def _sheltered(
    cover: Any, anchors: np.ndarray, positions: np.ndarray, i: int, cell: int, squared: float
) -> bool:
    """Whether row i, `squared` from its cell's centre, is in the extent, the box and the balls."""
    width, balls = len(cover.low), cover.reach.shape[1]
    outside = np.int32(squared > cover.extent[np.uint64(cell)])
    for j in range(width):
        outside |= (positions[i, j] < cover.low[j]) | (positions[i, j] > cover.high[j])
    for ball in range(balls):
        total = squared_between(positions, np.int64(i), anchors, cell * balls + ball)
        outside |= total > cover.reach[np.uint64(cell), ball]
    return not outside


@inline
def _take_nearest(
    measured: np.ndarray,  # (WIDTH, w) squared
    turned: np.ndarray,  # (w, WIDTH) scratch
    best: np.ndarray,  # (k + 1, WIDTH) scratch
    out: np.ndarray,  # (n, k) the least squared distances of the first n rows
) -> None:
    for i in range(len(out)):
        for w in range(len(turned)):
            turned[w, i] = measured[i, w]
    for rank in range(len(best)):
        take_least(turned, best, rank)
    for i in range(len(out)):
        itself = np.uint64(best[0, i] == 0)  # A first zero can be the row itself.
        for rank in range(out.shape[1]):
            out[i, rank] = best[np.uint64(rank) + itself, i]
