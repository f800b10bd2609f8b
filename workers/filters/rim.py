"""The rim: those cleared rows that can be among a searched row's neighbours.

A row at distance t from its cell's centre c lies in the ball of radius r around q only if
t >= |q - c| - r. The least such bound over all balls is the cell's *gap*.
"""

import numpy as np

from outsift.workers.filters.cover import Cover, mark_distances
from outsift.workers.filters.locating import KEPT
from outsift.workers.kernels.jit import inline, kernel

_GROUP = 32  # cells that lie side by side, and are first tested as one


def gaps(cover: Cover, points: np.ndarray, squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's gap to balls with these (n, d) centres and squared radii; inf if out of reach.

    Also the places of the balls that reach any cell.
    """
    centres = cover.centres.astype(np.float64)
    # The cover's distances are rounded to float32.
    slack = float(np.finfo(np.float32).eps) * (centres.shape[1] + 16)
    extents = np.sqrt(np.maximum(cover.extent, 0), dtype=np.float64)
    error = slack * (np.linalg.norm(centres, axis=1) + extents)
    extents = np.where(cover.extent >= 0, extents + error, -np.inf)
    grouped = centres.reshape(-1, min(_GROUP, len(centres)), centres.shape[1])
    hubs = grouped.mean(axis=1)
    reach = np.linalg.norm(grouped - hubs[:, None], axis=2) + extents.reshape(len(hubs), -1)
    # With k copies at hand, the rim could only offer more copies.
    asking = np.flatnonzero(squared > 0)
    queries = np.ascontiguousarray((points[asking] - cover.origin) * cover.factor)
    radii = np.sqrt(squared[asking]) * cover.gain * (1 + 1e-14 * (centres.shape[1] + 16))
    least, reaching = np.full(len(centres), np.inf), np.zeros(len(asking), bool)
    tables = (np.ascontiguousarray(table.T) for table in (hubs, centres))
    _lower(queries, radii, *tables, reach.max(axis=1), extents, least, reaching)
    return np.where(least <= extents, least - error, np.inf), asking[reaching]


def least_marks(gaps: np.ndarray) -> np.ndarray:
    """For each cell, the least mark of a row in the rim; KEPT if it has none."""
    return np.searchsorted(mark_distances()[:KEPT], gaps).astype(np.uint16)


def pick(least: np.ndarray, cells: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The places of the rows in the rim."""
    picked = np.empty(len(cells), bool)
    _pick(least, cells, marks, picked)
    return np.flatnonzero(picked)


@kernel
def _pick(least: np.ndarray, cells: np.ndarray, marks: np.ndarray, picked: np.ndarray) -> None:
    for i in range(len(cells)):
        picked[i] = (marks[i] >= least[cells[i]]) & (marks[i] < KEPT)


@kernel
def _lower(
    queries: np.ndarray,  # (n, d)
    radii: np.ndarray,  # (n,)
    hubs: np.ndarray,  # (d, groups) the middle of each group of cells
    centres: np.ndarray,  # (d, cells)
    reach: np.ndarray,  # (groups,) from the hub to the farthest cleared row
    extents: np.ndarray,  # (cells,) from the centre to the farthest cleared row
    least: np.ndarray,  # (cells,) in and out
    reaching: np.ndarray,  # (n,) out
) -> None:
    size = len(least) // len(reach)
    to_hubs, to_cells = np.empty(len(reach)), np.empty(size)
    for q in range(len(queries)):
        _squares(hubs, 0, queries, q, to_hubs)
        for group in range(len(reach)):
            most = reach[group] + radii[q]  # It is -inf where no row is cleared.
            if to_hubs[group] <= most * abs(most):
                _squares(centres, group * size, queries, q, to_cells)
                reached = 0
                for i in range(size):
                    cell, gap = np.uint64(group * size + i), np.sqrt(to_cells[i]) - radii[q]
                    least[cell] = min(least[cell], gap)
                    reached += gap <= extents[cell]
                reaching[q] |= reached > 0


@inline
def _squares(table: np.ndarray, start: int, queries: np.ndarray, q: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(table)):
        value = queries[q, j]
        for i in range(len(out)):
            out[i] += (table[j, np.uint64(start + i)] - value) ** 2
