"""The cover's grid: a k-d tree of fixed depth, drawn from the sample, that gives any row a cell.

Every row takes the same number of steps, so many can descend side by side without a branch.
Nodes are numbered as in a heap: the root is 1, and the children of n are 2n and 2n + 1.
"""

from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.rows import SPAN, within_borders

# Borders are drawn with this share of each column's values pulled in, so that wild ones draw none.
_CLIPPED = 0.0005


def _exit(passed: int) -> int:
    """Which of a fork's eight ways a row takes. Bit n says that it is within node n's border."""
    node = 1
    while node < 8:
        node = 2 * node + 1 - (passed >> node & 1)
    return node - 8


_EXITS = np.array([_exit(passed) for passed in range(256)], np.uint8)


class Grid(NamedTuple):
    column: np.ndarray  # (cells,) uint32, for each inner node
    border: np.ndarray  # (cells,) float32; a row above it goes to the second child
    centres: np.ndarray  # (cells, d) float32, the mean of each cell's sampled rows
    spreads: np.ndarray  # (cells,) their root mean square distance from it

    def cells(self, positions: np.ndarray) -> np.ndarray:
        """Of (n, d) float32 positions."""
        nodes = np.empty(len(positions), np.uint32)
        _cells(self.column, self.border, np.ascontiguousarray(positions), nodes)
        return nodes


def draw_grid(positions: np.ndarray, depth: int) -> Grid:
    """2 ** depth cells for (n, d) float32 positions. A node is cut at its widest column's mean."""
    some = np.sort(positions[:: len(positions) // 8192 + 1].T, axis=1)
    pulled = int(_CLIPPED * some.shape[1])
    positions = np.clip(positions, some[:, pulled], some[:, -1 - pulled], order="C")
    cells, width = 2**depth, positions.shape[1]
    column, border = np.zeros(cells, np.uint32), np.zeros(cells, np.float32)
    means, variances = np.zeros((2, 2 * cells, width))
    _draw(positions, np.ones(len(positions), np.uint32), column, border, means, variances)
    spreads = np.sqrt(variances[cells:].sum(axis=1))
    return Grid(column, border, means[cells:].astype(np.float32), spreads)


@kernel
def _draw(
    positions: np.ndarray,  # (n, d)
    nodes: np.ndarray,  # (n,) where each row is
    column: np.ndarray,
    border: np.ndarray,
    means: np.ndarray,  # (2 * cells, d), for every node
    variances: np.ndarray,
) -> None:
    cells, width = len(column), positions.shape[1]
    counts, first = np.zeros(2 * cells), 1
    while first <= cells:
        # Sums are of offsets from the parent's mean, which keeps the variances precise.
        for i in range(len(nodes)):
            node = nodes[i]
            counts[node] += 1
            for j in range(width):
                offset = positions[i, j] - means[node >> 1, j]
                means[node, j] += offset
                variances[node, j] += offset * offset
        for node in range(first, 2 * first):
            count, widest = max(counts[node], 1.0), 0
            for j in range(width):
                offset = means[node, j] / count
                variances[node, j] = max(variances[node, j] / count - offset * offset, 0.0)
                means[node, j] = means[node >> 1, j] + offset
                widest = j if variances[node, j] > variances[node, widest] else widest
            if node < cells:
                column[node], border[node] = widest, means[node, widest]
        if first < cells:
            for i in range(len(nodes)):
                node = nodes[i]
                nodes[i] = 2 * node + (positions[i, column[node]] > border[node])
        first *= 2


@kernel
def _cells(column: np.ndarray, border: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    descend(column, border, forks_of(column, border, 0), positions, len(out), out)


@inline
def forks_of(column: np.ndarray, border: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A *fork* is a node with two more levels below it, whose seven tests are made in one step.

    Returns their columns and borders, by node. There are none unless rows have a `width` of SPAN.
    """
    count = 1
    while width == SPAN and count * 8 <= len(column):
        count *= 8
    shape = (count // 4, SPAN)
    columns, borders = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)
    for node in range(1, len(columns)):
        for test in range(1, 8):
            # A fork's own nodes are numbered as in a heap too.
            below = ((node - 1) << ((test > 1) + (test > 3))) + test
            columns[node, test], borders[node, test] = column[below], border[below]
    return columns, borders


@inline
def descend(
    column: np.ndarray,
    border: np.ndarray,
    forks: tuple[np.ndarray, np.ndarray],
    positions: np.ndarray,
    count: int,
    nodes: np.ndarray,
) -> None:
    """Put the cells of the first `count` of (n, d) positions in `nodes`."""
    for i in range(count):
        nodes[i] = 1
    first = 1
    while first < len(forks[0]):
        for i in range(count):
            passed = within_borders(positions, i, forks[0], forks[1], np.int64(nodes[i]))
            nodes[i] = np.uint32(8) * nodes[i] + _EXITS[np.uint64(passed)]
        first *= 8
    while first < len(column):
        for i in range(count):
            node = nodes[i]
            nodes[i] = np.uint32(2) * node + np.uint32(positions[i, column[node]] > border[node])
        first *= 2
    for i in range(count):
        nodes[i] -= np.uint32(len(column))
