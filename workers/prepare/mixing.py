"""Decorrelation, which turns a broken relation between columns into a distance.

The rotation is symmetric (ZCA), so each coordinate still stands for its own column.
"""

from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import kernel
from outsift.workers.kernels.matrices import add_products
from outsift.workers.kernels.simd import WIDTH, aligned
from outsift.workers.kernels.sort import chosen

_PAIRS = 10_000
# The share of the pairs that count. With two clusters, half of all pairs or more lie within one.
_SHORTER, _SHORTEST = 0.45, 0.1
# Added to every direction's variance, so that an exact relation does not magnify its rounding.
_RIDGE = 0.01
# At this many columns the ridge has grown to a column's whole variance. It keeps the noise of many
# directions from drowning a wide table's clusters, which the search needs to be quick.
_WIDE = 80
# So it has with this few rows for each column, from which relations would be mostly chance.
_ROWS_PER_COLUMN = 10
# A wide table has only this many directions rescaled, so the cost grows linearly with its width.
_MOST_DIRECTIONS = 32
# A column with less than this times the median spread is sparse, and is magnified no further.
_SPARSE = 0.1
# Of a wider table, the directions come from this many differences, not from a square matrix.
_MOST_CORRELATED = 512
# A column is evenly filled if the widths of its eighths differ by less than this factor.
_EVEN = 1.25
_FEWEST_TIMED, _MOST_STRETCHED = 100, 8


class Mixing(NamedTuple):
    """The matrix diag(diagonal) + left @ right."""

    diagonal: np.ndarray  # (width,)
    left: np.ndarray  # (width, r)
    right: np.ndarray  # (r, width)

    def scaled(self, weights: np.ndarray) -> "Mixing":
        """With each coordinate of the result multiplied by its weight."""
        return Mixing(self.diagonal * weights, self.left * weights[:, None], self.right)

    def matrix(self) -> np.ndarray:
        return np.diag(self.diagonal) + self.left @ self.right

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """For fitting only: the last bits depend on the batch."""
        columns = rows.T  # NumPy is slow along short rows.
        return (columns * self.diagonal[:, None] + self.left @ (self.right @ columns)).T


def fit_mixing(rows: np.ndarray, free: np.ndarray) -> tuple[Mixing, np.ndarray]:
    """The matrix that whitens the `free` columns of (n, width) standard values, and their spreads.

    The covariance is that of the shorter differences between random pairs of rows. Outliers have
    no part in those. Nor has the gap between two clusters, which would pass for a correlation.
    """
    pairs = np.random.default_rng(0).integers(len(rows), size=(2, min(8 * len(rows), _PAIRS)))
    steps = (rows.T.take(pairs[0], axis=1) - rows.T.take(pairs[1], axis=1)).T * free
    lengths = _lengths(steps)
    steps, lengths = chosen(steps, lengths > 0), lengths[lengths > 0]
    if not len(steps):
        nothing = np.zeros((len(free), 0))
        return Mixing(np.ones(len(free)), nothing, nothing.T), np.ones(len(free))
    rough, spread = _whitening(_shorter(steps, lengths, _SHORTER), free, len(rows))
    usual = _refit(rough.scaled(spread), steps, free, len(rows))
    if len(free) <= min(2 * _MOST_DIRECTIONS, len(rows) / _ROWS_PER_COLUMN):
        # Before whitening, a pair across a narrow gap can be shorter than one along a cluster. So
        # another fit starts from the very shortest, and wins if it halves the clusters' volume.
        rough = _whitening(_shorter(steps, lengths, _SHORTEST), free, len(rows))[0]
        other = _refit(rough, steps, free, len(rows))
        if _volume(other[0], steps, free) < _volume(usual[0], steps, free) - np.log(2):
            return other
    return usual


def _refit(
    rough: Mixing, steps: np.ndarray, free: np.ndarray, count: int
) -> tuple[Mixing, np.ndarray]:
    """From the steps that are shorter under a rough fit."""
    return _whitening(_shorter(steps, _lengths(rough.apply(steps)), _SHORTER), free, count)


def _volume(mixing: Mixing, steps: np.ndarray, free: np.ndarray) -> float:
    """The log volume of the ellipsoid of this shape that holds the shorter steps."""
    squared = np.quantile(_lengths(mixing.apply(steps)), _SHORTER)
    return float(free.sum() / 2 * np.log(squared) - np.linalg.slogdet(mixing.matrix())[1])


def _lengths(steps: np.ndarray) -> np.ndarray:
    """Squared."""
    return np.einsum("ij,ij->i", steps, steps)


def _shorter(steps: np.ndarray, lengths: np.ndarray, share: float) -> np.ndarray:
    last = int(share * len(lengths))
    return chosen(steps, lengths <= np.partition(lengths, last)[last])


def _whitening(steps: np.ndarray, free: np.ndarray, count: int) -> tuple[Mixing, np.ndarray]:
    """From differences between some of `count` rows."""
    steps, width = steps[:, free].astype(np.float64), np.count_nonzero(free)
    sizes = np.sqrt(np.einsum("ij,ij->j", steps, steps) / len(steps))
    middle = np.sort(sizes[sizes > 0])[np.count_nonzero(sizes) // 2]
    spread = np.ones(len(free))
    spread[free] = np.maximum(sizes / middle, _SPARSE)
    variances, directions = _directions(steps / (middle * spread[free]))
    ridge = _RIDGE + (width / min(count / _ROWS_PER_COLUMN, _WIDE)) ** 3
    stretches = 1 / np.sqrt(np.maximum(variances, 0) + ridge)
    # All directions get the median stretch, and those that differ most from it are corrected.
    usual = np.sort(stretches)[len(stretches) // 2]
    if width > 2 * _MOST_DIRECTIONS:
        most = np.argsort(-np.abs(np.log(stretches / usual)))[:_MOST_DIRECTIONS]
        stretches, directions = stretches[most], directions[:, most]
    axes = np.zeros((len(free), len(stretches)))
    axes[free] = directions
    diagonal = np.where(free, usual, 1) / spread
    return Mixing(diagonal, axes * (stretches - usual), axes.T / spread), spread


def _directions(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances along the principal directions of centred rows, and those as columns."""
    if rows.shape[1] > _MOST_CORRELATED:
        few = rows[:: -(-len(rows) // _MOST_CORRELATED)]
        _, sizes, directions = np.linalg.svd(few, full_matrices=False)
        return sizes**2 / len(few), directions.T
    correlations = rows.T @ rows / len(rows)
    np.fill_diagonal(correlations, 1)
    return np.linalg.eigh(correlations)


def time_weights(rows: np.ndarray) -> np.ndarray:
    """A weight for each column of (n, width) standard values; above 1 for a time axis.

    That is an evenly filled column along which the others change gradually. At its own unit a
    whole season would be a small step, and a warm day in winter would find summer next to it.
    """
    weights, count = np.ones(rows.shape[1]), len(rows)
    steps = np.diff(np.sort(rows, axis=0)[np.arange(9) * (count - 1) // 8], axis=0)
    even = steps.max(axis=0) < _EVEN * steps.min(axis=0)
    for j in np.flatnonzero(even & (count >= _FEWEST_TIMED) & (1 < len(even) <= _MOST_DIRECTIONS)):
        others = np.delete(rows[np.argsort(rows[:, j], kind="stable")], j, axis=1)
        shuffled = np.random.default_rng(0).permutation(others)
        along, across = (np.abs(np.diff(each, axis=0)).mean() for each in (others, shuffled))
        weights[j] = np.clip(across / max(2 * along, 1e-9), 1, _MOST_STRETCHED)
    return weights


class Mixer:
    """Applies a `Mixing`, and adds what lies past the columns' ends, with the same bits in any
    batch. A matrix library would add in an order that depends on the batch.
    """

    def __init__(self, mixing: Mixing, tails: np.ndarray) -> None:
        """`tails` is (4, width), as from `fit_tails`."""
        diagonal, left, right = mixing
        if 2 * len(right) >= len(diagonal):  # One product is then cheaper than two.
            left, right = sum(map(np.outer, left.T, right), np.zeros((len(left),) * 2)), right[:0]
        self._arrays = (
            np.vstack([tails, diagonal]).astype(np.float32),
            *map(_padded, (left, right)),
        )

    def __call__(self, columns: np.ndarray) -> None:
        """Turn (width, n) float32 standard values into coordinates, in place."""
        _, left, right = self._arrays
        run, mixed = aligned((2, -(-len(columns) // 4) * 4, WIDTH))
        along = aligned((left.shape[1], WIDTH)) if len(right) else run
        _mix(*self._arrays, columns, run, along, mixed)


def _padded(matrix: np.ndarray) -> np.ndarray:
    """As float32, with zeros up to an even number of rows and a multiple of four columns."""
    rows, columns = matrix.shape
    padded = np.zeros((rows + rows % 2, columns + -columns % 4), np.float32)
    padded[:rows, :columns] = matrix
    return padded


@kernel
def _mix(
    own: np.ndarray,  # (5, width) the tails, then the diagonal
    left: np.ndarray,  # (width, r) padded; (width, width) if `right` is empty
    right: np.ndarray,  # (r, width) padded
    columns: np.ndarray,  # (width, n) in and out
    run: np.ndarray,  # (width, WIDTH) padded with zeros; scratch, like the next two
    along: np.ndarray,  # (r, WIDTH) padded; `run` itself if `right` is empty
    mixed: np.ndarray,  # (width, WIDTH)
) -> None:
    zero = np.float32(0)
    for start in range(0, columns.shape[1], WIDTH):
        size = min(WIDTH, columns.shape[1] - start)
        for j in range(len(columns)):
            low, high, below, above, factor = own[0, j], own[1, j], own[2, j], own[3, j], own[4, j]
            for i in range(size):
                run[j, i] = columns[j, np.uint64(start + i)]
            for i in range(WIDTH):
                past = min(run[j, i] - low, zero) * below + max(run[j, i] - high, zero) * above
                mixed[j, i] = run[j, i] * factor + past
        for j in range(0, len(right), 2):
            for i in range(WIDTH):
                along[j, i] = along[j + 1, i] = zero
            add_products(right, j, run, along)
        for j in range(0, len(left), 2):
            add_products(left, j, along, mixed)
        for j in range(len(columns)):
            for i in range(size):
                columns[j, np.uint64(start + i)] = mixed[j, i]
