"""What the filter relies on: exact far distances, a true bound and a safe clearing_radius."""

import numpy as np
import pytest
from method_driver import brute_force, fitted
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from outsift.workers.methods.multiscale import witnesses


def table(columns, rows=1500):
    """Three clusters, a heavy tail and a wild row, in cell order."""
    rng = np.random.default_rng(columns)
    points = rng.normal(0, 5, (3, columns))[rng.integers(3, size=rows)]
    points += rng.standard_t(3, (rows, columns))
    points[0] = 1e140
    return points[cKDTree(points, balanced_tree=True).indices]


@pytest.fixture(scope="module", params=[1, 3, 4, 9, 40])
def learnt(request):
    found = brute_force(table(request.param), 10)
    return fitted(found, "multiscale")[0], found


def test_hand_worked_witness():
    chosen = witnesses.choose(np.array([[0.0], [2.0]]), size=2, count=1)
    assert chosen.tolist() == [[1], [1]]
    assert witnesses.distance(np.array([[4.0]]), chosen) == pytest.approx([((16 + 4) / 2) ** 0.5])


def test_witnesses_come_close_to_a_search_and_never_below():
    points = np.random.default_rng(0).normal(size=(1000, 3))
    searched = np.sqrt(np.sort(cdist(points, points, "sqeuclidean"))[:, :100].mean(axis=1))
    ratio = witnesses.distance(points.T, witnesses.choose(points, 100, 256)) / searched
    assert ratio.min() > 1 - 1e-12
    assert np.median(ratio) < 1.1


def test_skipping_witnesses_changes_no_distance(learnt):
    method, found = learnt
    groups, columns = method.state["groups"], found.points.T
    expected = np.sqrt((cdist(found.points, groups[:-1].T, "sqeuclidean") + groups[-1]).min(axis=1))
    assert witnesses.distance(columns, groups) == pytest.approx(expected, rel=1e-12)
    limit = np.quantile(expected, 0.8)
    beyond = np.maximum(witnesses.distance_beyond(columns, groups, limit), limit)
    assert beyond == pytest.approx(np.maximum(expected, limit), rel=1e-12)


def test_far_is_the_same_in_any_batch(learnt):
    method, found = learnt
    far, order = method.far(found.points), np.random.default_rng(0).permutation(len(found.rows))
    for batch in np.split(order, [1, 2, 9, 300]):
        assert np.array_equal(method.far(found.points[batch]), far[batch])


@pytest.mark.parametrize("level", [0, 0.3, 0.6, 0.99, 1 - 1e-15, 1, 1.5, 1e100])
def test_a_shelter_is_safe(learnt, level):
    method, found = learnt
    shelter = method.shelter(found.points, np.zeros(len(found.rows)), level)
    apart = np.linalg.norm(found.points[:, None] - shelter.anchors, axis=2)
    inside = (apart <= shelter.reach).all(axis=1) & (shelter.radius >= 0)
    raw = method.raw_score(shelter.radius[inside], method.far(found.points[inside]))
    assert (raw <= level).all() and (level < 1 or inside.mean() > 0.9)


def test_a_raw_score_is_finite_and_never_falls(learnt):
    near = np.r_[0, np.geomspace(1e-20, 1e141, 20_000)]
    raw = learnt[0].raw_score(near, np.zeros_like(near))
    assert raw[0] == 0 and np.isfinite(raw).all() and (np.diff(raw) >= 0).all()
