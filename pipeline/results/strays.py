"""Which stray words are a finding of their own. A column of free text would have one for each."""

from collections import Counter, defaultdict

import numpy as np

from outsift.results import flagged, originals
from outsift.stored import StoredRun
from outsift.workers.prepare.kinds import Kind

_NAMED = 2  # of a column's words, if that leaves several others


def named(run: StoredRun) -> dict[int, set[str]]:
    """The commonest words of each column that has many."""
    if "strays" not in run.memo:
        run.memo["strays"] = {
            column: set(sorted(counts, key=lambda word: (-counts[word], word))[:_NAMED])
            for column, counts in _counted(run).items()
            if len(counts) > _NAMED + 1
        }
    return dict(run.memo["strays"])


def pooled(run: StoredRun, columns: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Which of these cells count among their column's other words. "" is no word."""
    among = np.zeros(len(words), bool)
    for column, own in named(run).items() if any(words) else ():
        places = np.flatnonzero((columns == column) & (words != ""))
        among[places] = [word not in own for word in words[places]]
    return among


def _counted(run: StoredRun) -> dict[int, Counter[str]]:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for batch in flagged.located(run, "kind", "columns"):
        invalid = batch["kind"] == Kind.INVALID
        columns = batch["columns"][invalid, 0]
        words = originals.stray_words(run, batch["rows"][invalid], columns)
        for column in np.unique(columns).tolist():
            counts[column].update(filter(None, words[columns == column]))
    return counts
