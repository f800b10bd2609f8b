"""Which flagged rows belong to the same remote clump.

A clump is a box in the columns that its rows are blamed for, so it needs no neighbour search and
any row can be placed by its own values.
"""

from typing import NamedTuple

import numpy as np

from outsift.results import flagged
from outsift.results.flagged import Arrays
from outsift.stored import StoredRun
from outsift.workers.prepare.kinds import Kind

# The clumps are drawn around a sample of their rows. Rows of any further ones count as single.
MOST_CLUMPS = 100
_SAMPLED_VALUES = 20_000


class Clump(NamedTuple):
    row: int  # the row that it is named after
    segment: int
    column: int  # the one most to blame
    above: bool  # whether that column is higher than expected
    columns: np.ndarray
    low: np.ndarray  # the box's corners, in those columns
    high: np.ndarray

    def holds(self, evidence: Arrays) -> np.ndarray:
        """The places of the rows that lie in the box."""
        first = evidence["numbers"][:, self.columns[0]]
        places = np.flatnonzero((first >= self.low[0]) & (first <= self.high[0]))
        values = evidence["numbers"][places[:, None], self.columns]
        inside = ~((values < self.low) | (values > self.high)).any(axis=1)
        searched = evidence["kind"][places] <= Kind.CLUMP
        return places[inside & searched & (evidence["segment"][places] == self.segment)]


def clumps(run: StoredRun) -> list[Clump]:
    if "clumps" not in run.memo:
        run.memo["clumps"] = _drawn(_sample(run), run.manifest.point_cloud)
    return list(run.memo["clumps"])


def membership(run: StoredRun, evidence: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the `clumps`, or -1, and its kind. A clump includes its rim."""
    member = np.full(len(evidence["rows"]), -1)
    for number, clump in reversed(list(enumerate(clumps(run)))):
        member[clump.holds(evidence)] = number
    return member, np.where(member < 0, evidence["kind"], np.uint8(Kind.CLUMP))


def _sample(run: StoredRun) -> Arrays:
    """Rows in clumps. Which ones depends on their row numbers alone, not on how they are stored."""
    most = max(_SAMPLED_VALUES // len(run.manifest.read_columns), 2 * MOST_CLUMPS)
    names = ("rows", "segment", "numbers", "columns", "usual", "kind")
    held = {name: flagged.no_evidence(run)[name] for name in names}
    for batch in flagged.batches(run):
        if (clumped := batch.array("kind") == Kind.CLUMP).any():
            some = batch.load(*names)
            some = flagged.take(some, clumped & (some["columns"][:, 0] >= 0))
            held = flagged.joined([held, some]) if len(held["rows"]) else some
            lots = held["rows"].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
            held = flagged.take(held, np.argsort(lots)[:most])
    return held


def _drawn(sample: Arrays, spatial: bool) -> list[Clump]:
    """Rows that stand out in the most columns lead, since their boxes are the most exact."""
    named = np.count_nonzero(sample["columns"] >= 0, axis=1)
    sample = flagged.take(sample, np.argsort(-named, kind="stable"))
    found: list[Clump] = []
    for _ in range(2 * MOST_CLUMPS):
        if not len(sample["rows"]) or len(found) == MOST_CLUMPS:
            break
        around = _around_first(sample, spatial)
        members = np.union1d(around.holds(sample), [0])
        if len(members) > 1:
            found.append(_tightened(around, flagged.take(sample, members)))
        sample = flagged.take(sample, np.delete(np.arange(len(sample["rows"])), members))
    return found


def _around_first(sample: Arrays, spatial: bool) -> Clump:
    """The box that reaches from the first row halfway to its expected values."""
    columns, numbers = sample["columns"][0], sample["numbers"][0]
    usual, columns = sample["usual"][0, columns >= 0], columns[columns >= 0]
    column, offsets = int(columns[0]), numbers[columns] / 2 - usual / 2
    reach = np.abs(offsets)
    if spatial:  # All axes share one unit, and two clumps at the same height are still two.
        columns, reach = np.arange(len(numbers)), reach.max()
    box = numbers[columns] - reach, numbers[columns] + reach
    return Clump(0, int(sample["segment"][0]), column, bool(offsets[0] > 0), columns, *box)


def _tightened(clump: Clump, members: Arrays) -> Clump:
    """The box of the members, with their own width to spare on each side for the clump's rim."""
    values = members["numbers"][:, clump.columns]
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    box = np.maximum(low - (high - low), clump.low), np.minimum(high + (high - low), clump.high)
    return clump._replace(row=int(members["rows"].min()), low=box[0], high=box[1])
