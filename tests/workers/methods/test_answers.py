"""What the default finds and leaves alone, on tables with known faults."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from method_driver import judge
from sklearn.metrics import average_precision_score

from outsift import demo
from outsift.workers.methods import options_of

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
ROWS = 4000


def judged(table, method="multiscale", **options):
    return judge(
        np.array(table, float), options_of(method)(method=method, **options).for_input(False)
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sales(rng, rows=ROWS):
    price, quantity = rng.lognormal(3, 1, rows), rng.lognormal(1, 0.7, rows)
    return np.c_[price, quantity, price * quantity, quantity * rng.lognormal(0, 0.1, rows)]


@pytest.mark.parametrize("method", ["multiscale", "knn", "residual", "odar"])
def test_planted_errors_rank_first(rng, method):
    table, kinds, _ = runpy.run_path(BENCHMARKS / "planted.py")["plant"](sales(rng), 0)
    found = judged(table, method)
    assert average_precision_score(kinds >= 0, found.score) > 0.9
    assert found.outlier[kinds >= 0].mean() > 0.8 and found.outlier[kinds < 0].mean() < 0.01


def test_planted_errors_in_real_tables(shared):
    planted, results = runpy.run_path(BENCHMARKS / "planted.py"), []
    for path in sorted((shared / "macrodata").glob("*.npz"))[::12]:
        if (rows := planted["ordinary_rows"](*(np.load(path)[name] for name in "Xy"))) is not None:
            table, kinds, _ = planted["plant"](rows, 0)
            results.append(average_precision_score(kinds >= 0, judged(table).score))
    assert np.mean(results) > 0.56


def test_a_placeholder_hides_no_gross_error(rng):
    table = rng.normal([15, 60, 1013], [5, 10, 8], (1000, 3))
    table[:5, 0], table[5:155, 0] = [85, 90, 120, -70, 150], -999
    found = judged(table)
    assert found.outlier[:155].all() and found.outlier[155:].sum() <= 3
    assert set(np.argsort(-found.score)[:5]) == set(range(5))


def test_common_shapes_of_column_stay_quiet(rng):
    fare, plain = rng.lognormal(2.3, 0.6, ROWS).round(1), rng.normal(size=(ROWS, 2))
    tables = {
        "rain": np.c_[plain, (rng.random(ROWS) < 0.2) * rng.gamma(0.7, 6, ROWS).round(1)],
        "tips": np.c_[fare, (rng.random(ROWS) < 0.67) * fare * rng.uniform(0.1, 0.3, ROWS)],
        "yes or no": np.c_[plain, rng.random(ROWS) < 0.03],
        "rating": np.c_[plain, rng.choice(5, ROWS, p=[0.03, 0.05, 0.12, 0.3, 0.5])],
        "counts": rng.poisson([0.5, 3, 20], (ROWS, 3)),
        "heavy tails": rng.standard_t(2, (ROWS, 3)),
    }
    assert [name for name, table in tables.items() if judged(table).outlier.mean() > 0.003] == []


def test_a_price_in_thousands_is_flagged(rng):
    area = rng.lognormal(4.4, 0.5, ROWS)
    table = np.c_[area * rng.lognormal(8, 0.25, ROWS), area]
    table[:10, 0] /= 1000
    assert judged(table).outlier[:10].all()


def test_one_wild_cell_among_200_columns_is_flagged(rng):
    table = rng.normal(size=(1500, 200))
    table[7, 3] = 10
    found = judged(table)
    assert found.score.argmax() == 7 and found.outlier[7] and found.outlier.mean() <= 0.003


def test_rows_just_outside_a_tight_cluster_are_flagged(rng):
    turns = np.linspace(0, 6, 10)
    ring = 0.6 * np.c_[np.cos(turns), np.sin(turns)]
    flags = judged(
        np.r_[ring, rng.normal(0, 0.05, (2000, 2)), rng.normal(20, 3, (2000, 2))]
    ).outlier
    assert flags[:10].all() and flags[10:].mean() < 0.003


@pytest.mark.parametrize("share", [0.02, 0.08, 0.15])
def test_many_scattered_rows_are_flagged(rng, share):
    noise = rng.uniform(-100, 100, (round(share * ROWS), 3))
    clusters = rng.normal(size=(ROWS, 3)) + rng.uniform(-15, 15, (3, 3))[rng.integers(3, size=ROWS)]
    flags = judged(np.r_[noise, clusters]).outlier
    assert flags[: len(noise)].mean() > 0.95 and flags[len(noise) :].mean() < 0.003


@pytest.mark.parametrize("wider", [10, 100])
def test_a_wide_cluster_that_lies_apart_stays_quiet(rng, wider):
    table = np.r_[rng.normal(size=(3800, 3)), rng.normal(8 * wider, wider, (200, 3))]
    assert judged(table).outlier.mean() <= 0.003


def test_a_warm_day_in_winter_ranks_first(rng):
    days = np.arange(2920)
    temperature = 10 - 14 * np.cos(days / 365 * 2 * np.pi) + rng.normal(size=2920)
    temperature[[15, 745, 1475]] = 24
    assert set(np.argsort(-judged(np.c_[days, temperature]).score)[:3]) == {15, 745, 1475}


@pytest.mark.parametrize("missing", [0.05, 0.3])
def test_rows_with_gaps_are_judged_on_what_they_have(rng, missing):
    table = rng.normal(size=(ROWS, 3)) @ rng.normal(size=(3, 8)) + rng.normal(0, 0.1, (ROWS, 8))
    gaps = rng.random(table.shape) < missing
    table[:20, 0] += 5 * table[:, 0].std()
    gaps[:20, 0] = False
    flags = judged(np.where(gaps, np.nan, table)).outlier
    assert flags[:20].mean() >= 0.9 and flags[20:][gaps[20:].any(axis=1)].mean() < 0.002


@pytest.mark.parametrize("present", [0, 1, 40])
def test_a_nearly_empty_column_does_no_harm(rng, present):
    table = np.c_[sales(rng), np.full(ROWS, np.nan)]
    table[:10, 2] *= 10
    table[ROWS - present :, 4] = rng.normal(size=present)
    flags = judged(table).outlier
    assert flags[:10].all() and flags[10:].mean() < 0.003


def test_the_noise_of_a_survey_is_found_in_any_order_and_with_any_k(shared):
    cloud = pytest.importorskip("laspy").read(shared / "lidar" / "append-bug.laz")
    points, noise, counts = np.array(cloud.xyz), np.array(cloud.classification) == 65, []
    for k in (6, 9, 12):
        order = np.random.default_rng(k).permutation(len(points))
        flags = judged(points[order], scale="none", k=k).outlier
        assert flags[noise[order]].mean() >= 0.9
        counts.append(flags.sum())
    assert max(counts) < 1.25 * min(counts)


@pytest.mark.parametrize("rows", [2000, 12_000])
@pytest.mark.parametrize("share", [0.005, 0.01, 0.05])
def test_a_rare_yes_beside_one_measure_is_no_outlier(rng, rows, share):
    yes = rng.random(rows) < share
    found = judged(np.c_[yes, rng.normal(size=rows)])
    assert found.outlier.mean() <= 0.003 and found.outlier[yes].mean() < 0.1


@pytest.mark.parametrize("method", ["multiscale", "knn"])
@pytest.mark.parametrize("rows", [5, 8, 12, 30])
def test_tiny_tables_are_quiet_unless_a_value_is_far_out(rng, method, rows):
    tables = rng.normal(size=(40, rows, 3))
    assert np.mean([judged(table, method).outlier for table in tables]) <= 0.015
    tables[:, 0, 0] = 1000
    assert all(judged(table, method).outlier[0] for table in tables[:10])


@pytest.mark.parametrize(("below", "above"), [(30, 70), (50, 50), (70, 30)])
def test_scattered_values_do_not_pass_for_a_skewed_column(rng, below, above):
    values, count = rng.normal(size=(2000, 1)), below + above
    values[:count, 0] = rng.uniform(10, 20, count) * np.repeat([-1, 1], [below, above])
    found = judged(values)
    assert found.outlier[:count].all() and found.outlier[count:].sum() <= 6


@pytest.mark.parametrize("apart", [15, 30, 100])
def test_a_broken_relation_is_flagged_beside_a_parallel_cluster(rng, apart):
    size, shop = rng.normal(50, 5, ROWS), np.arange(ROWS) % 3
    table = np.c_[size + apart * (shop == 0), rng.normal(2 * size), rng.lognormal(0, 1, ROWS)]
    table[1:45:3, 1] += 25
    assert judged(table).outlier[1:45:3].all()


@pytest.mark.parametrize("share", [0.01, 0.02, 0.03])
def test_many_rows_in_another_unit_do_not_vouch_for_each_other(rng, share):
    height, wrong = rng.normal(170, 9, ROWS), int(share * ROWS)
    table = np.c_[height, rng.lognormal(3.2, 0.15, ROWS) * height**2, rng.normal(36.8, 0.4, ROWS)]
    table[:wrong, 2] = 1.8 * table[:wrong, 2] + 32
    found = judged(table).outlier
    assert found[:wrong].all() and found[wrong:].mean() < 0.005


def test_doubled_totals_are_flagged_wherever_the_witnesses_fall():
    for rng in map(np.random.default_rng, range(8)):
        count, price = 1.0 + rng.poisson(3, 20_000), rng.lognormal(3, 0.7, 20_000).round(2)
        table = np.c_[count, price, count * price, rng.integers(8, 21, 20_000)]
        table[:40, 2] *= 2
        assert judged(table).outlier[:40].sum() > 25


@pytest.mark.parametrize("share", [0.08, 0.12])
def test_noise_around_three_clusters_in_a_plane_is_flagged(share):
    for rng in map(np.random.default_rng, range(1, 9)):
        centres, count = rng.uniform(-10, 10, (3, 2)), int(share * 5000)
        table = rng.normal(centres[rng.integers(3, size=5000)])
        table[:count] = rng.uniform(-20, 20, (count, 2))
        far = np.linalg.norm(table[:count, None] - centres, axis=2).min(axis=1) > 7
        assert judged(table).outlier[:count][far].mean() > 0.9


def test_a_few_like_errors_rank_above_the_end_of_a_tail():
    table, planted = demo.pump_readings()
    score = judged(table.select(demo.COLUMNS).to_pandas()).score
    _, unplugged, gapped, hot = planted.values()
    score[np.r_[unplugged, hot]] = 0
    assert set(np.argsort(-score)[:6]) <= set(gapped)
