"""Findings: the flagged rows that share a cause.

A cause is one placeholder or stray word in a column, all its rarer words, the exceptions in a
constant column, one remote clump, or single rows of one segment that are off in the same column and
direction.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outsift.results import clumps, flagged, originals, strays
from outsift.results.flagged import Arrays
from outsift.results.reasons import KINDS, Reasons
from outsift.stored import StoredRun
from outsift.workers.prepare.kinds import Kind

# A list of the top rows opens with this many of each finding, and then takes one of each in turn.
_OPENING_ROWS, _MOST_TURNS = 2, 25
_EVIDENCE = ("kind", "segment", "numbers", "columns", "usual")


@dataclass(frozen=True)
class Finding:
    finding: str  # the cause in words, as in the column outsift_finding
    count: int
    kind: str
    column: str | None
    segment: str | None  # None unless all its rows are in one
    row: int  # the highest of its rows
    score: float
    reason: str
    advice: str | None  # an option that would treat its cells as gaps


class Findings:
    """One pass over the flagged rows, which keeps a count and the highest rows for each cause."""

    def __init__(self, run: StoredRun, top: int = 0) -> None:
        """`top` is the length of `top_rows`."""
        self._run, self._top, self.kinds = run, top, np.zeros(len(KINDS), np.int64)
        turns = min(max(top, 1), _MOST_TURNS)
        held: list[Arrays] = []
        for batch in flagged.located(run, *_EVIDENCE):
            batch["clump"], batch["kind"] = clumps.membership(run, batch)
            self.kinds += np.bincount(batch["kind"], minlength=len(KINDS))
            held.append(_tallied(_entries(run, batch), turns))
            # Merging only when the pile has doubled keeps the work linear with many findings.
            if sum(len(tally["rows"]) for tally in held) > 2 * len(held[0]["rows"]) + 10_000:
                held = [_tallied(flagged.joined(held), turns)]
        self._tally = _tallied(flagged.joined(held), turns) if held else _nothing()

    def __len__(self) -> int:
        return len(self._leaders["rows"])

    def listed(self, limit: int | None = None, width: int = 0) -> list[Finding]:
        """Faults by their count, then the others by their highest score, weighted by their count.

        In a short list, faults leave half the room to the others.
        """
        leaders, count = self._leaders, len(self)
        faults = np.count_nonzero(leaders["kind"] >= Kind.PLACEHOLDER)
        shown = faults if limit is None else max(-(-limit // 2), limit - (count - faults))
        leaders = flagged.take(leaders, np.r_[: min(shown, faults), faults:count][:limit])
        reasons, names = Reasons(self._run, flagged.fetched(self._run, leaders), width), self._names
        return [
            Finding(
                finding=reasons.findings[n],
                count=int(leaders["count"][n]),
                kind=KINDS[leaders["kind"][n]],
                column=names[leaders["column"][n]],
                segment=(not leaders["mixed"][n] and reasons.segments[n]) or None,
                row=int(leaders["rows"][n]),
                score=float(leaders["score"][n]),
                reason=reasons.sentences[n],
                advice=reasons.advice(n) or None,
            )
            for n in range(len(leaders["rows"]))
        ]

    def top_rows(self) -> Arrays:
        """The evidence against the highest rows, in an order in which no finding fills the list."""
        tally, top = self._tally, min(self._top, self._run.manifest.counts.flagged)
        turns = np.maximum(tally["turn"], _OPENING_ROWS - 1)
        order = np.lexsort((tally["rows"], -tally["score"], turns))[:top]
        varied = flagged.fetched(self._run, flagged.take(tally, order))
        if len(order) == top:
            return varied
        highest = flagged.highest(self._run, top)
        further = np.flatnonzero(~np.isin(highest["rows"], varied["rows"]))[: top - len(order)]
        return flagged.joined([varied, flagged.take(highest, further)])

    @cached_property
    def _names(self) -> list[str | None]:
        return [*self._run.manifest.read_columns, None]

    @cached_property
    def _leaders(self) -> Arrays:
        """Each finding's highest row, in the order of `listed`."""
        leaders = flagged.take(self._tally, self._tally["turn"] == 0)
        faults = np.where(leaders["kind"] >= Kind.PLACEHOLDER, leaders["count"], 0)
        weight = leaders["score"] * (1 + np.log10(leaders["count"]))
        return flagged.take(leaders, np.lexsort((leaders["rows"], -weight, -faults)))


def _nothing() -> Arrays:
    names = ("rows", "score", "segment", "batch", "place", "kind", "column", "count", "mixed")
    return dict.fromkeys((*names, "turn"), np.zeros(0, np.int64))


def _entries(run: StoredRun, batch: Arrays) -> Arrays:
    """A tally in which each row stands alone. Rows with the same "cause" belong together."""
    kinds, column, places = batch["kind"], batch["columns"][:, 0], np.arange(len(batch["rows"]))
    values, clump = batch["numbers"][places, column], batch["clump"]
    faulty, clumped = kinds >= Kind.PLACEHOLDER, clump >= 0
    kinds = np.where(faulty, kinds, clumped.view(np.uint8))
    if clumped.any():
        column = np.where(clumped, np.array([c.column for c in clumps.clumps(run)])[clump], column)
    detail = np.where(clumped, clump, values > batch["usual"][:, 0])
    if faulty.any():
        detail[faulty] = np.where(kinds == Kind.EXCEPTION, 0, values + 0.0).view(np.int64)[faulty]
        invalid = kinds == Kind.INVALID  # Stray words all read as infinity.
        words = originals.stray_words(run, batch["rows"][invalid], column[invalid])
        words[strays.pooled(run, column[invalid], words)] = None
        detail[invalid] ^= np.fromiter(map(hash, words), np.int64, len(words))
    return {
        **{name: batch[name] for name in ("rows", "score", "segment", "batch", "place")},
        "cause": _hashed(kinds, column, detail, np.where(faulty, 0, batch["segment"])),
        "kind": kinds,
        "column": column,
        "count": np.ones(len(places), np.int64),
        "mixed": np.zeros(len(places), bool),
    }


def _hashed(*parts: np.ndarray) -> np.ndarray:
    total = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        total += part.astype(np.uint64)
        total ^= total >> np.uint64(32)
        total *= np.uint64(0x9E3779B97F4A7C15)
    return total


def _tallied(entries: Arrays, turns: int) -> Arrays:
    """The highest entry of each cause, which carries its count, then the next, and so on."""
    ordered = np.sort(entries["cause"])
    causes = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    which, score, kept = causes.searchsorted(entries["cause"]), entries["score"].copy(), []
    for _ in range(turns):
        kept.append(_highest_of_each(which, len(causes), score, entries["rows"]))
        score[kept[-1]] = -np.inf
    tally = flagged.take(entries, np.concatenate(kept))
    elsewhere = entries["mixed"] | (entries["segment"] != tally["segment"][which])
    tally["turn"] = np.repeat(np.arange(turns), list(map(len, kept)))
    tally["count"][:] = 0
    tally["count"][: len(causes)] = np.bincount(which, entries["count"])
    tally["mixed"][which[elsewhere]] = True
    return tally


def _highest_of_each(
    which: np.ndarray, count: int, score: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The place of the highest row of each of `count` causes, without sorting the rows."""
    top, first = np.full(count, -np.inf), np.full(count, np.iinfo(np.int64).max)
    np.maximum.at(top, which, score)
    places = np.flatnonzero((score == top[which]) & (score > -np.inf))
    np.minimum.at(first, which[places], rows[places])
    places = places[rows[places] == first[which[places]]]
    return places[np.argsort(which[places])]
