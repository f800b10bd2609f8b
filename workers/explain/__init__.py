"""Why a flagged row stands out: the columns to blame, and the values expected in them."""

import numpy as np

from outsift.workers.explain.blame import MOST_NAMED, PANELS
from outsift.workers.explain.witnesses import Witnesses
from outsift.workers.neighbours.search import nearest
from outsift.workers.prepare.encoder import Encoder
from outsift.workers.prepare.kinds import Kind

_HEIGHT = 2  # A point cloud's columns are x, y and z.


def explain(
    encoder: Encoder,
    ordinary: np.ndarray,
    numbers: np.ndarray,
    kinds: np.ndarray,
    point_cloud: bool = False,
) -> dict[str, np.ndarray]:
    """What a run stores about the causes of (n, d) flagged rows. No row affects another's.

    `ordinary` holds the numbers of sampled rows that do not stand out. Both results are
    (n, MOST_NAMED): "columns", most responsible first and -1 where fewer are named, and "usual",
    the value expected in each. For a faulty cell that is its column's median.
    """
    columns = np.full((len(numbers), MOST_NAMED), -1, np.int32)
    usual = np.full(columns.shape, np.nan)
    faulty = kinds >= Kind.PLACEHOLDER
    if faulty.any():
        columns[faulty] = _faulty_columns(encoder, numbers[faulty], kinds[faulty])
        for column in np.flatnonzero(np.bincount(columns[faulty].ravel() + 1)[1:]):
            usual[columns == column] = _median(ordinary[:, column])
    if len(ordinary) and not faulty.all():
        others = ~faulty if faulty.any() else slice(None)
        if point_cloud:
            columns[others, 0], usual[others, 0] = _blame_height(ordinary, numbers[others])
        else:
            columns[others], usual[others] = Witnesses(encoder, ordinary).blame(numbers[others])
    return {"columns": columns, "usual": usual}


def _faulty_columns(encoder: Encoder, numbers: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Each row's first few cells that have the row's kind of fault."""
    cells, rows = encoder.faults(numbers) == kinds[:, None], np.arange(len(numbers))
    columns = np.empty((len(numbers), MOST_NAMED), np.int32)
    for place in range(MOST_NAMED):
        first = cells.argmax(axis=1)
        columns[:, place] = np.where(cells[rows, first], first, -1)
        cells[rows, first] = False
    return columns


def _blame_height(ordinary: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A survey has points at every x and y, so only z can be wrong. It is named if it lies above or
    below all the sampled points around, whose median is then expected.
    """
    count, own = min(PANELS, len(ordinary)), points[:, _HEIGHT]
    around = nearest(ordinary[:, :_HEIGHT], count, points[:, :_HEIGHT])[1]
    heights = np.sort(ordinary[around, _HEIGHT], axis=1)
    outside = (own < heights[:, 0]) | (own > heights[:, -1])
    return np.where(outside, _HEIGHT, -1), np.where(outside, heights[:, count // 2], np.nan)


def _median(values: np.ndarray) -> float:
    present = values[np.isfinite(values)]
    return np.partition(present, len(present) // 2)[len(present) // 2] if len(present) else np.nan
