"""Drives a method through `--paper`, or by itself on neighbours found by brute force."""

import numpy as np
from scipy.spatial.distance import cdist

import outsift
from outsift.workers.methods import create, options_of
from outsift.workers.methods.base import Sample, Searched
from outsift.workers.whole import Whole


def published(table, method, **options):
    return outsift.detect(table, method=method, paper=True, filter="none", **options)


def judge(numbers, options):
    """The stages' result, without a store."""
    return Whole(numbers, options).judge()


def brute_force(points, k, new=None):
    """The table's rows, or `new` ones, with their neighbours."""
    apart = cdist(points if new is None else new, points)
    if new is None:
        np.fill_diagonal(apart, np.inf)
    order = np.argsort(apart, axis=1, kind="stable")[:, :k]
    rows = np.arange(len(points)) if new is None else np.full(len(new), -1)
    return Searched(
        rows, points if new is None else new, np.take_along_axis(apart, order, 1), order
    )


def fitted(found, name, **options):
    """The fitted method, its candidates and its threshold."""
    method = create(options_of(name)(method=name, k=found.distances.shape[1], **options))
    method.learn(Sample(found, 1.0, found.points, len(found.rows), False))
    threshold = method.threshold(None)
    candidates = found[method.weigh(found) > threshold]
    method.fit({**method.describe(candidates, found), "rows": candidates.rows})
    return method, candidates, threshold
