import numpy as np
import pandas as pd
import pytest
from method_driver import brute_force, fitted, published
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from outsift.workers.methods.residual import links


def mutual(neighbours):
    lists = np.zeros((len(neighbours),) * 2, bool)
    np.put_along_axis(lists, neighbours, True, axis=1)
    return lists & lists.T


@pytest.fixture(scope="module")
def heavy_tails():
    return brute_force(np.random.default_rng(0).standard_t(8, (3000, 2)), 10)


@pytest.mark.parametrize("k", [1, 4, 7])
def test_link_ranks_follow_the_definition_through_ties(k):
    found = brute_force(np.random.default_rng(k).integers(0, 8, (90, 2)).astype(float), k)
    lists = found.distances, found.neighbours
    ranks = links.link_ranks(found.rows, *lists, *lists)
    for depth in range(1, k + 1):
        expected = np.take_along_axis(mutual(found.neighbours[:, :depth]), found.neighbours, 1)
        assert np.array_equal(ranks <= depth, expected)


def test_components_follow_links_in_either_direction():
    places = np.array([[1], [2], [0], [4], [3], [4]])
    linked = np.array([[True], [False], [True], [False], [False], [True]])
    assert links.components(places, linked).tolist() == [0, 0, 0, 1, 2, 2]


def test_paper_flags_the_rows_planted_in_aggregation(shared):
    planted = [(2, 16), (20, 16), (27, 15), (26, 29), (39, 15), (1, 1), (26, 1)]
    shapes = pd.read_csv(shared / "aggregation.csv")[["x", "y"]]
    run = published(np.vstack([shapes, planted]), "residual")
    assert np.flatnonzero(np.asarray(run.outlier)).tolist() == list(range(788, 795))
    assert run.summary["method"]["stopping_k"] == len(run.details["curve"]) == 6


def test_paper_ranks_page_blocks(shared):
    table = np.load(shared / "adbench" / "PageBlocks.npz")
    score = np.asarray(published(table["X"], "residual").score)
    assert roc_auc_score(table["y"], score) == pytest.approx(0.691, abs=0.025)


def test_paper_merges_copies():
    spread = np.random.default_rng(0).normal(size=(300, 2))
    table = np.vstack([spread, np.full((5000, 2), 9), [[-30, 0]]])
    flagged = np.asarray(published(table, "residual").outlier)
    assert not flagged[300:-1].any() and flagged[-1]


def test_default_flags_the_small_components_without_an_anchor(heavy_tails):
    method, candidates, reach = fitted(heavy_tails, "residual")
    points, stop = heavy_tails.points, method.facts()["stopping_k"]
    graph = mutual(heavy_tails.neighbours[:, :stop]) & (cdist(points, points) <= reach)
    labels = connected_components(graph)[1]
    anchored = np.isin(labels, labels[heavy_tails.distances.mean(axis=1) <= reach])
    expected = ~anchored & (np.bincount(labels)[labels] <= 10)
    scores, flagged = method.judge(candidates, heavy_tails)
    assert np.array_equal(candidates.rows[flagged], np.flatnonzero(expected))
    assert reach <= scores[~flagged].min() <= scores[~flagged].max() < scores[flagged].min()


def test_a_row_alone_gets_the_same_verdict_from_what_it_follows(heavy_tails):
    method, candidates, _ = fitted(heavy_tails, "residual")
    scores, flagged = method.judge(candidates, heavy_tails)
    for place, row in enumerate(candidates.rows):
        own = candidates[[place]]
        rows = np.union1d([row], own.neighbours[method.expand(own)])
        for _ in range(10):
            found = heavy_tails[rows]
            rows = np.union1d(rows, found.neighbours[method.expand_further(own, found)])
        alone = method.judge(own, heavy_tails[rows])
        assert (alone[0][0], alone[1][0]) == (scores[place], flagged[place])


@pytest.mark.parametrize("paper", [False, True])
def test_new_rows(heavy_tails, paper):
    method = fitted(heavy_tails, "residual", paper=paper)[0]
    new = brute_force(heavy_tails.points, 10, np.array([[0.0, 0.0], [500.0, 500.0]]))
    scores, flagged = method.judge(new, heavy_tails)
    assert flagged.tolist() == [False, True] and scores[0] < scores[1]


def test_a_far_trio_is_a_group():
    trio = [[30, 0], [30.01, 0], [30, 0]]
    points = np.vstack([np.random.default_rng(0).normal(size=(1000, 2)), trio, [[0, -30]]])
    found = brute_force(points, 10)
    method = fitted(found, "residual")[0]
    assert method.judge(found[-4:], found)[1].all()
    assert method.clumped(found[-4:]).tolist() == [True, True, True, False]
