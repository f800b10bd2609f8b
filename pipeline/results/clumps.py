"""Which flagged rows belong to the same remote clump.

A clump's rows are off in the same column and direction, and no wide gap parts them in the columns
that they are often blamed for. The clumps are found in a sample of the rows that the method called
clumped, and kept as boxes, so that any row can be placed by its own values.
"""

from typing import NamedTuple

import numpy as np

from outsift.results import flagged
from outsift.results.flagged import Arrays
from outsift.stored import StoredRun
from outsift.workers.prepare.kinds import Kind

MOST_CLUMPS = 100  # The rows of any further ones count as single rows.
_SAMPLED_VALUES = 15_000
_OFTEN = 0.2  # A column that fewer of the rows are blamed for does not part them.
_WIDE_GAP = 0.25  # of the way from the rows' values to the expected ones


class Clump(NamedTuple):
    row: int  # the row that it is named after
    segment: int
    column: int  # the one to blame
    above: bool  # whether that column is higher than expected
    columns: np.ndarray
    low: np.ndarray  # the box's corners, in those columns
    high: np.ndarray

    def holds(self, evidence: Arrays) -> np.ndarray:
        """The places of its rows."""
        numbers = evidence["numbers"]
        first = numbers[:, self.columns[0]]
        inside = (first >= self.low[0]) & (first <= self.high[0])
        inside &= (evidence["segment"] == self.segment) & (evidence["kind"] <= Kind.CLUMP.value)
        places = np.flatnonzero(inside)
        for column, low, high in zip(self.columns[1:], self.low[1:], self.high[1:], strict=True):
            values = numbers[:, column][places]
            places = places[~((values < low) | (values > high))]  # A gap is no reason to leave.
        named = np.flatnonzero(evidence["columns"].take(places, axis=0) == self.column)
        which, rank = np.divmod(named, evidence["columns"].shape[1])
        places = places[which]
        return places[
            (numbers[:, self.column][places] > evidence["usual"][places, rank]) == self.above
        ]


def clumps(run: StoredRun) -> list[Clump]:
    if "clumps" not in run.memo:
        run.memo["clumps"] = _found(_sample(run), run.manifest.point_cloud)
    return list(run.memo["clumps"])


def membership(run: StoredRun, evidence: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the `clumps`, or -1, and its kind. A clump includes its rim."""
    member, found = np.full(len(evidence["rows"]), -1), clumps(run)
    # Each clump scans one column, which is quickest when its values lie side by side.
    columnar = {**evidence, "numbers": np.asfortranarray(evidence["numbers"])} if found else {}
    for number in reversed(range(len(found))):
        member[found[number].holds(columnar)] = number
    if run.old:  # Its stored kinds stand, so no clump takes in a row that was called isolated.
        return np.where(evidence["kind"] == Kind.CLUMP, member, -1), evidence["kind"]
    # The method may call a row clumped for which no clump is found. It counts as a single row.
    alone = np.where(evidence["kind"] == Kind.CLUMP, np.uint8(Kind.ISOLATED), evidence["kind"])
    return member, np.where(member < 0, alone, np.uint8(Kind.CLUMP))


def _sample(run: StoredRun) -> Arrays:
    """Clumped rows, drawn by lot. Their numbers alone decide, not how they are stored."""
    most = max(_SAMPLED_VALUES // len(run.manifest.read_columns), 2 * MOST_CLUMPS)
    names = ("rows", "segment", "numbers", "columns", "usual", "kind")
    pile = []
    for batch in flagged.batches(run):
        if (clumped := batch.array("kind") == Kind.CLUMP).any():
            some = batch.load(*names)
            pile.append(flagged.take(some, clumped & (some["columns"][:, 0] >= 0)))
            if sum(len(some["rows"]) for some in pile) > 2 * most:
                pile = [_by_lot(flagged.joined(pile), most)]
    return _by_lot(flagged.joined(pile), most) if pile else flagged.no_evidence(run)


def _by_lot(evidence: Arrays, most: int) -> Arrays:
    lots = evidence["rows"].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return flagged.take(evidence, np.argsort(lots)[:most])


def _found(sample: Arrays, spatial: bool) -> list[Clump]:
    """Grow a clump from the first row that has none, and repeat. Large ones tend to come first."""
    found: list[Clump] = []
    free = np.ones(len(sample["rows"]), bool)
    for _ in range(2 * MOST_CLUMPS):
        if not free.any() or len(found) == MOST_CLUMPS:
            break
        seed = int(free.argmax())
        clump = (_around if spatial else _connected)(sample, seed, free)
        members = clump.holds(sample)
        if len(members := members[free[members]]) > 1:
            found.append(clump._replace(row=int(sample["rows"][members].min())))
        free[members] = free[seed] = False
    return found


def _around(sample: Arrays, seed: int, free: np.ndarray) -> Clump:
    """In a point cloud: the cube that reaches from a point halfway to where it was expected."""
    point, lead = sample["numbers"][seed], int(sample["columns"][seed, 0])
    offset, axes = point[lead] - sample["usual"][seed, 0], np.arange(len(point))
    box = point - abs(offset) / 2, point + abs(offset) / 2
    return Clump(0, int(sample["segment"][seed]), lead, bool(offset > 0), axes, *box)


def _connected(sample: Arrays, seed: int, free: np.ndarray) -> Clump:
    point, lead = sample["numbers"][seed], int(sample["columns"][seed, 0])
    above, ends = bool(point[lead] > sample["usual"][seed, 0]), np.array([[-np.inf], [np.inf]])
    clump = Clump(0, int(sample["segment"][seed]), lead, above, np.array([lead]), *ends)
    places = clump.holds(sample)
    alike = flagged.take(sample, places[free[places]])
    offsets = np.abs(flagged.named_values(alike) / 2 - alike["usual"] / 2) * 2 * _WIDE_GAP
    times = np.bincount(alike["columns"].ravel() + 1)[1:]
    others = set(np.flatnonzero(times > _OFTEN * len(offsets)).tolist()) - {lead}
    columns = np.array([lead, *sorted(others)])
    gaps = [np.median(offsets[alike["columns"] == column]) for column in columns]
    runs = [
        _run(alike["numbers"][:, j], point[j], gap) for j, gap in zip(columns, gaps, strict=True)
    ]
    low, high = np.transpose(runs)
    return clump._replace(columns=columns, low=low, high=high)


def _run(values: np.ndarray, start: float, gap: float) -> tuple[float, float]:
    """How far steps of at most `gap` lead from `start` through the values, with one to spare."""
    if np.isnan(start):
        return -np.inf, np.inf
    ordered = np.sort(values[~np.isnan(values)])
    pieces = np.cumsum(np.append(0, ordered[1:] > ordered[:-1] + gap))
    own = ordered[pieces == pieces[ordered.searchsorted(start)]]
    return own[0] - gap, own[-1] + gap
