"""The evidence that a run stored about its flagged rows, read a page at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from outsift.storage.run.group import Group

if TYPE_CHECKING:
    from outsift.run import Run

Arrays = dict[str, np.ndarray]


def pages(run: "Run") -> Iterator[Group]:
    return (run.result / "flagged" / number for number in run.summary["flagged_pages"])


def count_grouped(run: "Run") -> int:
    return sum(int(np.count_nonzero(page.array("kind") == 1)) for page in pages(run))


def highest(run: "Run", limit: int | None) -> Arrays:
    """The evidence against the `limit` highest rows, in order. Ties go to the earlier row."""
    groups = list(pages(run)) if limit != 0 else []
    held: list[Arrays] = []
    for number, page in enumerate(groups):
        keys = page.load("rows", "score")
        count = len(keys["rows"])
        held.append({**keys, "page": np.full(count, number), "place": np.arange(count)})
        if limit is not None:
            held = [_best(_joined(held), limit)]
    if not held:
        return _no_evidence(run)
    best = _best(_joined(held), None)
    by_page = np.argsort(best["page"], kind="stable")
    numbers, starts = np.unique(best["page"][by_page], return_index=True)
    places = np.split(best["place"][by_page], starts[1:])
    found = [_take(groups[n].load(), which) for n, which in zip(numbers, places, strict=True)]
    return _take(_joined(found), np.argsort(by_page))


def spread(run: "Run", most: int, *names: str) -> Arrays:
    """These arrays for an evenly spaced choice of at most `most` flagged rows."""
    step, passed, found = -(-run.summary["counts"]["flagged"] // most), 0, []
    for page in pages(run):
        arrays = page.load(*names)
        count = len(arrays[names[0]])
        found.append(_take(arrays, np.arange(-passed % step, count, step)))
        passed += count
    return _joined(found) if found else {name: _no_evidence(run)[name] for name in names}


def ordinary_points(run: "Run") -> np.ndarray:
    """The sampled rows that do not stand out themselves."""
    sample = (run.result / "sample").load()
    points = sample["numbers"][:, used(run)]
    complete = np.isfinite(points).all(axis=1)
    keep = complete & ~sample["outlier"]
    return points[keep if keep.any() else complete]


def used(run: "Run") -> np.ndarray:
    return (run.result / "encoder").array("used")


def _best(keys: Arrays, limit: int | None) -> Arrays:
    if limit is not None and len(keys["score"]) > limit:
        keys = _take(keys, keys["score"] >= np.partition(keys["score"], -limit)[-limit])
    return _take(keys, np.lexsort((keys["rows"], -keys["score"]))[:limit])


def _no_evidence(run: "Run") -> Arrays:
    return {
        "rows": np.zeros(0, np.int64),
        "score": np.zeros(0),
        "kind": np.zeros(0, np.uint8),
        "numbers": np.zeros((0, len(run.summary["read_columns"]))),
        "columns": np.zeros((0, 1), np.int64),
        "usual": np.zeros((0, 1)),
        "neighbours": np.zeros((0, run.summary["settings"]["k"]), np.int64),
    }


def _take(arrays: Arrays, which: np.ndarray) -> Arrays:
    return {name: array[which] for name, array in arrays.items()}


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
