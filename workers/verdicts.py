"""The one place where a row gets its score."""

from typing import NamedTuple

import numpy as np

from outsift.workers.explain import explain
from outsift.workers.kernels.sort import taken
from outsift.workers.methods.base import Arrays, Method, Searched
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.kinds import Kind
from outsift.workers.prepare.sampling import thinned

MOST_FITTED = 200_000  # candidates
# A placeholder is a fault, but a known one, and must not push single errors down the list.
# The other faults are certain, and rank above all but the wildest values.
_PLACEHOLDER_SCORE, _CERTAIN_SCORE = 1 + 1e-6, 1e6


class Verdicts(NamedTuple):
    rows: np.ndarray  # (n,) int64
    score: np.ndarray  # (n,) float64
    candidate: np.ndarray  # (n,) bool: whether `--top` may flag it
    flagged: np.ndarray  # (n,) bool: by the method's own cut-off
    kind: np.ndarray  # (n,) uint8, of `Kind`
    neighbours: np.ndarray  # (n, k) int64 row numbers; -1 where there are none

    def take(self, which: np.ndarray) -> "Verdicts":
        return Verdicts(*taken(self, which))


def joined(tables: list[Verdicts]) -> Verdicts:
    return Verdicts(*map(np.concatenate, zip(*tables, strict=True)))


def weigh(method: Method, found: Searched) -> tuple[np.ndarray, np.ndarray]:
    """Each row's raw score, and the score that it has unless it is a candidate."""
    near, far = method.measures(found)
    return method.raw_score(near, far), method.ordinary(near, far)


def describe(method: Method, candidates: Searched, around: Searched, count: int) -> Arrays:
    """What `fit` needs of some of the table's `count` candidates."""
    most = min(MOST_FITTED, 10_000_000 // candidates.points.shape[1])
    chosen = candidates[thinned(candidates.rows, count if method.options.paper else most, count)]
    return {**method.describe(chosen, around), "rows": chosen.rows}


def on_candidates(method: Method, rows: np.ndarray, found: Searched, around: Searched) -> Verdicts:
    if not len(rows):
        return on_others(rows, np.zeros(0), method.k)
    score, flagged = method.judge(found, around)
    kind = np.where(method.clumped(found), Kind.CLUMP, Kind.ISOLATED).astype(np.uint8)
    return Verdicts(rows, score, np.ones(len(rows), bool), flagged, kind, found.neighbours)


def on_others(rows: np.ndarray, score: np.ndarray, k: int) -> Verdicts:
    """Of rows that are no candidates, but have an exact score."""
    no, kind = np.zeros(len(rows), bool), np.zeros(len(rows), np.uint8)
    return Verdicts(rows, score, no, no, kind, np.full((len(rows), k), -1))


def on_faults(method: Method, rows: np.ndarray, kinds: np.ndarray) -> Verdicts:
    """Of those among these rows that the encoder found a fault in."""
    faulty = (kinds >= Kind.PLACEHOLDER) & (kinds <= Kind.INVALID)
    rows, kinds = rows[faulty].astype(np.int64), kinds[faulty]
    score = np.where(kinds == Kind.PLACEHOLDER, _PLACEHOLDER_SCORE, _CERTAIN_SCORE) * method.unit()
    yes, nobody = np.ones(len(rows), bool), np.full((len(rows), method.k), -1)
    return Verdicts(rows, score, yes, yes, kinds, nobody)


def suspects(judged: Verdicts, ranked: bool) -> Verdicts:
    """Those that can end up flagged."""
    return judged.take(judged.candidate if ranked else judged.flagged)


def evidence(
    suspects: Verdicts,
    numbers: np.ndarray,
    encoder: Encoder,
    ordinary: np.ndarray,
    segment: int,
    point_cloud: bool = False,
) -> Arrays:
    """What a run stores about flagged rows, whose (n, d) `numbers` these are."""
    numbers = np.array(numbers, np.float64, order="C")
    kept = {name: getattr(suspects, name) for name in ("rows", "score", "kind", "neighbours")}
    causes = explain(encoder, ordinary, numbers, suspects.kind, point_cloud)
    return {
        **kept,
        "segment": np.full(len(numbers), segment, np.int64),
        "numbers": numbers,
        **causes,
    }
