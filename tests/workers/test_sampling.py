import numpy as np
import pytest

from outsift.workers.prepare.sampling import by_value


@pytest.mark.parametrize("distinct", [1, 3, 50, 10**6])
def test_rows_are_ordered_as_tuples_are_with_gaps_last(distinct):
    rng = np.random.default_rng(distinct)
    numbers = rng.integers(distinct, size=(500, 4)).astype(float)
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    filled, order = np.nan_to_num(numbers, nan=np.inf), by_value(numbers)
    assert sorted(order) == list(range(500))
    assert filled[order].tolist() == sorted(filled.tolist())
