"""Brute-force answers, awkward tables, and short ways to run outsift."""

import subprocess
import sys

import numpy as np
from scipy.spatial.distance import cdist

import outsift

COMMAND = [sys.executable, "-m", "outsift"]


def brute_force(points, k, queries=None):
    """Distances and rows of the k nearest, by (distance, row)."""
    distances = cdist(points if queries is None else queries, points)
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def highest(scores, count):
    """The rows with the highest scores, ties to the earlier row, in row order."""
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def awkward(kind, rows=1200, seed=0):
    rng = np.random.default_rng(seed)
    plain = rng.normal(size=(rows, 3))
    if kind == "duplicates":
        return np.where(rng.random((rows, 1)) < 0.7, plain[rng.integers(3, size=rows)], plain)
    return {
        "gaussian": plain.astype(np.float32),
        "ties": rng.integers(0, 14, (rows, 3)).astype(float),
        "sorted": plain[np.argsort(plain[:, 0])],
        "heavy tails": rng.standard_cauchy((rows, 2)).astype(np.float32),
        "large offset": plain * 1e-3 + 5e6,
        "one column": rng.lognormal(size=(rows, 1)),
        "many columns": rng.normal(size=(rows, 140)).astype(np.float32),
        "sparse": (rng.random((rows, 40)) < 0.04).astype(float),
        "tiny": (plain * 1e-25).astype(np.float32),
    }[kind]


AWKWARD = [
    "gaussian",
    "duplicates",
    "ties",
    "sorted",
    "heavy tails",
    "large offset",
    "one column",
    "many columns",
    "sparse",
    "tiny",
]


def arrays(run):
    """A run's score, outlier and status."""
    return tuple(np.asarray(array) for array in (run.score, run.outlier, run.status))


def detect(data, **options):
    return arrays(outsift.detect(data, quiet=True, **options))


def command(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, **options)
