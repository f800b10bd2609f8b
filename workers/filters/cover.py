"""The cover: proofs, made from the sample alone, that clear a row where it lies.

Each cell of a grid has *witnesses*: the sampled rows nearest to its centre. A row falls into one
cell, and is cleared if it lies in the method's shelter for that cell and

1. it is so near the centre that, by the triangle inequality, its first witnesses will do; or
2. more than k of the witnesses are measured to lie within the clearing radius.

The cover works in float32, with margins for rounding. What it notes of each row, the cell and a
*mark* for the distance from its centre, later gives the row's estimated score, and tells whether
the row can be a neighbour of a candidate.
"""

import functools
from typing import NamedTuple

import numpy as np

from outsift.workers.filters.grid import Grid, descend, draw_grid
from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.simd import TINY, WIDTH, count_within
from outsift.workers.methods.base import Method
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.sampling import spaced

# A mark is the upper half of the float32 squared distance, rounded up. Its sign bit says that
# the row was not left behind as cleared.
KEPT = np.uint16(0x8000)
_EPSILON = float(np.finfo(np.float32).eps)
_FARTHEST = 1e17  # positions are clipped here, so that their squares stay finite
_ROWS_PER_CELL = 16  # sampled rows, at least
_WITNESS_VALUES = 3 * 2**20  # of all cells; more would not stay in the processor's cache
_RUN = 256  # rows that descend together


class Frame(NamedTuple):
    """The cover's own coordinates: (point - origin) * factor, in which a cell's size is about 1."""

    origin: np.ndarray  # (d,)
    factor: np.ndarray  # (d,)
    gain: np.ndarray  # () a distance in these, over the same distance between positions

    @classmethod
    def around(cls, encoder: Encoder, points: np.ndarray) -> "Frame":
        sizes = np.abs(encoder.positions(points[spaced(1000, len(points))])).max(axis=1)
        gain = 1 / float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
        return cls(encoder.centre.astype(np.float64), encoder.weights * gain, np.array(gain))

    def of(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) * self.factor

    def narrow(self, points: np.ndarray) -> np.ndarray:
        return np.clip(self.of(points), -_FARTHEST, _FARTHEST).astype(np.float32)

    def points(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates / self.factor + self.origin


class Cover(NamedTuple):
    origin: np.ndarray  # (d,) of the frame
    factor: np.ndarray  # (d,)
    column: np.ndarray  # (c,) of the grid
    border: np.ndarray  # (c,)
    centres: np.ndarray  # (c, d)
    # All that follow are float32, and distances are squared. A negative limit admits no row.
    sure: np.ndarray  # (c,) from the centre; a row within it is cleared at once
    extent: np.ndarray  # (c,) from the centre; no row beyond it is cleared
    radius: np.ndarray  # (c,) from a row to its witnesses
    anchors: np.ndarray  # (c, b, d) of the shelter
    reach: np.ndarray  # (c, b)
    low: np.ndarray  # (d,)
    high: np.ndarray  # (d,)
    witnesses: np.ndarray  # (c * d, w) a cell's columns are its d rows here

    def locate(self, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each of the (n, d) points' uint16 cell and mark."""
        cells, marks = np.empty((2, len(points)), np.uint16)
        _locate(self, np.require(points.T, None, ["C", "W"]), k, cells, marks)
        return cells, marks

    def within(self, reach: np.ndarray) -> "Cover":
        """One that clears no row farther than this from its cell's centre."""
        limit = np.where(reach >= 0, np.square(np.minimum(reach, _FARTHEST)), -1).astype(np.float32)
        return self._replace(
            sure=np.minimum(self.sure, limit), extent=np.minimum(self.extent, limit)
        )

    def proving_nothing(self) -> "Cover":
        never = np.full_like(self.sure, -1)
        return self._replace(sure=never, extent=never, witnesses=self.witnesses[:0])


def witness_count(k: int) -> int:
    return (2 * k // WIDTH + 1) * WIDTH


def grid_for(frame: Frame, points: np.ndarray, k: int) -> Grid:
    """As many cells as the sampled points, and the room for witnesses, allow."""
    affordable = _WITNESS_VALUES // (witness_count(k) * points.shape[1])
    depth = max(min(len(points) // _ROWS_PER_CELL, affordable), 1).bit_length() - 1
    return draw_grid(frame.narrow(points[spaced(max(8 << depth, 2**14), len(points))]), depth)


def build(frame: Frame, grid: Grid, witnesses: np.ndarray, method: Method, level: float) -> Cover:
    """The cover that clears rows with a raw score of at most `level`.

    `witnesses` are (c, w, d) points, nearest first.
    """
    gain, centres = float(frame.gain), grid.centres.astype(np.float64)
    columns = np.ascontiguousarray(frame.narrow(witnesses).transpose(0, 2, 1))
    distances = np.sqrt(np.square(columns - grid.centres[:, :, None]).sum(axis=1, dtype=float))
    shelter = method.shelter(centres / gain, grid.spreads / gain, level)
    anchors, low, high = (part * gain for part in (shelter.anchors, shelter.low, shelter.high))
    extent = np.minimum(np.maximum(distances[:, -1], 2.5 * grid.spreads), _FARTHEST / 4)
    # Rounding moves a row, or a witness, by less than this.
    error = 4 * _EPSILON * (np.linalg.norm(centres, axis=1) + extent)
    tight = 1 - _EPSILON * (centres.shape[1] + 16)
    radius = shelter.radius * gain * tight - error
    reach = shelter.reach * gain * tight - error[:, None] - _EPSILON * _lengths(anchors)
    low, high = (np.clip(edge, -_FARTHEST / 2, _FARTHEST / 2) for edge in (low, high))
    low, high = low + 4 * _EPSILON * np.abs(low), high - 4 * _EPSILON * np.abs(high)
    # The first witness is left out, since it can be the row itself.
    near = method.near(distances[:, 1 : method.k + 1] / gain) * gain
    room = [
        extent,
        radius - near / tight,
        (reach - _lengths(anchors - centres[:, None])).min(axis=1, initial=np.inf),
        np.minimum(centres - low, high - centres).min(axis=1),
    ]
    return Cover(
        *frame[:2],
        *grid[:3],
        sure=_squared(np.min(room, axis=0) * tight),
        extent=np.where(radius > 0, np.square(extent), -1).astype(np.float32),
        radius=_squared(radius),
        anchors=np.ascontiguousarray(anchors, np.float32),
        reach=_squared(reach),
        low=low.astype(np.float32),
        high=high.astype(np.float32),
        witnesses=columns.reshape(-1, columns.shape[2]),
    )


@functools.cache
def mark_distances() -> np.ndarray:
    """For each mark, the most that the row's distance from its cell's centre can be."""
    finite = np.minimum(np.arange(2**16, dtype=np.uint32) & 0x7FFF, 0x7F7F)
    return np.sqrt((finite << 16).view(np.float32).astype(np.float64))


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).sum(axis=-1))


def _squared(limits: np.ndarray) -> np.ndarray:
    """A limit so small that its square could underflow proves nothing."""
    squares = np.square(np.clip(limits, 0, _FARTHEST))
    return np.ascontiguousarray(np.where(squares > TINY, squares, -1), np.float32)


@kernel
def _locate(
    cover: Cover,
    columns: np.ndarray,  # (d, n) points
    k: int,
    cells: np.ndarray,  # (n,) out
    marks: np.ndarray,  # (n,) out
) -> None:
    width, count = columns.shape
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
                run[i, j] = min(max(value, -_FARTHEST), _FARTHEST)
        descend(cover.column, cover.border, run, size, nodes)
        doubts = 0
        for i in range(size):
            cell, total = nodes[i], np.float32(0)
            for j in range(width):
                step = run[i, j] - centres[cell, j]
                total += step * step
            squares[i], doubtful[np.uint64(doubts)] = total, i
            doubts += total > sure[cell]
        for i in range(size):
            at = np.uint64(start + i)
            cells[at], marks[at] = nodes[i], (bits[i] + np.uint32(0xFFFF)) >> np.uint32(16)
        for n in range(doubts):
            i = doubtful[n]
            if not (squares[i] <= cover.extent[nodes[i]] and _proved(cover, run, i, nodes[i], k)):
                marks[np.uint64(start + i)] |= KEPT


@inline
def _proved(cover: Cover, run: np.ndarray, i: int, cell: int, k: int) -> bool:
    """Whether row i of the (n, d) run is in its cell's shelter, with enough witnesses near it."""
    width, inside = run.shape[1], True
    for j in range(width):
        inside &= (cover.low[j] <= run[i, j]) & (run[i, j] <= cover.high[j])
    for ball in range(cover.reach.shape[1]):
        total = np.float32(0)
        for j in range(width):
            step = run[i, j] - cover.anchors[cell, ball, j]
            total += step * step
        inside &= total <= cover.reach[cell, ball]
    near, at = 0, 0
    while inside and near <= k and at < cover.witnesses.shape[1]:
        near += count_within(cover.witnesses, cell * width, at, run, i, cover.radius[cell])
        at += WIDTH
    return near > k
