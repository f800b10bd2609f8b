import numpy as np
import pytest

from outsift.workers.prepare.sampling import by_value


def test_rows_are_ordered_by_the_sum_of_their_ranks_with_gaps_last():
    numbers = np.array([[5, 1], [1, 0], [np.nan, 3], [2, 2.5], [9, 7], [1, 0]])
    assert numbers[by_value(numbers)][:2].tolist() == [[1, 0], [1, 0]]  # the sums are 0
    assert set(by_value(numbers)[2:4]) == {0, 3} and set(by_value(numbers)[4:]) == {2, 4}


@pytest.mark.parametrize("distinct", [2, 50, 10**6])
def test_the_order_survives_shuffling_and_rescaling(distinct):
    rng = np.random.default_rng(distinct)
    numbers = rng.integers(distinct + np.arange(4), size=(500, 4)).astype(float)
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    shuffled = rng.permutation(numbers)
    order = by_value(np.c_[1000 * shuffled[:, ::-1] + 7, np.ones(500)])
    np.testing.assert_array_equal(shuffled[order], numbers[by_value(numbers)])


def test_float32_rows_are_ranked_as_the_same_values_in_float64():
    rng, most = np.random.default_rng(0), np.finfo(np.float32).max
    odd = [0.0, -0.0, 1e-45, -1e-45, most, -most, np.inf, -np.inf, np.nan]
    values = rng.normal(size=(3000, 3)).round(2).astype(np.float32)
    values[rng.integers(3000, size=400), rng.integers(3, size=400)] = rng.choice(odd, 400)
    np.testing.assert_array_equal(values[by_value(values)], values[by_value(values.astype(float))])
