"""Runs stored in each released format still open, whole.

`formats/1.zip` holds a run of `table()` for each method, made with top=5 and chunk_rows=100, less
the stages that only serve to resume; and the scores that each gave to the table and to `NEW`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from oracle import arrays, brute_force

import outsift

NEW = [[0.1, 0.2], [9.0, -9.0]]


def table():
    return np.tan(np.arange(300.0).reshape(150, 2) ** 2)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / "1.zip", folder)
    return folder


@pytest.mark.parametrize("method", ["multiscale", "knn", "residual", "odar", "upfc"])
def test_format_1(stored, method):
    run, expected = outsift.open(stored / method), json.loads((stored / "scores.json").read_text())
    scores, flags, _ = arrays(run)
    np.testing.assert_array_equal(scores, expected[method]["table"])
    top = run.outliers()
    assert sorted(top["outsift_row"]) == np.flatnonzero(flags).tolist() and len(top) == 5
    np.testing.assert_allclose(top[["0", "1"]], table()[top["outsift_row"]])
    run.report(stored / f"{method}.html")
    assert run.export(stored / f"{method}.csv").rows == 5
    new, before = np.asarray(outsift.score(run, NEW).score), expected[method]["new"]
    if method == "multiscale":  # Its model is fitted again, so only the order is kept.
        new, before = np.argsort(new), np.argsort(before)
    np.testing.assert_allclose(new, before)


def test_the_stored_scores_are_distances(stored):
    run = outsift.open(stored / "knn")
    points = table() * (run.result / "encoder").array("weights")
    np.testing.assert_allclose(run.score, brute_force(points, 10)[0].mean(axis=1))
