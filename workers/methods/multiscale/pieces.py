"""Which of a point cloud's sampled points are on its surface: the ground and all that stands on it.

Two points are linked if each is among the other's nearest, which needs no length. Linked points
form *pieces*. Large pieces are surface, and so is a small one that is wide for its gap to those,
such as a roof or a crown. *Haze* is never surface: a piece that is much sparser than most points
above and below it. Those make up its *columns*, the cells of the cloud as seen from above.
"""

from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.methods.multiscale.balls import Balls, narrow
from outsift.workers.methods.multiscale.flatness import lie_flat
from outsift.workers.neighbours.search import search
from outsift.workers.neighbours.tree import START, STOP, Cells, build
from outsift.workers.prepare.sampling import spaced

TWIG = 0.25  # of the surface's height. Vegetation is full of smaller gaps.
_NEIGHBOURS = 8  # of a sampled point; the mean distance to them is its *spacing*
_LARGE = 40  # sampled points
_STANDING = 4.0  # a small piece is surface if its gap is at most this many times its radius
_HAZY, _HAZY_IF_FLAT = 3.0, 10.0  # times the median spacing in a column
_SEARCHED_AT_ONCE = 2**16

Columns = tuple[np.ndarray, np.ndarray]


class Surveyed(NamedTuple):
    cells: Cells  # of the sampled points; the other two are in their order
    spacing: np.ndarray  # (m,) around each point; 0 if it is off the surface
    height: np.ndarray  # (m,) from the bottom to the top of the surface in its column


def by_position(points: np.ndarray) -> np.ndarray:
    """The (m, d) points in an order that owes nothing to the one they came in."""
    # One sort, along a direction so skew that only copies tie, even on a grid.
    along = sum(column * np.pi**-j for j, column in enumerate(points.T))
    return narrow(points).take(np.argsort(along), axis=0)


def thinned(points: np.ndarray, size: int) -> np.ndarray:
    """At most `size` of the (m, d) points. Taken in cell order, they leave fewer holes."""
    chosen = spaced(size, len(points))
    return points[_in_cells(points).rows[chosen] if len(points) >= 2 * size else chosen]


def survey(points: np.ndarray) -> Surveyed:
    """From (m, d) float32 points. Of three coordinates, the last is the height."""
    cells = _in_cells(points)
    points = cells.columns.T[: len(points)]
    if len(points) == 1:  # There is no length to go by.
        return Surveyed(cells, np.ones(1), np.zeros(1))
    neighbours, spacing = _neighbours(cells, points)
    if not spacing.all():  # A pile of copies has no spacing, so it counts as one point.
        return survey(points[(spacing > 0) | (neighbours[:, 0] > np.arange(len(points)))])
    columns, usual = _columns(points), np.empty_like(spacing)
    _medians(*columns, spacing, usual)
    surface = _on_surface(cells, columns, neighbours, spacing, usual)
    bottom, top = _span(cells, columns, surface)
    return Surveyed(cells, _smoothed(spacing, neighbours) * surface, (top - bottom).clip(0))


def _in_cells(points: np.ndarray) -> Cells:
    return build([(points, np.arange(len(points), dtype=np.uint32))], np.ones(points.shape[1]))


def _columns(points: np.ndarray) -> Columns:
    """The (c, 4) leaves of a tree in x and y, and the points' places in its order."""
    plan = _in_cells(points[:, :2])
    return plan.nodes[plan.leaves()], plan.rows


def _span(cells: Cells, columns: Columns, surface: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bottom and top of the surface in each point's column; inf and -inf if there is none."""
    bottom, top = (np.full(len(surface), end, np.float32) for end in (np.inf, -np.inf))
    if len(cells.columns) == 3:
        _extremes(*columns, cells.columns[2], surface, bottom, top)
    return bottom, top


def _neighbours(cells: Cells, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of each point's nearest others, and its spacing. All are in cell order."""
    count, weights = min(_NEIGHBOURS, len(points) - 1), np.ones(points.shape[1])
    places = np.arange(len(points), dtype=np.uint32)
    cells = cells._replace(rows=places, earliest=cells.nodes[:, START].astype(np.uint32))
    neighbours = np.empty((len(points), count), np.int32)
    spacing = np.empty(len(points), np.float32)
    for start in range(0, len(points), _SEARCHED_AT_ONCE):
        some = slice(start, start + _SEARCHED_AT_ONCE)
        own = places[some]
        squared, neighbours[some] = search(cells, weights, points[some], own, count, homes=own)
        spacing[some] = np.einsum("ij->i", np.sqrt(squared)) / count
    return neighbours, spacing


def _on_surface(
    cells: Cells, columns: Columns, neighbours: np.ndarray, spacing: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """`usual` is the median spacing in each point's column. Some piece is always surface."""
    points, piece = cells.columns.T[: len(spacing)], _pieces(neighbours)
    sizes = np.bincount(piece)
    haziness = np.bincount(piece, _haziness(points, neighbours, spacing / usual))
    solid = haziness <= max(haziness.min(), 0)
    large = solid & (sizes >= min(_LARGE, sizes[solid].max()))
    surface, small = large[piece], np.flatnonzero((solid & ~large & (sizes > 1))[piece])
    gaps = _gaps(cells, columns, surface, small, piece[small], neighbours[small])
    closest = np.linalg.norm(points[neighbours[small, 0]] - points[small], axis=1)
    closest = np.minimum(closest, usual[small] / 2)  # On a surface, it is about half the spacing.
    surface[small] = _standing(points[small], piece[small], gaps, closest)
    return surface


def _gaps(
    cells: Cells,
    columns: Columns,
    surface: np.ndarray,
    small: np.ndarray,
    piece: np.ndarray,
    neighbours: np.ndarray,
) -> np.ndarray:
    """How far the points at the `small` places are from what their `piece` could stand on.

    That is the nearest of the surface. But nothing stands on a treetop, so a piece that is aloft,
    clear of the top and with no neighbour on the surface, is measured from halfway down.
    """
    points = cells.points(small)
    nearest, gaps, _ = Balls.around(cells, surface).nearest(points)
    if points.shape[1] < 3:
        return gaps
    bottom, top = _span(cells, columns, surface)
    bottom, top = np.minimum(bottom[small], bottom[nearest]), np.maximum(top[small], top[nearest])
    held = surface[neighbours].any(axis=1) | (points[:, 2] - top <= TWIG * (top - bottom))
    aloft = np.bincount(piece, held)[piece] == 0
    return np.where(aloft, np.maximum(gaps, points[:, 2] - (bottom + top) / 2), gaps)


def _haziness(points: np.ndarray, neighbours: np.ndarray, sparseness: np.ndarray) -> np.ndarray:
    """The logarithm of each point's `sparseness` over its limit."""
    limit, sparse = np.full_like(sparseness, _HAZY), np.flatnonzero(sparseness > _HAZY)
    limit[sparse[lie_flat(points[sparse], points[neighbours[sparse]])]] = _HAZY_IF_FLAT
    return np.log(sparseness / limit)


def _standing(
    points: np.ndarray, piece: np.ndarray, gaps: np.ndarray, closest: np.ndarray
) -> np.ndarray:
    """Whether each point's piece is wide in x and y, for the least of its points' `gaps`."""
    _, piece, sizes = np.unique(piece, return_inverse=True, return_counts=True)
    offsets = (column - (np.bincount(piece, column) / sizes)[piece] for column in points.T[:2])
    radii = np.sqrt(np.bincount(piece, sum(offset**2 for offset in offsets)) / sizes)
    # Clumps that are linked to each other are wide too, but cannot fill that width: n points that
    # are d from their `closest` neighbours fill a disc with a radius of about d * sqrt(n).
    radii = np.minimum(radii, np.bincount(piece, closest) / np.sqrt(sizes))
    return np.bincount(piece, gaps <= _STANDING * radii[piece])[piece] > 0


@kernel
def _medians(leaves: np.ndarray, rows: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Give the `rows` of each of the (c, 4) leaves the median of their (m,) values."""
    for leaf in leaves:
        own = rows[leaf[START] : leaf[STOP]]
        median = np.median(values[own])
        for row in own:
            out[row] = median


@kernel
def _extremes(
    leaves: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    counted: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
) -> None:
    """As `_medians`, with the least and the most of the values that are `counted`."""
    for leaf in leaves:
        own, low, high = rows[leaf[START] : leaf[STOP]], np.inf, -np.inf
        for row in own:
            if counted[row]:
                low, high = min(low, values[row]), max(high, values[row])
        for row in own:
            least[row], most[row] = low, high


@kernel
def _smoothed(spacing: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The mean spacing of each point and its (m, k) neighbours."""
    total = spacing.copy()
    for i in range(len(total)):
        for n in range(neighbours.shape[1]):
            total[i] += spacing[neighbours[i, n]]
        total[i] /= neighbours.shape[1] + 1
    return total


@kernel
def _pieces(neighbours: np.ndarray) -> np.ndarray:
    """The number of each point's piece, from (m, k) neighbours: a union-find."""
    first = np.arange(len(neighbours), dtype=np.int32)
    for i in range(len(first)):
        for n in range(neighbours.shape[1]):
            other, mutual = neighbours[i, n], False
            if other < i:
                for m in range(neighbours.shape[1]):
                    mutual |= neighbours[other, m] == i
            if mutual:
                a, b = _root(first, i), _root(first, other)
                first[max(a, b)] = min(a, b)
    piece, count = np.empty(len(first), np.int64), 0
    for i in range(len(first)):
        piece[i] = count if first[i] == i else piece[first[i]]
        count += first[i] == i
    return piece


@inline
def _root(first: np.ndarray, point: int) -> np.int64:
    at = np.int64(point)
    while first[at] != at:
        first[at] = first[first[at]]
        at = np.int64(first[at])
    return at
