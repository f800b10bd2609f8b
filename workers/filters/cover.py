"""The cover: proofs, made from the sample alone, that clear a row where it lies.

Each cell of a grid has *witnesses*: the sampled rows nearest to its centre. A row falls into one
cell, and is cleared if it lies in the method's shelter for that cell and

1. it is so near the centre that, by the triangle inequality, its first witnesses will do; or
2. its measured distances to the witnesses give a `near` within the clearing radius.

The cover works in float32, with margins for rounding. What it notes of each row, the cell and a
*mark* for the distance from its centre, later gives the row's estimated score, and tells whether
the row can be a neighbour of a candidate.
"""

import functools
from typing import NamedTuple

import numpy as np

from outsift.workers.filters.grid import Grid, draw_grid
from outsift.workers.filters.locating import FARTHEST, KEPT, locate
from outsift.workers.filters.shelters import shelter_in_parts
from outsift.workers.kernels.simd import (
    TINY,
    WIDTH,
)
from outsift.workers.methods.base import Method
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.sampling import spaced

_EPSILON = float(np.finfo(np.float32).eps)
_ROWS_PER_CELL = 16  # sampled rows, at least
_WITNESS_VALUES = 3 * 2**20  # of all cells; more would not stay in the processor's cache
# In more columns than this, a cell is never small, and more cells than these clear no more rows.
_BLURRED_WIDTH, _BLURRED_CELLS = 32, 256
_NEAREST_VALUES = 2**20  # of room for rows' distances to their witnesses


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
        return np.clip(self.of(points), -FARTHEST, FARTHEST).astype(np.float32)

    def points(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates / self.factor + self.origin


class Cover(NamedTuple):
    origin: np.ndarray  # (d,) of the frame
    factor: np.ndarray  # (d,)
    gain: np.ndarray  # ()
    column: np.ndarray  # (c,) of the grid
    border: np.ndarray  # (c,)
    centres: np.ndarray  # (c, d)
    promoted: np.ndarray  # (c,) int32; a row with a higher mark is searched for its exact score
    # All that follow are float32, and distances are squared. A negative limit admits no row.
    sure: np.ndarray  # (c,) from the centre; a row within it is cleared at once
    extent: np.ndarray  # (c,) from the centre; no row beyond it is cleared
    radius: np.ndarray  # (c,) from a row to its witnesses
    anchors: np.ndarray  # (c * b, d) of the shelter
    reach: np.ndarray  # (c, b)
    low: np.ndarray  # (d,)
    high: np.ndarray  # (d,)
    witnesses: np.ndarray  # (c * d, w) a cell's columns are its d rows here

    def locate(self, points: np.ndarray, method: Method) -> tuple[np.ndarray, np.ndarray]:
        """Each of the (n, d) points' uint16 cell and mark."""
        cells, marks = np.empty((2, len(points)), np.uint16)
        step = min(len(points), _NEAREST_VALUES // method.k) + 1
        places, nearest = np.empty(step, np.int64), np.empty((step, method.k), np.float32)
        for start in range(0, len(points), step):
            some = slice(start, start + step)
            columns = np.require(points[some].T, None, ["C", "W"])
            count = locate(self, columns, cells[some], marks[some], places, nearest)
            close = places[:count] + start
            near = method.near(np.sqrt(nearest[:count], dtype=float) / self.gain) * self.gain
            marks[close[np.square(near) <= self.radius[cells[close]]]] &= ~KEPT
        return cells, marks

    def promotes(self, cells: np.ndarray, marks: np.ndarray) -> np.ndarray:
        return (marks & ~KEPT) > self.promoted[cells]

    def promoting(self, reach: np.ndarray) -> "Cover":
        """One that promotes the rows farther than this from their cell's centre."""
        distances = mark_distances()[:KEPT]
        last = np.searchsorted(distances, reach, "right") - 1
        limit = np.where(last < 0, -1, np.square(distances[last])).astype(np.float32)
        sure, extent = np.minimum(self.sure, limit), np.minimum(self.extent, limit)
        return self._replace(promoted=last.astype(np.int32), sure=sure, extent=extent)

    def proving_nothing(self) -> "Cover":
        never = np.full_like(self.sure, -1)
        return self._replace(sure=never, extent=never, witnesses=self.witnesses[:0])


def witness_count(k: int) -> int:
    return (2 * k // WIDTH + 1) * WIDTH


def grid_for(frame: Frame, points: np.ndarray, k: int) -> Grid:
    """As many cells as the sampled points, and the room for witnesses, allow."""
    affordable = _WITNESS_VALUES // (witness_count(k) * points.shape[1])
    if points.shape[1] > _BLURRED_WIDTH:
        affordable = min(affordable, _BLURRED_CELLS)
    depth = max(min(len(points) // _ROWS_PER_CELL, affordable), 1).bit_length() - 1
    return draw_grid(frame.narrow(points[spaced(max(8 << depth, 2**14), len(points))]), depth)


def build(frame: Frame, grid: Grid, witnesses: np.ndarray, method: Method, level: float) -> Cover:
    """The cover that clears rows with a raw score of at most `level`.

    `witnesses` are (c, w, d) points, nearest first.
    """
    gain, centres = float(frame.gain), grid.centres.astype(np.float64)
    columns = np.ascontiguousarray(frame.narrow(witnesses).transpose(0, 2, 1))
    distances = np.sqrt(np.square(columns - grid.centres[:, :, None]).sum(axis=1, dtype=float))
    shelter = shelter_in_parts(method, centres / gain, grid.spreads / gain, level)
    anchors, low, high = (part * gain for part in (shelter.anchors, shelter.low, shelter.high))
    extent = np.minimum(np.maximum(distances[:, -1], 2.5 * grid.spreads), FARTHEST / 4)
    # Rounding moves a row, or a witness, by less than this.
    error = 4 * _EPSILON * (np.linalg.norm(centres, axis=1) + extent)
    tight = 1 - _EPSILON * (centres.shape[1] + 16)
    radius = shelter.radius * gain * tight - error
    reach = shelter.reach * gain * tight - error[:, None] - _EPSILON * _lengths(anchors)
    low, high = (np.clip(edge, -FARTHEST / 2, FARTHEST / 2) for edge in (low, high))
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
        *frame,
        *grid[:3],
        promoted=np.full(len(centres), KEPT, np.int32),
        sure=_squared(np.min(room, axis=0) * tight),
        extent=np.where(radius > 0, np.square(extent), -1).astype(np.float32),
        radius=_squared(radius),
        anchors=np.ascontiguousarray(anchors.reshape(-1, centres.shape[1]), np.float32),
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
    squares = np.square(np.clip(limits, 0, FARTHEST))
    return np.ascontiguousarray(np.where(squares > TINY, squares, -1), np.float32)
