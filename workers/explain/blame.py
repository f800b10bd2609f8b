"""Which columns would have to change for a row to be an ordinary one, and to what.

To *free* a column is to let it take whichever value brings the row nearest to a witness. The column
to blame is the one whose freeing leaves the row nearest to the witnesses, and the value that it
then takes is the expected one. Further columns are freed while they gain nearly as much. A gap is
a column that is free from the start, so it plays no part and is never named.

The distance is Mahalanobis's, d'Pd for a difference d, so freeing a column keeps the relations
between the others. With the *pull* g = Pd, freeing column j takes g[j]**2 / P[j, j] off it: one
pass over the witnesses tries every column, where a search would need a tree for each.

A value past the ends of its column is *impossible*. If a row clearly has one, all such columns are
freed, so that no expected value rests on one, and no other column is named.

The witnesses are dealt into panels, and the nearest of each is heard, so that no one row decides.
"""

import numpy as np

from outsift.workers.kernels.jit import inline, kernel

MOST_NAMED = 3
PANELS = 5
# A further column is named if freeing it gains this share of what the first one did.
_NAMED_SHARE = 1 / 3
# How far a value lies outside its column is counted in the column's ranges. Past _MARGIN it clearly
# does. Beside the worst value, or one _FAR out, others are named if they lie this share as far out.
_MARGIN, _FAR, _IMPOSSIBLE_SHARE = 0.02, 2.0, 0.1
_MOST_IMPOSSIBLE = 12  # values of a row that can still be like an ordinary one
_PLACE = 0xFFF  # the low bits of a distance, which are given up to hold a witness's place


@kernel
def blame(
    witnesses: np.ndarray,  # (width, m) float32, panel by panel
    witness_pulls: np.ndarray,  # (width, m) float32: the precision times the witnesses
    precision: np.ndarray,  # (width, width); or (0, 0) for unrelated columns
    ends: np.ndarray,  # (2, width) the least and greatest ordinary value
    panels: int,
    rows: np.ndarray,  # (n, width) with NaN for a gap
    named: np.ndarray,  # (n, MOST_NAMED) out
    expected: np.ndarray,  # (n, MOST_NAMED) out, where there are columns to go by
) -> None:
    width, count = witnesses.shape
    pulls, distances = np.empty((width, count), np.float32), np.empty(count, np.float32)
    pull = np.empty(count, np.float32)
    # The precision's diagonal, and its row for each freed column, given the columns freed before.
    diagonal, swept = np.empty(width), np.empty((width, width))
    row, past, order = np.empty(width), np.empty(width), np.empty(width, np.int64)
    heard, moves = np.empty((width + 1, panels), np.int64), np.empty((MOST_NAMED, panels))
    for n in range(len(rows)):
        _place(rows[n], ends, precision, row, past, diagonal)
        if _count_positive(past) > _MOST_IMPOSSIBLE:  # The rest is no guide, and dear to follow.
            _name_farthest(past, named[n])
            continue
        _measure(row, witnesses, witness_pulls, precision, pulls, distances)
        unnamed, least, far_out = 0, _least_named(past), _most(past) > _IMPOSSIBLE_SHARE
        for j in range(width):
            if rows[n, j] != rows[n, j] or 0 < past[j] < least:
                _free(j, unnamed, order, precision, swept, diagonal, pulls, pull, distances)
                unnamed, past[j] = unnamed + 1, 0.0
        before, first, freed = _nearest(distances, pulls[0], 0.0, heard[width]), 0.0, 0
        while freed < MOST_NAMED and (_most(past) > 0 if least else before > first * _NAMED_SHARE):
            best, after = _best_to_free(distances, pulls, diagonal, past, heard)
            gain = before - after
            if best < 0 or (gain <= first * _NAMED_SHARE and not least):
                break
            _free(best, unnamed + freed, order, precision, swept, diagonal, pulls, pull, distances)
            named[n, freed], past[best], before = best, 0.0, after
            first, freed = first if freed else gain, freed + 1
        if not _most(diagonal):  # With no column left to go by, every witness is as near.
            continue
        last = heard[named[n, max(freed - 1, 0)]]
        _expect(row, named[n], freed, swept[unnamed:], pulls, last, moves, expected[n])
        astray = False
        for place in range(freed):
            j, value = named[n, place], expected[n, place]
            astray |= not ends[0, j] <= value <= ends[1, j]
            expected[n, place] = _plausible(value, witnesses[j], last, ends[:, j], moves[0])
        # Even without several values the row is like no ordinary one, so the rest is no guide.
        # A row that only just passes the ends is still like its nearest witnesses.
        for place in range(freed if astray and far_out and freed > 1 else 0):
            expected[n, place] = np.nan


@inline
def _place(
    values: np.ndarray,
    ends: np.ndarray,
    precision: np.ndarray,
    row: np.ndarray,
    past: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    """Start on a row. A wild value is drawn in, or its rounding would drown the other columns."""
    clearly = False
    for j in range(len(row)):
        low, high = ends[0, j], ends[1, j]
        value = values[j] if values[j] == values[j] else low
        row[j] = min(max(value, low - 1), high + 1)
        past[j] = max(low - value, value - high, 0.0) / max(high - low, 1e-9)
        clearly |= past[j] > _MARGIN
        diagonal[j] = precision[j, j] if len(precision) else 1.0
    for j in range(len(row)):
        past[j] = past[j] if clearly else 0.0


@inline
def _count_positive(values: np.ndarray) -> int:
    count = 0
    for value in values:
        count += value > 0
    return count


@inline
def _name_farthest(past: np.ndarray, named: np.ndarray) -> None:
    least = _least_named(past)
    for place in range(MOST_NAMED):
        worst = 0
        for j in range(len(past)):
            worst = j if past[j] > past[worst] else worst
        named[place], past[worst] = worst if past[worst] >= least else -1, 0.0


@inline
def _measure(
    row: np.ndarray,
    witnesses: np.ndarray,
    witness_pulls: np.ndarray,
    precision: np.ndarray,
    pulls: np.ndarray,
    distances: np.ndarray,
) -> None:
    for i in range(len(distances)):
        distances[i] = 0
    for j in range(len(row)):
        total = 0.0 if len(precision) else row[j]
        for k in range(len(precision)):
            total += precision[j, k] * row[k]
        value, pull = np.float32(row[j]), np.float32(total)
        for i in range(len(distances)):
            pulls[j, i] = pull - witness_pulls[j, i]
        for i in range(len(distances)):
            distances[i] += (value - witnesses[j, i]) * pulls[j, i]


@inline
def _least_named(past: np.ndarray) -> float:
    """How far past its ends an impossible value has to be to be named; 0 if there is none."""
    worst, least = 0.0, np.inf
    for _ in range(MOST_NAMED):
        following = 0.0
        for value in past:
            following = max(following, value) if value < least else following
        worst, least = max(worst, following), following
    return max(least, min(worst, _FAR) * _IMPOSSIBLE_SHARE)


@inline
def _best_to_free(
    distances: np.ndarray,
    pulls: np.ndarray,
    diagonal: np.ndarray,
    past: np.ndarray,
    heard: np.ndarray,
) -> tuple[int, float]:
    """The column, or -1 if all are free, and the distance to the witnesses that it would leave.

    Impossible values go first, the farthest out leading.
    """
    best, least, most = -1, np.inf, _most(past)
    for j in range(len(diagonal)):
        if diagonal[j] > 0 and past[j] == most:
            left = _nearest(distances, pulls[j], 1 / diagonal[j], heard[j])
            if left < least:
                best, least = j, left
    return best, least


@inline
def _nearest(distances: np.ndarray, pull: np.ndarray, slack: float, heard: np.ndarray) -> float:
    """Note each panel's nearest witness once a column is freed, and return their mean distance."""
    size, factor, total = len(distances) // len(heard), np.float32(slack), 0.0
    for panel in range(len(heard)):
        some, own = distances[panel * size :], pull[panel * size :]
        # Positive floats are ordered as their bits are, and a minimum of integers is vectorised.
        least = np.int32(2**31 - 1)
        for i in range(size):
            bits = np.float32(abs(some[i] - own[i] * own[i] * factor)).view(np.int32)
            least = min(least, np.int32(bits & ~_PLACE | i))
        heard[panel] = panel * size + (least & _PLACE)
        total += float(np.int32(least & ~_PLACE).view(np.float32))
    return total / len(heard)


@inline
def _free(
    column: int,
    step: int,
    order: np.ndarray,
    precision: np.ndarray,
    swept: np.ndarray,
    diagonal: np.ndarray,
    pulls: np.ndarray,
    pull: np.ndarray,  # scratch; a loop from one row of `pulls` to another would not be vectorised
    distances: np.ndarray,
) -> None:
    """One step of Gaussian elimination. A free column keeps its pulls, and has a diagonal of 0."""
    own, pivot, order[step] = swept[step], diagonal[column], column
    for j in range(len(own)):
        own[j] = precision[column, j] if len(precision) else j == column
    for earlier in range(step if len(precision) else 0):
        share = swept[earlier, column] / swept[earlier, order[earlier]]
        for j in range(len(own)):
            own[j] -= share * swept[earlier, j]
    slack, diagonal[column] = np.float32(1 / pivot), 0.0
    for i in range(len(distances)):
        pull[i] = pulls[column, i]
    for i in range(len(distances)):
        distances[i] -= pull[i] * pull[i] * slack
    for j in range(len(precision)):
        if diagonal[j] > 0:
            diagonal[j] -= own[j] * own[j] / pivot
            factor, other = np.float32(own[j] / pivot), pulls[j]
            for i in range(len(distances)):
                other[i] -= factor * pull[i]


@inline
def _expect(
    row: np.ndarray,
    named: np.ndarray,
    count: int,
    swept: np.ndarray,
    pulls: np.ndarray,
    heard: np.ndarray,
    moves: np.ndarray,
    expected: np.ndarray,
) -> None:
    """The median, over the panels, of the value that each named column takes."""
    for a in range(count - 1, -1, -1):
        for panel in range(len(heard)):
            pull = np.float64(pulls[named[a], heard[panel]])
            for b in range(a + 1, count):
                pull -= swept[a, named[b]] * moves[b, panel]
            moves[a, panel] = pull / swept[a, named[a]]
        expected[a] = row[named[a]] - _median(moves[a])


@inline
def _plausible(
    value: float, column: np.ndarray, heard: np.ndarray, ends: np.ndarray, scratch: np.ndarray
) -> float:
    """A linear relation is followed only as far beyond the witnesses as they lie apart. Where it
    leads past the column's ends it does not hold for this row, and the witnesses' own values stand.
    """
    low, high = np.inf, -np.inf
    for panel in range(len(heard)):
        own = scratch[panel] = column[heard[panel]]
        low, high = min(low, own), max(high, own)
    value = min(max(value, low - (high - low)), high + (high - low))
    return value if ends[0] <= value <= ends[1] else _median(scratch)


@inline
def _most(values: np.ndarray) -> float:
    """The largest, or 0. With an array's own `max`, loading the kernel would import SciPy."""
    most = 0.0
    for value in values:
        most = max(most, value)
    return most


@inline
def _median(few: np.ndarray) -> float:
    for a in range(len(few)):
        rank = 0
        for b in range(len(few)):
            rank += (few[b], b) < (few[a], a)
        if rank == len(few) // 2:
            return float(few[a])
    return np.nan
