"""outsift as a scikit-learn outlier detector."""

from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from outsift import api
from outsift.run import Run
from outsift.storage.run.store import result_chunks

try:
    from sklearn.base import BaseEstimator, OutlierMixin
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "outsift.sklearn needs scikit-learn 1.6 or newer: pip install scikit-learn"
    ) from error


class OutsiftDetector(OutlierMixin, BaseEstimator):
    """`outsift.detect` in `fit`, and `outsift.score` for the rows that it is asked about.

    A row that equals a training row keeps that row's score, rather than becoming its own nearest
    neighbour. So `fit(X).predict(X)` gives the run's flags.

    Parameters
    ----------
    method : {"multiscale", "knn", "residual", "odar", "upfc"}
    contamination : float or "auto"
        The share of the training rows to flag, or "auto" for the method's own cut-off.
    n_neighbors : int
        Lowered to fit a training set that is smaller.
    scale : {"auto", "robust", "none"}
    options : dict, optional
        Further options of `outsift.detect`, such as `{"clusters": 5}`.

    Attributes
    ----------
    run_ : Run
        The training run, in a temporary folder. After unpickling it is made again on first use,
        which raises `NotFittedError` if the scores or the offset come out differently.
    offset_ : float
        `decision_function` is `score_samples` less this, and is negative for outliers.

    Examples
    --------
    >>> OutsiftDetector(contamination="auto").fit(train).predict(new)
    """

    def __init__(
        self,
        method: str = "multiscale",
        *,
        contamination: float | str = 0.01,
        n_neighbors: int = 10,
        scale: str = "auto",
        options: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.contamination = contamination
        self.n_neighbors = n_neighbors
        self.scale = scale
        self.options = options

    def fit(self, X: Any, y: Any = None) -> "OutsiftDetector":
        share = None if self.contamination == "auto" else self.contamination
        if share is not None and not (isinstance(share, Real) and 0 < float(share) < 1):
            raise ValueError(f'contamination must be "auto" or between 0 and 1, not {share!r}.')
        self._table = validate_data(self, X, dtype=np.float64, copy=True, ensure_min_samples=2)
        self._settings = {
            "method": self.method,
            "share": share,
            "k": min(self.n_neighbors, len(self._table) - 1),
            "scale": self.scale,
            "quiet": True,
            # Asked for by name, even a column called "outsift_score" is scored.
            "columns": getattr(self, "feature_names_in_", None),
            **(self.options or {}),
        }
        self.run_, self._scores, self.offset_ = self._detect()
        self._known, self._first = np.unique(_keys(self._table), return_index=True)
        return self

    @cached_property
    def run_(self) -> Run:
        run, scores, offset = self._detect()
        if not np.allclose(
            np.append(scores, offset), np.append(self._scores, self.offset_), atol=0, equal_nan=True
        ):
            raise NotFittedError(
                "This detector's training rows no longer get the scores that it was pickled with, "
                "as happens with another release of outsift. Fit it again."
            )
        return run

    def _detect(self) -> tuple[Run, np.ndarray, float]:
        """The training run, its scores and the offset."""
        run = api.detect(self._named(self._table), **self._settings)
        scores, outlier = _results(run)
        # Cleared rows' estimates reach up to just below the cut-off. Rows that tie across it
        # are all inliers, since a threshold cannot tell them apart.
        below = np.nextafter(run.summary["cutoff"] or 0, 0)
        return run, scores, -float(scores[~outlier].max(initial=below))

    def score_samples(self, X: Any) -> np.ndarray:
        """outsift's score, negated: as everywhere in scikit-learn, lower is more outlying."""
        check_is_fitted(self, "offset_")
        X = validate_data(self, X, dtype=np.float64, reset=False)
        keys = _keys(X)
        places = np.minimum(np.searchsorted(self._known, keys), len(self._known) - 1)
        scores, new = self._scores[self._first[places]], self._known[places] != keys
        if new.any():
            found, outlier = _results(api.score(self.run_, self._named(X[new]), quiet=True))
            # The training scores only bracket the method's cut-off, so its verdict sets the side.
            limit = -self.offset_
            above = np.maximum(found, np.nextafter(limit, np.inf))
            scores[new] = np.where(outlier, above, np.minimum(found, limit))
        return -scores

    def decision_function(self, X: Any) -> np.ndarray:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for an outlier, 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __getstate__(self) -> dict[str, Any]:
        # The run's folder goes with this process, and the training rows can give the run again.
        return {name: value for name, value in super().__getstate__().items() if name != "run_"}

    def _named(self, X: np.ndarray) -> Any:
        """With the training frame's column names, if any, so that reasons can use them."""
        if not hasattr(self, "feature_names_in_"):
            return X
        import pandas as pd

        return pd.DataFrame(X, columns=self.feature_names_in_)


def _results(run: Run) -> tuple[np.ndarray, np.ndarray]:
    chunks = result_chunks(run.summary)
    score, outlier = ([run.chunk(name, n) for n in chunks] for name in ("score", "outlier"))
    return np.concatenate(score), np.concatenate(outlier)


def _keys(X: np.ndarray) -> np.ndarray:
    """Each row as one sortable value. Adding zero makes -0.0 equal to 0.0."""
    return np.ascontiguousarray(X + 0.0).view(f"V{X[0].nbytes}").ravel()
