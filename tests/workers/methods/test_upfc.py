import numpy as np
import pandas as pd
import pytest
from method_driver import brute_force, fitted, published
from scipy.spatial.distance import cdist

import outsift

PUBLISHED_CENTRES = [
    (0.40484, 0.43367, 0.82029),
    (0.56410, 0.05305, 0.72988),
    (0.90617, 0.99680, 0.37469),
    (0.94810, 0.36077, 0.53080),
]


@pytest.fixture(scope="module")
def x3p4c(shared):
    return pd.read_csv(shared / "x3p4c.csv")[["p1", "p2", "p3"]].to_numpy()


def blobs(count, size, columns):
    random = np.random.default_rng(0)
    centres = random.uniform(-30, 30, (count, columns))
    return centres, np.repeat(centres, size, axis=0) + random.normal(size=(count * size, columns))


def test_paper_chooses_c_and_finds_the_published_centres(x3p4c):
    run = published(x3p4c, "upfc")
    centres = np.asarray(run.details["centres"])
    assert np.allclose(centres[centres[:, 0].argsort()], PUBLISHED_CENTRES, atol=1e-5)
    assert run.summary["method"]["beta"] == pytest.approx(0.2109969476)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"approach": 1}, [121, 123, 124, 128, 129]),
        ({"approach": 2}, [121, 122, 123, 124, 126, 128, 129, 130]),
        ({"approach": 1, "alpha": 0.05}, list(range(121, 131))),
    ],
)
def test_paper_flags_the_published_rows(x3p4c, options, rows):
    run = published(x3p4c, "upfc", clusters=4, **options)
    assert (np.flatnonzero(np.asarray(run.outlier)) + 1).tolist() == rows


def test_paper_centres_are_a_fixed_point_of_the_printed_equations():
    points = blobs(3, 50, 2)[1]
    m, eta, a, b = 1.5, 3.0, 2.0, 0.5
    details = published(points, "upfc", clusters=3, m=m, eta=eta, a=a, b=b).details
    squared = cdist(points, details["centres"], "sqeuclidean")
    u = 1 / ((squared[:, :, None] / squared[:, None, :]) ** (1 / (m - 1))).sum(axis=2)
    t = np.exp(-b * eta * 3**0.5 * squared / points.var(axis=0).sum())
    weights = a * u**m + b * t**eta
    assert np.allclose(details["memberships"], u) and np.allclose(details["typicalities"], t)
    assert np.allclose(details["centres"], weights.T @ points / weights.sum(axis=0)[:, None])


def test_paper_flags_a_small_cluster_though_it_is_typical_of_itself():
    found = brute_force(np.vstack([blobs(2, 200, 8)[1], np.full((4, 8), 200)]), 10)
    method = fitted(found, "upfc", paper=True, clusters=3)[0]
    assert method.outputs()["typicalities"][-4:].max(axis=1).min() > 0.99
    scores, flagged = method.judge(found, found)
    assert np.flatnonzero(flagged).tolist() == [400, 401, 402, 403]
    assert scores[-4:].min() > scores[:-4].max()
    assert method.clumped(found)[-4:].all()


@pytest.mark.parametrize("clusters", [None, 25])
def test_default_finds_25_blobs(clusters):
    centres, points = blobs(25, 200, 8)
    run = outsift.detect(points, method="upfc", clusters=clusters)
    assert run.summary["method"]["clusters"] == 25 and not run.summary["method"]["warnings"]
    assert cdist(centres, run.details["centres"]).min(axis=1).max() < 1


def test_coinciding_centres_are_reported():
    found = brute_force(np.random.default_rng(0).normal(size=(500, 30)), 10)
    assert "coincide" in fitted(found, "upfc", clusters=4)[0].facts()["warnings"][0]


def test_a_remote_clump_gets_no_centre_and_is_a_group():
    points = blobs(2, 1500, 3)[1]
    found = brute_force(np.vstack([points, 100 + points[:12] / 100]), 10)
    method = fitted(found, "upfc")[0]
    assert method.facts()["clusters"] == 2
    assert method.judge(found[-12:], found)[1].all()
    assert method.clumped(found[-12:]).all()


@pytest.mark.parametrize("approach", [1, 2])
def test_typicality_decides_among_the_candidates(approach):
    random = np.random.default_rng(0)
    wide, tight = random.normal(size=(1500, 2)) * 3, random.normal(size=(1500, 2)) * 0.05 + 30
    found = brute_force(np.vstack([wide, tight, [[30, 34], [30, -30]]]), 10)
    method, candidates, level = fitted(found, "upfc", approach=approach)
    scores, flagged = method.judge(candidates, found)
    typicalities = method.outputs()["typicalities"]
    tested = typicalities.mean(axis=1) if approach == 1 else typicalities.max(axis=1)
    assert np.array_equal(flagged, tested <= method.facts()["alpha"])
    assert candidates.rows[-2:].tolist() == [3000, 3001] and flagged[-2:].tolist() == [False, True]
    assert scores[flagged].min() > max(scores[~flagged].max(), level)


def test_a_verdict_does_not_depend_on_the_batch():
    found = brute_force(blobs(12, 40, 9)[1], 10)
    method = fitted(found, "upfc", approach=1)[0]
    together = np.column_stack(method.judge(found, found))
    alone = [np.concatenate(method.judge(found[[row]], found)) for row in found.rows]
    assert np.array_equal(alone, together)
