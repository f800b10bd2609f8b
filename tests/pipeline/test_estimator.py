"""The scikit-learn estimator."""

import gc
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import outsift
from outsift.sklearn import OutsiftDetector
from outsift.workers.options import METHODS

TRAIN = np.random.default_rng(0).normal(size=(1000, 3))
NEW = np.array([[0.1, 0.2, 0], [0, 25, 0], [-0.3, 0, 0.1]])


def test_scikit_learns_own_checks():
    check_estimator(OutsiftDetector(), on_skip=None)


@pytest.mark.parametrize("method", METHODS)
def test_predictions_are_the_pipelines_flags(method):
    detector = OutsiftDetector(method, contamination="auto")
    run, new = outsift.detect(TRAIN, method=method), np.vstack([NEW, 1.5 * TRAIN[:300]])
    np.testing.assert_array_equal(detector.fit_predict(TRAIN) < 0, run.outlier)
    np.testing.assert_array_equal(detector.predict(new) < 0, outsift.score(run, new).outlier)


def test_scores_are_negated_neighbour_distances():
    detector = OutsiftDetector("knn", scale="none", options={"filter": "none"}).fit(TRAIN)
    oracle = NearestNeighbors(n_neighbors=10).fit(TRAIN)
    expected = np.vstack([oracle.kneighbors(NEW)[0], oracle.kneighbors()[0]]).mean(axis=1)
    np.testing.assert_allclose(detector.score_samples(np.vstack([NEW, TRAIN])), -expected, 1e-6)


def test_a_pipeline_can_be_cloned_and_outlives_its_run_as_a_pickle():
    pipeline = clone(make_pipeline(StandardScaler(), OutsiftDetector(contamination=0.02)))
    assert (pipeline.fit_predict(TRAIN) < 0).sum() == 20
    decisions, saved = pipeline.decision_function(NEW), pickle.dumps(pipeline)
    del pipeline
    gc.collect()
    restored = pickle.loads(saved)
    np.testing.assert_array_equal(restored.decision_function(NEW), decisions)
    assert restored.predict(NEW).tolist() == [1, -1, 1]


@pytest.mark.parametrize("changed", ["_scores", "offset_"])
def test_a_pickle_whose_run_comes_out_differently_must_be_fitted_again(changed):
    restored = pickle.loads(pickle.dumps(OutsiftDetector().fit(TRAIN)))
    setattr(restored, changed, getattr(restored, changed) * 1.01)
    with pytest.raises(NotFittedError, match="Fit it again"):
        restored.predict(NEW)
    assert restored.fit(TRAIN).predict(NEW).tolist() == [1, -1, 1]


def test_the_run_explains_by_column_name_and_scores_every_feature():
    frame = pd.DataFrame(np.vstack([TRAIN, NEW]), columns=["id", "outsift_x", "c"])
    detector = OutsiftDetector().fit(frame)
    assert detector.run_.outliers(1)["outsift_reason"][0].startswith("isolated: outsift_x is 25")


def test_a_bad_contamination_is_named():
    with pytest.raises(ValueError, match="contamination"):
        OutsiftDetector(contamination=5).fit(TRAIN)


def test_without_scikit_learn_the_error_says_what_to_install():
    script = "import sys; sys.modules['sklearn'] = None; import outsift.sklearn"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install scikit-learn" in result.stderr
