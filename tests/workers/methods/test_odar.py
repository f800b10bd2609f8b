import numpy as np
import pandas as pd
import pytest
from method_driver import brute_force, fitted, published
from sklearn.cluster import KMeans
from sklearn.metrics import balanced_accuracy_score

import outsift
from outsift.workers.methods.odar.clusterers import high_order_density, lowest_cluster, shrink


@pytest.fixture(scope="module")
def heavy_tails():
    return brute_force(np.random.default_rng(0).standard_t(5, (4000, 2)), 10)


@pytest.mark.parametrize("both_sides", [False, True])
def test_high_order_density_is_close_to_the_pairwise_sum(both_sides):
    rho = -np.random.default_rng(0).lognormal(size=800)
    apart = (rho[:, None] - rho) / (10 * np.ptp(rho) / len(rho))
    inside = (apart < 1) & (apart > -1 if both_sides else apart >= 0)
    exact = (np.exp(-(apart**2)) * inside).sum(axis=1)
    assert np.abs(high_order_density(rho, both_sides) / exact - 1).mean() < 0.04


def test_one_far_value_does_not_make_the_density_quadratic():
    rho = np.append(-np.random.default_rng(0).random(500_000), -1e30)
    assert high_order_density(rho, True)[[0, -1]].tolist() == [500_000, 1]


def test_shrink_averages_the_nearest_tenth():
    values = np.random.default_rng(0).lognormal(size=200)
    closest = np.argsort(np.abs(values[:, None] - values), axis=1)[:, :20]
    assert np.allclose(shrink(values), values[closest].mean(axis=1))


def test_kmeans_finds_the_best_split():
    values = np.random.default_rng(0).gamma(2, size=120)

    def error(cut):
        return sum(len(side) * side.var() for side in (values[values <= cut], values[values > cut]))

    best = min(np.sort(values)[:-1], key=error)
    assert np.array_equal(lowest_cluster(values, values > 0, "kmeans"), values <= best)


@pytest.mark.parametrize("clusterer", ["kmeans", "dpc", "delta", KMeans(2, random_state=0)])
def test_clusterers_separate_two_heaps(clusterer):
    random = np.random.default_rng(0)
    values = np.concatenate([random.normal(2, 0.3, 40), random.normal(20, 1, 400)])
    eligible = np.arange(440) % 2 == 0
    assert np.array_equal(lowest_cluster(values, eligible, clusterer), eligible & (values < 10))


def test_paper_scores_are_the_printed_density():
    points = np.random.default_rng(0).normal(size=(300, 3)) * [1, 5, 20]
    distances = brute_force(points, 6).distances
    sums = np.exp((distances - distances.min()) / np.ptp(distances)).sum(axis=1)
    run = published(points, "odar", k=6)
    assert np.allclose(run.score, sums / sums.mean())
    assert np.allclose(run.details["rho"], -sums / sums.mean())


def test_paper_reproduces_table_five(shared):
    errors = []
    for name, printed in pd.read_csv(shared / "odar-table-v.csv", index_col=0).iterrows():
        table = np.load(shared / "odds" / f"{name}.npz")
        flagged = np.asarray(published(table["X"], "odar", k=8).outlier)
        errors.append(abs(balanced_accuracy_score(table["y"], flagged) - printed["k8"]))
    assert np.mean(errors) < 0.025


def test_default_clustering_rejects_the_denser_candidates(heavy_tails):
    method, candidates, level = fitted(heavy_tails, "odar")
    scores, flagged = method.judge(candidates, heavy_tails)
    assert level < scores[~flagged].max() < scores[flagged].min()
    assert np.array_equal(np.argsort(scores), np.argsort(-method.outputs()["rho"]))


def test_any_object_with_fit_predict(heavy_tails):
    run = outsift.detect(heavy_tails.points, method="odar", clusterer=KMeans(2, random_state=0))
    assert run.summary["method"]["clusterer"] == "KMeans"
    assert 0 < np.asarray(run.outlier).sum() < len(run.details["rows"])


@pytest.mark.parametrize("paper", [False, True])
def test_new_rows_meet_the_stored_cut_off_in_any_batch(heavy_tails, paper):
    method = fitted(heavy_tails, "odar", paper=paper)[0]
    new = brute_force(heavy_tails.points, 10, np.geomspace([0.01, 0.01], [1e140, 1e140], 200))
    scores, flagged = method.judge(new, heavy_tails)
    assert not flagged[0] and flagged[10:].all() and np.isfinite(scores).all()
    assert [method.judge(new[[i]], heavy_tails)[0][0] for i in range(200)] == list(scores)
