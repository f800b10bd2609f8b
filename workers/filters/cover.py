"""The cover: proofs, made from the sample alone, that clear a row where it lies.

Each cell of a grid has *witnesses*: sampled rows in it, or beside it if it has too few. A row falls
into one cell, and is cleared if it lies in the method's shelter for that cell and

1. it is so near the centre that its first witnesses will do, wherever they lie around that; or
2. its measured distances to the witnesses give a `near` within the clearing radius.

The cover works in float32, with margins for rounding. What it notes of each row, the cell and a
*mark* for the distance from its centre, later gives the row's estimated score, and tells whether
the row can be a neighbour of a candidate.
"""

import functools
from typing import NamedTuple

import numpy as np

from outsift.workers.filters.grid import Grid, draw_grid
from outsift.workers.filters.locating import FARTHEST, KEPT, consult, place
from outsift.workers.filters.shelters import shelter_in_parts
from outsift.workers.kernels.simd import TINY, WIDTH
from outsift.workers.kernels.sort import group
from outsift.workers.methods.base import Method
from outsift.workers.neighbours.search import WIDE
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.sampling import spaced

_EPSILON = float(np.finfo(np.float32).eps)
_ROWS_PER_CELL = 16  # sampled rows, at least
_WITNESS_VALUES = 3 * 2**20  # of all cells; more would not stay in the processor's cache
# In more columns than this, a cell is never small, and more cells than these clear no more rows.
_BLURRED_WIDTH, _BLURRED_CELLS = 32, 256
_NEAREST_VALUES, _POSITION_VALUES = 2**21, 2**19  # of the rows that are located together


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
        positions = points - self.origin
        positions *= self.factor
        return positions

    def narrow(self, points: np.ndarray) -> np.ndarray:
        return self.of(points).clip(-FARTHEST, FARTHEST, out=np.empty_like(points, np.float32))


class Cover(NamedTuple):
    origin: np.ndarray  # (d,) of the frame
    factor: np.ndarray  # (d,)
    gain: np.ndarray  # ()
    column: np.ndarray  # (c,) of the grid
    border: np.ndarray  # (c,)
    centres: np.ndarray  # (c, d)
    promoted: np.ndarray  # (c,) int32; a row with a higher mark is searched for its exact score
    sheltered: np.ndarray  # (c,) uint16; a row with a lower mark lies in the shelter and the extent
    vouched: np.ndarray  # (c,) uint16; a row with a lower mark has its witnesses within the radius
    # All that follow are float32, and distances are squared. A negative limit admits no row.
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
        step = min(_NEAREST_VALUES // method.k, _POSITION_VALUES // len(self.origin)) + 1
        for some in (slice(start, start + step) for start in range(0, len(points), step)):
            self._locate(
                np.require(points[some].T, None, ["C", "W"]), method, cells[some], marks[some]
            )
        return cells, marks

    def _locate(
        self, columns: np.ndarray, method: Method, cells: np.ndarray, marks: np.ndarray
    ) -> None:
        positions, doubtful = np.empty(columns.T.shape, np.float32), np.empty(len(cells), np.uint32)
        count = place(self, columns, cells, marks, doubtful, positions)
        if not len(self.witnesses):
            marks |= KEPT
            return
        # Cell by cell, each set of witnesses is fetched from memory only once.
        doubts = [doubtful[:count], positions[:count], own := cells.take(doubtful[:count])]
        _, (doubtful, positions, own) = group(own, len(self.centres), doubts)
        proved, close, nearest = consult(self, positions, own, method.k)
        proved[close] = np.square(method.near(nearest) * self.gain) <= self.radius.take(
            own.take(close)
        )
        marks[doubtful[~proved]] |= KEPT

    def promotes(self, cells: np.ndarray, marks: np.ndarray) -> np.ndarray:
        return (marks & ~KEPT) > self.promoted[cells]

    def promoting(self, reach: np.ndarray) -> "Cover":
        """One that promotes the rows farther than this from their cell's centre."""
        distances = mark_distances()[:KEPT]
        last = np.searchsorted(distances, reach, "right") - 1
        limit = np.where(last < 0, -1, np.square(distances[last])).astype(np.float32)
        return self._replace(
            promoted=last.astype(np.int32),
            sheltered=np.minimum(self.sheltered, _marks_within(limit)),
            extent=np.minimum(self.extent, limit),
        )

    def proving_nothing(self) -> "Cover":
        """Without witnesses every row is kept, so none has to be tested."""
        anywhere, nowhere = np.full_like(self.vouched, KEPT), np.full_like(self.extent, -1)
        return self._replace(
            sheltered=anywhere, vouched=anywhere, extent=nowhere, witnesses=self.witnesses[:0]
        )


def witness_count(k: int, width: int) -> int:
    """In many columns a row has more sides on which its neighbours can lie."""
    return (2 * k // WIDTH + 1 + (width >= WIDE)) * WIDTH


def grid_for(frame: Frame, points: np.ndarray, k: int) -> Grid:
    """As many cells as the sampled points, and the room for witnesses, allow."""
    affordable = _WITNESS_VALUES // (witness_count(k, points.shape[1]) * points.shape[1])
    if points.shape[1] > _BLURRED_WIDTH:
        affordable = min(affordable, _BLURRED_CELLS)
    depth = max(min(len(points) // _ROWS_PER_CELL, affordable), 1).bit_length() - 1
    return draw_grid(frame.narrow(points[spaced(max(8 << depth, 2**14), len(points))]), depth)


def choose_witnesses(frame: Frame, grid: Grid, points: np.ndarray, count: int) -> np.ndarray:
    """For each cell, `count` of the (m, d) points as (c, count, d), those near its centre first.

    They are spread over the cell, since the rows that are hard to prove lie at its edges.
    """
    positions, count = frame.narrow(points), min(count, len(points))
    starts, (order,) = group(grid.cells(positions), len(grid.centres), [np.arange(len(points))])
    # In cell order, the cells before and after a small one are its neighbours.
    spans = np.maximum(np.diff(starts), count)
    first = np.clip((starts[:-1] + starts[1:] - spans) // 2, 0, len(points) - spans)
    chosen = order[first[:, None] + np.arange(count) * spans[:, None] // count]
    squares = np.zeros(chosen.shape, np.float32)
    for column, centres in zip(positions.T, grid.centres.T, strict=True):
        squares += np.square(column.take(chosen) - centres[:, None])
    # Squares are ordered as their bits are, and sorting is far quicker than `np.argsort`.
    nearest = np.sort(squares.view(np.uint32).astype(np.int64) << 32 | chosen) & 0xFFFFFFFF
    # Stored column by column, they spare NumPy its slow loops along short rows.
    return np.moveaxis(points.T.take(nearest, axis=1), 0, -1)


def build(frame: Frame, grid: Grid, witnesses: np.ndarray, method: Method, level: float) -> Cover:
    """The cover that clears rows with a raw score of at most `level`.

    `witnesses` are (c, w, d) points, nearest first.
    """
    gain, columns = float(frame.gain), np.ascontiguousarray(frame.narrow(witnesses).mT)
    first = columns[:, :, : method.k + 1].astype(np.float64)
    middles = first.mean(axis=2).astype(np.float32)
    centres = middles.astype(np.float64)
    distances = np.sort(_lengths(first.mT - centres[:, None]), axis=1)
    shelter = shelter_in_parts(method, centres / gain, grid.spreads / gain, level)
    anchors, low, high = (part * gain for part in (shelter.anchors, shelter.low, shelter.high))
    extent = np.minimum(np.maximum(2 * distances[:, -1], 3 * grid.spreads), FARTHEST / 4)
    # Rounding moves a row, or a witness, by less than this.
    error = 4 * _EPSILON * (np.linalg.norm(centres, axis=1) + extent)
    tight = 1 - _EPSILON * (centres.shape[1] + 16)
    radius = shelter.radius * gain * tight - error
    reach = shelter.reach * gain * tight - error[:, None] - _EPSILON * _lengths(anchors)
    low, high = (np.clip(edge, -FARTHEST / 2, FARTHEST / 2) for edge in (low, high))
    low, high = low + 4 * _EPSILON * np.abs(low), high - 4 * _EPSILON * np.abs(high)
    rooms = [
        extent,
        (reach - _lengths(anchors - centres[:, None])).min(axis=1, initial=np.inf),
        np.minimum(centres - low, high - centres).min(axis=1),
    ]
    room = np.min(rooms, axis=0)
    return Cover(
        *frame,
        *grid[:2],
        centres=middles,
        promoted=np.full(len(centres), KEPT, np.int32),
        sheltered=_marks_within(_squared(room * tight)),
        vouched=_marks_within(_squared(_vouched(method, distances, radius, gain, tight))),
        extent=np.where(radius > 0, np.square(extent), -1).astype(np.float32),
        radius=_squared(radius),
        anchors=np.ascontiguousarray(anchors.reshape(-1, centres.shape[1]), np.float32),
        reach=_squared(reach),
        low=low.astype(np.float32),
        high=high.astype(np.float32),
        witnesses=columns.reshape(-1, columns.shape[2]),
    )


def _vouched(
    method: Method, distances: np.ndarray, radius: np.ndarray, gain: float, tight: float
) -> np.ndarray:
    """How far from each centre a row's `near` is within the radius, by k + 1 witnesses alone.

    The centre is their mean, and `distances` are theirs from it. One of them can be the row itself.
    """
    by_triangles = radius - method.near(distances[:, 1:] / gain) * gain / tight
    # The mean square of a row's distances to them is its own from the centre plus theirs. In many
    # columns that is a far better bound.
    squares = np.square(np.clip(radius, 0, FARTHEST)) * (1 - 1 / distances.shape[1])
    by_squares = np.sqrt(np.maximum(squares - np.square(distances).mean(axis=1) / tight, 0))
    return np.maximum(by_triangles, by_squares * method.averages) * tight


@functools.cache
def mark_distances() -> np.ndarray:
    """For each mark, the most that the row's distance from its cell's centre can be."""
    finite = np.minimum(np.arange(2**16, dtype=np.uint32) & 0x7FFF, 0x7F7F)
    return np.sqrt((finite << 16).view(np.float32).astype(np.float64))


def _marks_within(squared: np.ndarray) -> np.ndarray:
    """How many of the marks stand for distances within each of these float32 limits."""
    return np.where(squared < 0, 0, (squared.view(np.uint32) >> 16) + 1).astype(np.uint16)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).sum(axis=-1))


def _squared(limits: np.ndarray) -> np.ndarray:
    """A limit so small that its square could underflow proves nothing."""
    squares = np.square(np.clip(limits, 0, FARTHEST))
    return np.ascontiguousarray(np.where(squares > TINY, squares, -1), np.float32)
