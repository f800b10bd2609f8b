"""Matrix products give the very neighbours that brute force does."""

import numpy as np
import pytest

from outsift.workers.neighbours import products
from outsift.workers.neighbours.search import locate, search
from outsift.workers.neighbours.tree import Presorted, build

K = 7


def table(kind):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3500, 20)) + 6 * rng.integers(2, size=(3500, 1))
    if kind == "wild":
        points[[3, 50, 51], [0, 1, 1]] = [1e9, -1e30, 1e18]
    if kind == "copies":
        points[::2] = points[0]
    shift, unit = {"offset": (5e6, 1e-3), "tiny": (0, 1e-25)}.get(kind, (0, 1))
    points = (points.round() if kind == "ties" else points) * unit + shift
    return points if kind == "offset" else points.astype(np.float32)


def found(points, rows, bounds=np.inf, enough=-1.0):
    weights, count = np.ones(points.shape[1]), len(rows)
    cells = build([(points, np.arange(len(points)))], weights)
    squared, places = np.full((count, K), np.inf), np.full((count, K), -1, np.int32)
    queries = products.Queries(points[rows], rows, np.full(count, bounds), np.full(count, enough))
    products.search(cells, weights, queries, locate(cells, queries.points), squared, places)
    return squared, np.where(places < 0, -1, cells.rows[places])


def expected(points, rows):
    squared = np.zeros((len(rows), len(points)))
    for column in points.T.astype(float):
        squared += (column - column[rows, None]) ** 2
    squared[np.arange(len(rows)), rows] = np.inf
    order = np.argsort(squared, axis=1, kind="stable")[:, :K]
    return np.take_along_axis(squared, order, 1), order


@pytest.mark.parametrize("kind", ["plain", "wild", "copies", "offset", "tiny", "ties"])
def test_neighbours_and_distances_to_the_last_bit(kind):
    points, rows = table(kind), np.arange(130)
    np.testing.assert_array_equal(found(points, rows), expected(points, rows))


def test_bounds_and_early_ends():
    points, rows = table("plain"), np.arange(130)
    squared, nearest = expected(points, rows)
    limit = np.median(squared)
    np.testing.assert_array_equal(
        found(points, rows, limit)[1], np.where(squared > limit, -1, nearest)
    )
    quick, inside = found(points, rows, enough=limit), squared[:, -1] <= limit
    assert (quick[0][inside] <= limit).all()
    np.testing.assert_array_equal(quick[1][~inside], nearest[~inside])


@pytest.mark.parametrize("kind", ["plain", "copies", "ties"])
@pytest.mark.parametrize("count", [8, 130])  # Few queries walk the tree; many take products.
def test_a_tree_that_starts_from_known_leaves_and_stops_at_slabs(kind, count):
    points = table(kind)
    leaves = (2 * (points[:, 1] > 3) + (points[:, 0] > 5)).astype(np.uint16)
    order, weights, rows = np.argsort(leaves), np.ones(20), np.arange(count)
    known = Presorted(leaves[order], np.array([0, 1, 0, 0], np.uint32), products.SLAB)
    cells = build([(points[order], order)], weights, known)
    squared, places = search(cells, weights, points[rows], rows, K)
    np.testing.assert_array_equal((squared, cells.rows[places]), expected(points, rows))
    assert len(cells.nodes) < 20


@pytest.mark.parametrize("distance", [1e2, 1e4, 1e6])
def test_queries_far_from_a_small_slab(distance):
    points, rows = table("plain"), np.arange(130)
    points[rows] *= distance * np.linspace(1, 3, 130, dtype=np.float32)[:, None] ** 8
    np.testing.assert_array_equal(found(points, rows), expected(points, rows))
