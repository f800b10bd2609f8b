"""What the default method and knn flag, and how they rank."""

import numpy as np
import pytest
from method_driver import brute_force, fitted
from sklearn.metrics import average_precision_score, roc_auc_score

import outsift

both = pytest.mark.parametrize("method", ["multiscale", "knn"])


def flags(table, **options):
    return np.asarray(outsift.detect(table, **options).outlier)


def scores(table, **options):
    return np.asarray(outsift.detect(table, **options).score)


def clusters(rows, columns, rng):
    """Twelve, of unequal size, spread and shape, with their centres and spreads."""
    centres = rng.uniform(-50, 50, (12, columns))
    spreads = rng.uniform(0.3, 2, (12, 1)) * rng.uniform(0.5, 1.5, (12, columns))
    which = rng.choice(12, rows, p=np.arange(2, 14) / 90)
    return centres[which] + rng.normal(size=(rows, columns)) * spreads[which], centres, spreads


def with_noise(rows, columns, count):
    """The first `count` rows lie beyond 7 sd of every cluster."""
    rng = np.random.default_rng(columns)
    table, centres, spreads = clusters(rows, columns, rng)
    noise = rng.uniform(-60, 60, (20 * count, columns))
    clear = np.linalg.norm((noise[:, None] - centres) / spreads, axis=2).min(axis=1) > 7
    table[:count] = noise[clear][:count]
    return table


@both
@pytest.mark.parametrize("columns", [2, 10])
def test_clean_tables_are_left_alone(method, columns):
    rng, shape = np.random.default_rng(1), (12_000, columns)
    for table in rng.normal(size=shape), rng.uniform(size=shape), clusters(*shape, rng)[0]:
        assert flags(table, method=method).mean() <= 0.002


@both
@pytest.mark.parametrize("columns", [2, 3, 8])
def test_noise_among_clusters_is_flagged_and_ranks_first(method, columns):
    run = outsift.detect(with_noise(30_000, columns, 90), method=method)
    flagged = np.asarray(run.outlier)
    assert flagged[:90].mean() >= 0.9
    assert flagged[:90].sum() >= 0.7 * flagged.sum()
    assert average_precision_score(np.arange(30_000) < 90, np.asarray(run.score)) >= 0.95


@pytest.mark.parametrize("spread", [0, 0.05])
def test_a_remote_clump_is_flagged_by_multiscale_alone(spread):
    table = with_noise(30_000, 3, 1)
    table[:90] = table[0] + np.random.default_rng(0).normal(0, spread, (90, 3))
    assert flags(table)[:90].all()
    assert not flags(table, method="knn")[:90].any()


def test_a_clump_is_called_a_group_and_a_lone_row_is_not():
    table = np.random.default_rng(0).normal(size=(2000, 3))
    table[:20] = 10 + table[:20] / 20
    table[20:23] = -12 * np.eye(3)
    method, candidates, _ = fitted(brute_force(table, 10), "multiscale")
    assert candidates.rows[:23].tolist() == list(range(23))
    assert method.clumped(candidates)[:23].tolist() == [True] * 20 + [False] * 3


@pytest.mark.parametrize("columns", [1, 2, 6])
@pytest.mark.parametrize(("rows", "count"), [(50, 1), (100, 5), (500, 5), (2000, 100)])
def test_small_tables_give_up_their_far_rows(rows, count, columns):
    rng, false_alarms = np.random.default_rng(rows + columns), []
    for table in rng.normal(size=(4, rows, columns)):
        lengths = np.linalg.norm(table[:count], axis=1, keepdims=True)
        table[:count] *= rng.uniform(10, 20, (count, 1)) / lengths
        flagged = flags(table)
        assert flagged[:count].all()
        false_alarms.append(flagged[count:].sum())
    assert np.mean(false_alarms) <= 2


@both
def test_skewed_columns_are_not_flagged_wholesale(method):
    table = np.random.default_rng(0).lognormal(0, 1.5, (20_000, 4))
    assert flags(table, method=method).mean() < 0.005


@both
@pytest.mark.parametrize("shape", [(100,), (30_000,), (7, 7), (200, 3), (30, 30, 30)])
def test_a_lattice_has_no_outliers(method, shape):
    assert not flags(np.indices(shape).reshape(len(shape), -1).T / 10, method=method).any()


@both
def test_rounded_values_and_copies(method):
    rng = np.random.default_rng(0)
    assert not flags(np.ones((100, 10)), method=method).any()
    assert flags(rng.normal(size=(30_000, 1)).round(2), method=method).mean() < 0.002
    ratings = rng.integers(1, 6, (1000, 2)).astype(float)
    ratings[:3, 0] = 50, 100, -40
    assert np.flatnonzero(flags(ratings, method=method)).tolist() == [0, 1, 2]


@both
def test_copies_give_nobody_an_enormous_score(method):
    table = np.r_[5, 20, -30, 60, 100, [0.1] * 10, np.linspace(0.1, 0.2, 30)][:, None]
    score = scores(table, method=method, k=5)
    assert score[5:].max() < 1 < score[:5].min()


@both
def test_wild_rows_keep_their_order_and_hide_nothing(method):
    table = np.random.default_rng(0).normal(size=(500, 3))
    table[:4] = np.array([[1e300], [-1e30], [1e12], [-9]])
    run = outsift.detect(table, method=method)
    assert np.asarray(run.outlier)[:4].all()
    assert np.argsort(-np.asarray(run.score))[:4].tolist() == [0, 1, 2, 3]


def test_scores_do_not_depend_on_how_many_rows_are_asked_for():
    table = with_noise(3000, 3, 10)
    assert np.array_equal(scores(table, top=300), scores(table))


@pytest.mark.slow
def test_ranks_adbench_better_than_an_isolation_forest(shared):
    """The forest has 0.806 and 0.446."""
    results = []
    for path in sorted((shared / "adbench").glob("*.npz")):
        table, labels = (np.load(path)[name] for name in "Xy")
        score = scores(table)
        results.append((roc_auc_score(labels, score), average_precision_score(labels, score)))
    auc, precision = np.mean(results, axis=0)
    assert auc >= 0.806 + 0.02
    assert precision > 0.446
    if auc < 0.806 + 0.04:
        pytest.xfail(f"A ROC-AUC of {auc:.3f} is short of the aim, 0.846")


def test_copies_do_not_hide_a_far_value_in_a_rounded_column():
    values = np.random.default_rng(0).normal(size=(4000, 1)).round(1)
    values[0] = 7
    flagged = flags(values)
    assert flagged[0] and flagged.sum() <= 8


def test_a_small_cluster_of_a_wide_table_is_no_clump():
    table = np.random.default_rng(0).normal(size=(20_000, 100)).astype(np.float32)
    table[:400] += 3
    assert np.asarray(outsift.detect(table).outlier).mean() < 0.001
