import numpy as np
import pytest

from outsift.engine import shuffle
from outsift.workers.kernels.sort import group
from outsift.workers.thresholds.top_n import TopN


@pytest.mark.parametrize("tasks", [50, 500, 50_000])
def test_every_receiver_is_reached_through_few_slots(tasks):
    route = shuffle.ShufflePlan.between(tasks, tasks, 0)
    assert route.radix <= shuffle.FAN and route.hops <= 3
    for place, receiver in np.random.default_rng(0).integers(tasks, size=(100, 2)):
        for hop in range(route.hops):
            place = route.next_place(hop, place, receiver // route.radix**hop % route.radix)
        assert place == receiver


def test_grouping_is_a_stable_sort():
    rng = np.random.default_rng(0)
    keys = rng.integers(9, size=2000)
    arrays = [rng.random((2000, 3)), rng.random(2000) < 0.5, rng.random((2000, 4, 5), np.float32)]
    starts, grouped = group(keys, 11, arrays)
    np.testing.assert_array_equal(np.diff(starts), np.bincount(keys, minlength=11))
    for array, result in zip(arrays, grouped, strict=True):
        np.testing.assert_array_equal(result, array[np.argsort(keys, kind="stable")])


@pytest.mark.parametrize("seed", range(20))
def test_histograms_find_the_highest_scores(seed):
    rng = np.random.default_rng(seed)
    scores = rng.lognormal(0, 9, 500) if seed % 2 else rng.integers(4, size=500) / 3
    rows, wanted = rng.choice(2**40, 500, replace=False), int(rng.integers(1, 501))
    threshold = TopN(wanted)
    while threshold.wanted:
        halves = (threshold.histogram(scores[s::2], rows[s::2]) for s in range(2))
        threshold = threshold.narrowed(sum(halves))
    expected = np.sort(np.lexsort((rows, -scores))[:wanted])
    np.testing.assert_array_equal(np.flatnonzero(threshold.admits(scores, rows)), expected)
