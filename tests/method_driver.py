"""Drives a method through `--paper`, or by itself on neighbours found by brute force."""

import numpy as np
from scipy.spatial.distance import cdist

import outsift
from outsift.workers.methods import create
from outsift.workers.methods.base import Searched
from outsift.workers.options import MethodOptions


def published(table, method, **options):
    return outsift.detect(table, method=method, paper=True, filter="none", **options)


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
    """The fitted method, its candidates and its level."""
    method = create(MethodOptions(method=name, k=found.distances.shape[1], **options))
    method.learn(found, len(found.rows))
    level = method.level(found, None)
    candidates = found[method.weigh(found) > level]
    described = method.describe(candidates, found, level)
    method.fit({**described, "rows": candidates.rows}, len(candidates.rows), level)
    return method, candidates, level
