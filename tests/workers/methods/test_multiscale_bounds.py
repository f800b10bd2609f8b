"""What the filter relies on: exact measures of a position, and shelters that are sound."""

import numpy as np
import pytest
from method_driver import brute_force, fitted
from scipy.spatial.distance import cdist

from outsift.workers.methods.multiscale.witnesses import summarise

LEVELS = [0, 0.2, 0.4, 0.6, 0.99, 1 - 1e-15, 1, 1.5, 1e100]


def table(columns, rows=1200):
    """Three clusters of unequal spread, a heavy tail and a wild row."""
    rng = np.random.default_rng(columns)
    which = rng.integers(3, size=rows)
    points = rng.standard_t(4, (rows, columns)) * np.array([[0.1], [1], [3]])[which]
    points += rng.normal(0, 20, (3, columns))[which]
    points[0] = 1e140
    return points


@pytest.fixture(scope="module", params=[1, 3, 4, 9, 40])
def learnt(request):
    found = brute_force(table(request.param), 10)
    return fitted(found, "multiscale")[0], found


def test_a_witness_describes_the_majority_of_its_rows():
    points = np.array([0.0, 1, 2, 3, 1000])[:, None]
    centres, radii, spacings = summarise(points, np.array([1.0, 1, 1, 1, 997]), size=5)
    assert (centres == 2).all() and (radii == 1).all() and (spacings == 1).all()


def test_measures_match_their_definitions(learnt):
    witnesses, points = learnt[0]._witnesses, learnt[1].points[1:]
    apart = cdist(points, witnesses.centres)
    lent, remoteness = witnesses.measure(points)
    fading = np.minimum(witnesses.holds / np.maximum(apart, 1e-300), 1) ** 4
    assert lent == pytest.approx((witnesses.spacings * fading).max(axis=1), rel=1e-12)
    assert remoteness == pytest.approx((apart / witnesses.reaches).min(axis=1) ** 2, rel=1e-12)


def test_a_score_is_the_same_in_any_batch(learnt):
    method, found = learnt
    scores = method.judge(found, found)[0]
    order = np.random.default_rng(0).permutation(len(found.rows))
    for batch in np.split(order, [1, 2, 9, 300]):
        assert np.array_equal(method.judge(found[batch], found)[0], scores[batch])


@pytest.mark.parametrize("level", LEVELS)
def test_no_position_in_a_shelter_scores_above_its_level(learnt, level):
    method, found = learnt
    rng, centres = np.random.default_rng(0), found.points[1:200]
    shelter = method.shelter(centres, found.distances[1:200, -1] * rng.uniform(0, 5, 199), level)
    tried = [centres + rng.normal(size=centres.shape) * size for size in (0, 0.1, 1, 10)]
    # A ball's surface is where a bound is most likely to fail.
    for anchors, reach in zip(shelter.anchors.swapaxes(0, 1), shelter.reach.T, strict=True):
        outward = centres - anchors + rng.normal(0, 1e-3, centres.shape)
        length = np.clip(reach, 0, 1e9) * (1 - 1e-12) / np.linalg.norm(outward, axis=1)
        tried.append(anchors + outward * length[:, None])
    for points in tried:
        apart = np.linalg.norm(points[:, None] - shelter.anchors, axis=2)
        inside = (apart <= shelter.reach).all(axis=1) & (shelter.radius >= 0)
        assert (method.raw_score(shelter.radius[inside], method.far(points[inside])) <= level).all()


def test_a_shelter_just_below_the_cut_off_holds_nearly_all_rows(learnt):
    method, found = learnt
    shelter = method.shelter(found.points, found.distances[:, -1], 0.95)
    apart = np.linalg.norm(found.points[:, None] - shelter.anchors, axis=2)
    inside = (apart <= shelter.reach).all(axis=1)
    assert (inside & (method.near(found.distances) <= shelter.radius)).mean() > 0.9


def test_a_raw_score_is_finite_and_never_falls(learnt):
    method, found = learnt
    near = np.r_[0, np.geomspace(1e-20, 1e141, 2000)]
    for point in found.points[:3]:
        raw = method.raw_score(near, method.far(np.tile(point, (len(near), 1))))
        assert np.isfinite(raw).all() and (np.diff(raw) >= 0).all()
