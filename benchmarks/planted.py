"""The planted-errors test: one wrong value in 1% of the rows of a real table."""

import numpy as np

KINDS = ("swap", "slip", "sign or zero", "shift", "misjoin")
_TRIES = 50


def measured(table: np.ndarray) -> list[int]:
    """The columns with enough distinct values to hold an error."""
    return [j for j, column in enumerate(table.T) if len(np.unique(column)) >= 30]


def ordinary_rows(table: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """A labelled table's inliers and varying columns, or None if it does not suit the test."""
    rows = table[labels == 0].astype(np.float64)
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    return rows if len(rows) >= 2000 and rows.shape[1] <= 40 and len(measured(rows)) >= 3 else None


def plant(clean: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The spoilt table, and for each row its place in KINDS and its one wrong column, or -1."""
    rng, count = np.random.default_rng(seed), len(clean)
    table, kinds, wrong = clean.copy(), np.full(count, -1), np.full(count, -1)
    columns, ordered = measured(clean), np.sort(clean, axis=0)
    spread = (ordered[int(0.95 * count)] - ordered[int(0.05 * count)]) / 3.3
    for turn, i in enumerate(rng.permutation(count)[: round(count / 100)]):
        kind = KINDS[turn % len(KINDS)]
        for _ in range(_TRIES):
            j, other = rng.choice(columns), clean[rng.integers(count)]
            row = _spoilt(kind, clean[i], other, j, columns, spread[j], rng)
            # An error counts only if it moves the value past a quarter of its column.
            before, after = np.searchsorted(ordered[:, j], [clean[i, j], row[j]])
            if abs(before - after) >= count / 4:
                table[i], kinds[i] = row, KINDS.index(kind)
                wrong[i] = -1 if kind == "misjoin" else j
                break
    return table, kinds, wrong


def _spoilt(
    kind: str,
    row: np.ndarray,
    other: np.ndarray,
    j: int,
    columns: list[int],
    spread: float,
    rng: np.random.Generator,
) -> np.ndarray:
    row = row.copy()
    if kind == "swap":
        row[j] = other[j]
    elif kind == "slip":
        row[j] *= rng.choice([10, 0.1, 1000, 0.001])
    elif kind == "sign or zero":
        row[j] *= rng.choice([-1, 0])
    elif kind == "shift":
        row[j] += rng.choice([-1, 1]) * rng.uniform(3, 6) * spread
    else:
        taken = rng.random(len(row)) < 0.5
        taken[j], taken[rng.choice([c for c in columns if c != j])] = True, False
        row[taken] = other[taken]
    return row
