"""What residual, odar and upfc must each get right with their own cut-offs."""

import numpy as np
import pytest

import outsift

pytestmark = pytest.mark.parametrize("method", ["residual", "odar", "upfc"])


def results(table, method, **options):
    run = outsift.detect(table, method=method, **options)
    scores = np.asarray(run.score)
    assert np.isfinite(scores).all() and (scores >= 0).all()
    return scores, np.asarray(run.outlier)


def clusters_and_noise(columns):
    """Twelve unequal clusters, and 0.3% as many rows beyond 7 sd of each."""
    random = np.random.default_rng(columns)
    noise, parts = random.uniform(-60, 60, (1000, columns)), []
    for size in random.multinomial(10_000, random.dirichlet(np.full(12, 2))):
        centre = random.uniform(-50, 50, columns)
        spread = random.uniform(0.3, 1, columns) * random.uniform(0.5, 3)
        parts.append(random.normal(centre, spread, (size, columns)))
        noise = noise[np.linalg.norm((noise - centre) / spread, axis=1) > 7]
    return np.vstack(parts), noise[:30]


@pytest.mark.parametrize("columns", [2, 10])
def test_noise_is_found_and_clean_rows_are_left(method, columns):
    clean, noise = clusters_and_noise(columns)
    assert results(clean, method)[1].mean() <= 0.01
    scores, flagged = results(np.vstack([clean, noise]), method)
    assert flagged[-30:].mean() >= 0.8 and flagged[-30:].sum() >= 0.3 * flagged.sum()
    assert scores[flagged].min() >= scores[~flagged].max()


@pytest.mark.parametrize(
    "table",
    [np.ones((100, 10)), np.c_[1:101, 1:101], np.indices((60, 60)).reshape(2, -1).T],
    ids=["ones", "line", "lattice"],
)
def test_regular_tables_have_no_outliers(method, table):
    assert not results(table, method)[1].any()


def test_far_values_beside_copies(method):
    values = np.concatenate([np.full(10, 0.1), np.linspace(0.1, 0.2, 30), [5, 9, 14, 20, 30]])
    scores, flagged = results(values[:, None], method, k=5)
    assert scores[-5:].min() > scores[:-5].max() and flagged[-5:].all()


def test_a_wild_row_hides_no_other(method):
    table = np.random.default_rng(0).normal(size=(2000, 3))
    table[:4] = [[1e30, 0, 0], [0, 40, 0], [0, 0, -20], [-10, 0, 0]]
    scores, flagged = results(table, method)
    assert np.argsort(-scores)[:4].tolist() == [0, 1, 2, 3] and flagged[:4].all()


@pytest.mark.parametrize("paper", [False, True])
def test_top_among_copies(method, paper):
    table = np.repeat([[1.0], [-1.0]], [37, 13], axis=0)
    assert results(table, method, top=10, paper=paper, filter="none")[1].sum() == 10
