import numpy as np
import pytest
from oracle import AWKWARD, awkward, brute_force

from outsift.workers.kernels.simd import WIDTH
from outsift.workers.neighbours.search import nearest, search
from outsift.workers.neighbours.tree import START, STOP, build


def cells_of(points):
    return build([(points, np.arange(len(points), dtype=np.uint32))], np.ones(points.shape[1]))


def test_hand_worked_neighbours():
    distances, rows = nearest(np.array([[0.0, 0], [3, 4], [0, 1], [0, -1]]), 2)
    assert distances[0].tolist() == [1, 1] and rows[0].tolist() == [2, 3]
    assert distances[1].tolist() == [18**0.5, 5] and rows[1].tolist() == [2, 0]


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("k", [1, 10, 100])
def test_search_matches_brute_force(kind, k):
    points = awkward(kind, 700, seed=k)
    cells = cells_of(points)
    squared, places = search(cells, np.ones(points.shape[1]), points, np.arange(len(points)), k)
    distances, rows = brute_force(points, k)
    np.testing.assert_allclose(np.sqrt(squared), distances, rtol=1e-12)
    np.testing.assert_array_equal(cells.rows[places], rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wild_rows_to_which_all_others_tie(dtype):
    points = awkward("gaussian", 5000).astype(dtype)
    points[[9, 70, 900, 4000], [0, 1, 2, 0]] = [1e7, -1e12, 1e15, -1e30]
    wild, cells = np.array([9, 70, 900, 4000]), cells_of(points)
    places = search(cells, np.ones(3), points[wild], wild, 10)[1]
    squared = ((points[wild, None].astype(float) - points) ** 2).sum(axis=2)
    squared[range(4), wild] = np.inf
    np.testing.assert_array_equal(cells.rows[places], squared.argsort(kind="stable")[:, :10])


def test_two_thousand_columns():
    points = np.random.default_rng(0).normal(size=(300, 2000))
    np.testing.assert_array_equal(nearest(points, 5)[1], brute_force(points, 5)[1])


def test_places_beyond_the_bound_or_the_table_stay_empty():
    cells, queries = cells_of(np.array([[0.0], [1], [3]])), np.zeros((2, 1))
    squared, places = search(cells, np.ones(1), queries, np.array([-1, 0]), 4, np.array([1.0, 99]))
    assert squared.tolist() == [[0, 1, np.inf, np.inf], [1, 9, np.inf, np.inf]]
    assert places.tolist() == [[0, 1, -1, -1], [1, 2, -1, -1]]


@pytest.mark.parametrize("kind", AWKWARD)
def test_cells_hold_every_row_once_inside_their_boxes(kind):
    points = awkward(kind, 3000)
    cells = cells_of(points)
    assert sorted(cells.rows) == list(range(len(points)))
    np.testing.assert_array_equal(cells.points(np.arange(len(points))), points[cells.rows])
    for node, (start, stop) in enumerate(cells.nodes[:, [START, STOP]]):
        held = points[cells.rows[start:stop]]
        assert (held.min(axis=0) == cells.low[node]).all()
        assert (held.max(axis=0) == cells.high[node]).all()
        assert node not in cells.leaves() or len(held) <= WIDTH or (held == held[0]).all()
