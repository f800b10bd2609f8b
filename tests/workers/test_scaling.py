import numpy as np
import pytest

from outsift.workers.prepare.scaling import column_unit


def units(sample):
    sample = np.asarray(sample, float).reshape(len(sample), -1)
    with np.errstate(over="raise", invalid="raise"):
        return np.array([column_unit(np.sort(c), c.min(), c.max()) for c in sample.T])


def test_hand_worked_unit():
    # From the median of 3, the other values lie 1, 2, 2 and 97 away; 97 is capped at 2.
    assert units([1, 2, 3, 5, 100]) == pytest.approx([7 / 4])


@pytest.mark.parametrize("rows", [3, 11, 500])
def test_matches_the_definition(rows):
    sample = np.random.default_rng(rows).lognormal(size=(rows, 4)).round(1)
    for column, unit in zip(sample.T, units(sample), strict=True):
        apart = np.abs(column - np.median(column))
        apart = apart[apart > 0]
        cap = np.quantile(apart, 0.9, method="lower")
        assert unit == pytest.approx(np.minimum(apart, cap).mean())


@pytest.mark.parametrize("factor", [1e-200, 1000, -3, 1e200])
def test_follows_the_column_s_unit_and_ignores_its_offset(factor):
    sample = np.random.default_rng(0).normal(size=(200, 3))
    assert units((sample + 50) * factor) / abs(factor) == pytest.approx(units(sample))


@pytest.mark.parametrize("wild", [1e30, 1e300, -1.7e308])
def test_a_wild_value_hardly_counts(wild):
    column = np.random.default_rng(0).normal(size=200)
    assert units([*column, wild]) == pytest.approx(units(column), rel=0.05)
    assert units([0] * 50 + [4, wild]) == [4]


def test_a_sparse_column_is_measured_by_its_other_values():
    assert units([0] * 990 + [7] * 10) == pytest.approx([7])


def test_a_column_that_the_sample_shows_as_constant_takes_its_range():
    low, high = np.array([1, -1.7e308, 1]), np.array([9, 1.7e308, 1])
    narrow, vast, constant = map(column_unit, np.ones((3, 20)), low, high)
    assert (narrow, constant) == (8, 1)
    assert 1e299 < vast < np.inf
