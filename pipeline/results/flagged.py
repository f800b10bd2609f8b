"""The evidence that a run stored about its flagged rows, read a batch at a time."""

from collections.abc import Iterator

import numpy as np

from outsift.storage.run.group import Group
from outsift.stored import StoredRun

Arrays = dict[str, np.ndarray]
_PILE_BYTES, _PILE_BATCHES = 2**21, 64


def batches(run: StoredRun) -> list[Group]:
    return [run.result / "flagged" / number for number in run.manifest.flagged_pages]


def located(run: StoredRun, *names: str) -> Iterator[Arrays]:
    """These arrays, with the "batch" and "place" by which `fetched` finds a row again.

    Small batches are joined, since NumPy is quick only on long arrays.
    """
    groups, pile = batches(run), []
    for number, batch in enumerate(groups):
        arrays = batch.load("rows", "score", *names)
        count = len(arrays["rows"])
        pile.append({**arrays, "batch": np.full(count, number), "place": np.arange(count)})
        held = sum(len(some["rows"]) for some in pile) * sum(a[:1].nbytes for a in arrays.values())
        if held > _PILE_BYTES or len(pile) == _PILE_BATCHES or number == len(groups) - 1:
            yield joined(pile) if pile[1:] else pile[0]
            pile = []


def fetched(run: StoredRun, wanted: Arrays) -> Arrays:
    """All the evidence against these `located` rows, in their order."""
    if not len(wanted["batch"]):
        return no_evidence(run)
    groups, order = batches(run), np.argsort(wanted["batch"], kind="stable")
    numbers, starts = np.unique(wanted["batch"][order], return_index=True)
    places = np.split(wanted["place"][order], starts[1:])
    found = [take(groups[n].load(), which) for n, which in zip(numbers, places, strict=True)]
    return take(joined(found), np.argsort(order))


def highest(run: StoredRun, limit: int | None) -> Arrays:
    """The evidence against the `limit` highest rows, in order. Ties go to the earlier row."""
    held: list[Arrays] = []
    for batch in located(run) if limit != 0 else ():
        held = [*held, batch] if limit is None else [_best(joined([*held, batch]), limit)]
    return fetched(run, _best(joined(held), None)) if held else no_evidence(run)


def spread(run: StoredRun, most: int, *names: str) -> Arrays:
    """These arrays for an evenly spaced choice of at most `most` flagged rows."""
    step, passed, found = -(-run.manifest.counts.flagged // most), 0, []
    for batch in batches(run):
        arrays = batch.load(*names)
        count = len(arrays[names[0]])
        found.append(take(arrays, np.arange(-passed % step, count, step)))
        passed += count
    return joined(found) if found else {name: no_evidence(run)[name] for name in names}


def named_values(evidence: Arrays) -> np.ndarray:
    """The rows' values in the columns that their reasons name."""
    return np.take_along_axis(evidence["numbers"], evidence["columns"], axis=1)


def _best(keys: Arrays, limit: int | None) -> Arrays:
    """The `limit` highest of these rows, in order."""
    if limit and len(keys["score"]) > limit:
        keys = take(keys, keys["score"] >= np.partition(keys["score"], -limit)[-limit])
    return take(keys, np.lexsort((keys["rows"], -keys["score"]))[:limit])


def no_evidence(run: StoredRun) -> Arrays:
    return {
        "rows": np.zeros(0, np.int64),
        "score": np.zeros(0),
        "kind": np.zeros(0, np.uint8),
        "segment": np.zeros(0, np.int64),
        "numbers": np.zeros((0, len(run.manifest.read_columns))),
        "columns": np.zeros((0, 1), np.int64),
        "usual": np.zeros((0, 1)),
        "neighbours": np.zeros((0, 0), np.int64),
    }


def take(arrays: Arrays, which: np.ndarray) -> Arrays:
    """The rows at these places, or where this mask holds."""
    places = np.flatnonzero(which) if which.dtype == bool else which
    return {name: array.take(places, axis=0) for name, array in arrays.items()}


def joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
