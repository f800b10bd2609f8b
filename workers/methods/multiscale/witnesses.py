"""A row's distance to the bulk of the table, from a few summaries of the sample.

The mean square distance from x to a set S of rows is |x - mean(S)|² + var(S). Its least value over
all sets of m rows is that to the m nearest. A witness is the mean and variance of one compact set,
so the least over some witnesses stands in for a search of m neighbours, at O(d) a witness.

Witnesses are stored like rows, column by column: a (d + 1, count) array of means, then variances.
Every sum adds the columns in order, so a row's value is the same to the last bit in any batch.
"""

from typing import Any

import numpy as np

from outsift.workers.kernels.jit import inline, kernel

# Rows go through the kernels in runs, which stay in cache and, in cell order, lie close together.
RUN = 256
# Few rows of a run lie far towards any one witness, so a bound tries only this much of its ball.
BOUND_RADIUS = 0.25


def choose(points: np.ndarray, size: int, count: int, moves: int = 0) -> np.ndarray:
    """Up to `count` witnesses, each of `size` of the (n, d) points.

    Each starts from a row that the fewest earlier ones hold, so that small clusters get theirs.
    `moves` times, it takes the rows nearest to its own mean instead, which makes it more compact.
    """
    points = points[np.random.default_rng(0).permutation(len(points))]
    columns = _frozen(points.T)
    held = np.zeros(len(points), np.int64)
    witnesses = np.zeros((min(count, len(points)), points.shape[1] + 1))
    reaches = np.empty((len(witnesses), size))
    squares = np.empty(len(points))
    for witness, reach in zip(witnesses, reaches, strict=True):
        start = held.argmin()
        witness[:-1] = points[start]
        for _ in range(moves + 1):
            _squares(columns, 0, _frozen(witness[:, None]), 0, squares)
            members = _least(squares, size)
            # Offsets from a member keep the variance of copies at exactly zero.
            offsets = points[members] - points[members[0]]
            mean = offsets.sum(axis=0) / size
            witness[:-1] = points[members[0]] + mean
        witness[-1] = np.square(offsets - mean).sum() / size
        reach[:] = squares[members]
        held[members] += 1
        held[start] += 1
    if moves:
        return witnesses.T.copy()
    # A witness that leaps from a small group to a cluster would vouch for the group.
    leaping = _leaps(reaches) & (witnesses[:, -1] > np.median(witnesses[:, -1]))
    return witnesses[~leaping].T.copy()


def _leaps(squares: np.ndarray) -> np.ndarray:
    """Whether a member is twice as far as the one before it; among the first few that is chance."""
    ordered = np.sort(squares, axis=1)[:, 8:]
    return ((ordered[:, 1:] > 4 * ordered[:, :-1]) & (ordered[:, :-1] > 0)).any(axis=1)


def distance(columns: np.ndarray, witnesses: np.ndarray) -> np.ndarray:
    """The least root mean square distance from each of the (d, n) rows to a witness's rows."""
    return _roots(_minimise, columns, witnesses, 1.0)


def distance_bound(columns: np.ndarray, witnesses: np.ndarray) -> np.ndarray:
    """Never below `distance`, and close to it if the rows lie in cell order."""
    return _roots(_minimise, columns, witnesses, BOUND_RADIUS)


def distance_beyond(columns: np.ndarray, witnesses: np.ndarray, limit: float) -> np.ndarray:
    """`distance` where that exceeds `limit`; elsewhere some value up to `limit`, found sooner."""
    # The margin keeps the root of a square that passes from rounding up past the limit.
    return _roots(_settle, columns, witnesses, limit * limit * (1 - 1e-9))


def _roots(lower: Any, columns: np.ndarray, witnesses: np.ndarray, setting: float) -> np.ndarray:
    squares = np.full(columns.shape[1], np.inf)
    lower(_frozen(columns), _frozen(witnesses), setting, squares)
    return np.sqrt(squares, out=squares)


def _frozen(array: np.ndarray) -> np.ndarray:
    """Numba compiles once for each layout and write flag, so the kernels are shown only one."""
    view = np.ascontiguousarray(array, np.float64).view()
    view.flags.writeable = False
    return view


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """Where the `count` least values are. Unlike argpartition's, ties go the same way anywhere."""
    within = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return within if len(within) == count else within[values[within].argsort(kind="stable")[:count]]


@kernel
def _squares(
    columns: np.ndarray, start: int, others: np.ndarray, which: int, out: np.ndarray
) -> None:
    """Squared distances from the rows at `start` to row `which` of `others`; variances aside."""
    width, count = min(len(columns), len(others)), len(out)
    for i in range(count):
        out[i] = 0.0
    # Four columns to a pass save most of the loads and stores of the sums.
    for j in range(0, width - 3, 4):
        a, b = columns[j, start:], columns[j + 1, start:]
        c, d = columns[j + 2, start:], columns[j + 3, start:]
        p, q = others[j, which], others[j + 1, which]
        r, s = others[j + 2, which], others[j + 3, which]
        for i in range(count):
            out[i] = out[i] + (a[i] - p) ** 2 + (b[i] - q) ** 2 + (c[i] - r) ** 2 + (d[i] - s) ** 2
    for j in range(width - width % 4, width):
        a, p = columns[j, start:], others[j, which]
        for i in range(count):
            out[i] += (a[i] - p) ** 2


@inline
def _lower(
    columns: np.ndarray,
    start: int,
    witnesses: np.ndarray,
    which: int,
    least: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Lower `least`, for the run at `start`, wherever one witness does better."""
    _squares(columns, start, witnesses, which, scratch[: len(least)])
    variance = witnesses[-1, which]
    for i in range(len(least)):
        least[i] = min(least[i], scratch[i] + variance)


@inline
def _best(columns: np.ndarray, row: int, witnesses: np.ndarray, values: np.ndarray) -> int:
    """Put each witness's mean square distance to one row in `values`; return the least's place."""
    _squares(witnesses, 0, columns, row, values)
    best, least = 0, np.inf
    for which in range(len(values)):
        values[which] += witnesses[-1, which]
        if values[which] < least:
            best, least = which, values[which]
    return best


@kernel
def _minimise(columns: np.ndarray, witnesses: np.ndarray, part: float, out: np.ndarray) -> None:
    """Try on each run only the witnesses that can win within `part` of the radius of its ball."""
    scratch, count = np.empty(RUN), witnesses.shape[1]
    values, gaps = np.empty(count), np.empty(count)
    for start in range(0, len(out), RUN):
        least = out[start : start + RUN]
        middle = start + len(least) // 2
        _squares(columns, start, columns, middle, scratch[: len(least)])
        # Squares are ordered as their bits are, and a maximum of integers is vectorised.
        bits = scratch.view(np.int64)
        top = 0
        for i in range(len(least)):
            top = max(top, bits[i])
        bits[0] = top
        best = _best(columns, middle, witnesses, values)
        # A run that is much wider than its witness has strayed into another cluster.
        radius = max(part * np.sqrt(scratch[0]), np.sqrt(scratch[0]) - np.sqrt(values[best]))
        _squares(witnesses[:-1], 0, witnesses, best, gaps)
        for which in range(count):
            # Two witnesses' values differ by a linear function whose slope is twice their gap.
            slack = radius * (2 * np.sqrt(gaps[which]) + 1e-9 * radius)
            if values[which] <= (values[best] + slack) * (1 + 1e-9):
                _lower(columns, start, witnesses, which, least, scratch)


@kernel
def _settle(columns: np.ndarray, witnesses: np.ndarray, limit: float, out: np.ndarray) -> None:
    """Search only for a row that is still above `limit`, and offer its witness to its whole run."""
    scratch, values = np.empty(RUN), np.empty(witnesses.shape[1])
    best = 0
    for start in range(0, len(out), RUN):
        least = out[start : start + RUN]
        _lower(columns, start, witnesses, best, least, scratch)
        for i in range(len(least)):
            if least[i] > limit:
                best = _best(columns, start + i, witnesses, values)
                _lower(columns, start + i, witnesses, best, least[i:], scratch)
