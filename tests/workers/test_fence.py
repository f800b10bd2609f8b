import numpy as np
import pytest
from scipy import stats

from outsift.workers.thresholds.fence import among_copies, fence, scattered

SEEDS, SHARE = range(20), 0.0005


def clean(seed, count=10_000):
    """Like neighbour distances in a Gaussian of two columns: the share above x is 1 / x²."""
    return 1 + np.random.default_rng(seed).pareto(2, count)


@pytest.mark.parametrize("share", [0.0002, 0.0005, 0.005])
def test_leaves_about_the_share_beyond(share):
    beyond = [stats.pareto(2).sf(fence(clean(seed), share)) / share for seed in SEEDS]
    assert 0.6 < np.median(beyond) < 1.5
    assert max(beyond) < 3


@pytest.mark.parametrize("outliers", [5, 30, 100, 500, 1500])
def test_outliers_all_around_do_not_raise_it(outliers):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        values = np.r_[clean(seed), rng.uniform(400, 800, outliers)]
        noise = scattered(values, rng.normal(size=(len(values), 2)), 0.5)
        assert noise[10_000:].all() or outliers < 30
        assert 15 < fence(values[~noise], SHARE) < 100  # sqrt(1 / 0.0005) is 45


def test_one_more_outlier_never_moves_it_far():
    planted = np.random.default_rng(0).uniform(20, 60, 600)
    values = clean(0)
    fences = [fence(np.r_[values, planted[:count]], SHARE) for count in range(600)]
    assert np.abs(np.diff(np.log(fences))).max() < 0.2


def test_many_sparse_rows_to_one_side_are_a_cluster_and_no_noise():
    rng = np.random.default_rng(0)
    values = np.r_[rng.lognormal(0, 0.1, 9700), 10 * rng.lognormal(0, 0.1, 300)]
    points = rng.normal(size=(10_000, 3))
    assert np.array_equal(scattered(values, points, 0.1), values > 5)
    points[-300:, 1] += 20
    assert not scattered(values, points, 0.1).any()


def test_a_sparse_cluster_is_not_cut_off_unless_it_is_plainly_apart():
    rng = np.random.default_rng(0)
    dense, sparse = rng.lognormal(0, 0.1, 9700), rng.lognormal(0, 0.1, 300)
    assert (2 * sparse > fence(np.r_[dense, 2 * sparse], SHARE)).sum() < 10
    assert (10 * sparse > fence(np.r_[dense, 10 * sparse], SHARE)).all()


def test_scales_with_the_values_and_ignores_zeros_and_order():
    values = clean(0)
    assert fence(values * 1e100, SHARE) == pytest.approx(fence(values, SHARE) * 1e100)
    assert fence(np.r_[np.zeros(50_000), values[::-1]], SHARE) == fence(values, SHARE)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 11])
def test_a_handful_of_values_all_lie_within(count):
    values = np.linspace(1, 2, count)
    assert values.max() < fence(values, SHARE) < np.inf


def test_without_a_positive_value_it_is_zero():
    assert fence(np.zeros(10), SHARE) == fence(np.zeros(0), SHARE) == 0


def test_leaves_room_for_the_edge_of_a_lattice():
    assert fence(np.r_[np.full(9998, 3.0), 5.5, 5.5], SHARE) > 5.5


def test_a_repeated_outlier_is_no_lattice():
    assert fence(np.r_[np.linspace(1, 2, 60), [50.0] * 4], SHARE) < 50


def test_among_copies_the_few_other_rows_are_judged_by_the_copies_spread():
    points = np.r_[np.repeat([1.0, 2, 3, 4], 100), 5, 60, 90][:, None]
    assert 1 < among_copies(np.r_[np.zeros(400), 1, 53, 80], points) < 53


def test_beside_a_single_pile_any_other_row_is_beyond():
    points = np.r_[np.zeros(400), 1e-9, 1e30][:, None]
    assert 0 < among_copies(points[:, 0], points) < 1e-9
    assert among_copies(np.zeros(400), points[:400]) > 0
