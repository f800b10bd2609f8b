"""`explain`: the columns that it blames, and the values that it expects."""

import numpy as np
import pytest

from outsift.workers.explain import explain
from outsift.workers.prepare.encoder import Columns, Encoder
from outsift.workers.prepare.kinds import Kind

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def explained(ordinary, rows, scale="auto", kind=Kind.ISOLATED, **options):
    columns = Columns(np.nanmin(ordinary, axis=0), np.nanmax(ordinary, axis=0), False)
    encoder, rows = Encoder.fit(ordinary, columns, scale), np.array(rows, float)
    return explain(encoder, ordinary, rows, np.full(len(rows), kind, np.uint8), **options)


def boxes(rows=5000):
    """Three related sizes, a weight that follows from them, and an unrelated column."""
    random = np.random.default_rng(0)
    sizes = random.lognormal(2, 0.4, (rows, 1)) * random.normal([1, 2, 3], 0.02, (rows, 3))
    return np.column_stack([sizes, sizes.prod(axis=1), random.normal(size=rows)])


@pytest.mark.parametrize("column", range(4))
@pytest.mark.parametrize("gap", [False, True])
def test_a_usual_value_in_the_wrong_row_is_named_and_the_true_one_expected(column, gap):
    table = boxes()
    rows = table[np.argsort(table[:, 0])[1000:1050]]
    true, rows[:, column] = rows[:, column].copy(), np.quantile(table[:, column], 0.9)
    rows[:, (column + 1) % 4] *= np.nan if gap else 1
    found = explained(table, rows)
    assert found["columns"].tolist() == [[column, -1, -1]] * 50
    np.testing.assert_allclose(found["usual"][:, 0], true, rtol=0.15)


def test_impossible_values_are_named_though_one_other_column_could_mend_the_row():
    found = explained(boxes(), [[0, 0, 0, 3000, 0.5]])
    assert sorted(found["columns"][0]) == [0, 1, 2]
    np.testing.assert_allclose(found["usual"][0] / (found["columns"][0] + 1), 7.94, rtol=0.1)


def test_no_expected_value_rests_on_an_impossible_one():
    random = np.random.default_rng(1)
    delay = random.exponential(15, 5000) - 10
    table = np.column_stack([delay, delay + random.normal(0, 5, 5000), random.normal(size=5000)])
    found = explained(table.round(), [[1300, 1270, 0]])
    assert sorted(found["columns"][0, :2]) == [0, 1]
    assert (np.abs(found["usual"][0, :2]) < 30).all() and not (found["usual"][0, :2] % 1).any()


def test_with_nothing_else_to_go_by_the_median_is_expected():
    table = np.random.default_rng(2).normal(100, 10, (5000, 2))
    found = explained(table, [[500, np.nan], [np.nan, -3]])
    assert found["columns"].tolist() == [[0, -1, -1], [1, -1, -1]]
    np.testing.assert_allclose(found["usual"][:, 0], 100, atol=1.5)


@pytest.mark.parametrize("scale", ["auto", "robust", "none"])
def test_a_row_gets_the_same_answer_in_any_batch(scale):
    table, random = boxes(), np.random.default_rng(3)
    rows = table[:200] * random.choice([1, 1, 1, 1.5, 1e30, -1, np.nan], (200, 5))
    rows[:, 4] = 0
    whole = explained(table, rows, scale)
    assert np.isfinite(np.take_along_axis(rows, whole["columns"], 1)).all()
    for some in (slice(7, 8), slice(None, None, -3)):
        for name, part in explained(table, rows[some], scale).items():
            np.testing.assert_array_equal(part, whole[name][some])


@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_few_ordinary_rows_are_enough(count):
    found = explained(boxes(count)[:, :1], [[1e4]])
    assert found["columns"].tolist() == [[0, -1, -1]] and found["usual"][0, 0] < 100


def test_the_faulty_cells_are_named():
    found = explained(boxes(), [[1, np.inf, np.nan, -np.inf, 1e9]], kind=Kind.INVALID)
    assert found["columns"].tolist() == [[1, 3, -1]]


def test_in_a_point_cloud_the_height_is_held_against_the_ground_around():
    ground = np.random.default_rng(4).uniform(0, 500, (10_000, 3))
    ground[:, 2] = 0.2 * ground[:, 0]
    found = explained(ground, [[100, 250, 60], [400, 250, 80]], "none", point_cloud=True)
    assert found["columns"][:, 0].tolist() == [2, -1]
    assert found["usual"][0, 0] == pytest.approx(20, abs=1)


def test_of_many_impossible_values_the_farthest_are_named_with_their_medians():
    ordinary = np.random.default_rng(0).normal(size=(2000, 30))
    row = np.r_[np.full(20, 8.0), 30, 50, 40, np.zeros(7)]
    causes = explained(ordinary, [row])
    assert causes["columns"].tolist() == [[21, 22, 20]] and np.abs(causes["usual"]).max() < 0.2


def test_a_row_just_past_the_end_of_a_relation_is_held_against_that_end():
    random = np.random.default_rng(0)
    table = random.uniform(0, 100, (5000, 1)) + random.normal(0, [0.5, 0.5, 3, 3], (5000, 4))
    found = explained(table, [[105, 105, 104, 104]])
    assert (found["usual"][found["columns"] >= 0] > 90).all()
