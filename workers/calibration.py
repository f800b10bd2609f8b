"""From a sample of the table to a fitted encoder and a method that has learnt what is usual."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from outsift.workers import methods
from outsift.workers.kernels.sort import chosen
from outsift.workers.lazy import lazy
from outsift.workers.methods.base import Method, Sample
from outsift.workers.neighbours.search import search
from outsift.workers.neighbours.table import Found, look_up
from outsift.workers.neighbours.tree import Cells, build
from outsift.workers.options import MethodOptions
from outsift.workers.prepare.encoder import Columns, Encoded, Encoder
from outsift.workers.prepare.kinds import SEARCHED
from outsift.workers.prepare.sampling import probe_count, spaced
from outsift.workers.prepare.tiles import sampled_for_tiles

_FITTED_VALUES, _FITTED_ROWS = 8_000_000, 20_000  # the most that the encoder is fitted on
_FEW, _MANY = 4, 16  # the ranks of the two neighbours whose distances show the dimension
_DIMENSION_PROBES = 500
_COMPARISONS, _FEWEST_ORDINARY = 5 * 10**8, 100


def fit_encoder(numbers: np.ndarray, order: np.ndarray, columns: Columns, scale: str) -> Encoder:
    """From the sample's (m, d) numbers, and their order `by_value`."""
    some = spaced(min(_FITTED_ROWS, _FITTED_VALUES // numbers.shape[1]), len(numbers))
    return Encoder.fit(chosen(numbers, order[some]), columns, scale)


@dataclass
class Sampled:
    """The sampled rows that have a point, ready to be searched."""

    encoder: Encoder
    numbers: np.ndarray  # (m, d)
    points: np.ndarray  # (m, width)
    rows: np.ndarray  # (m,) in order
    order: np.ndarray  # (m,) places, `by_value`
    total: int  # about how many of the table's rows have a point

    @classmethod
    def of(
        cls,
        encoder: Encoder,
        numbers: np.ndarray,
        rows: np.ndarray,
        order: np.ndarray,
        total: int,
        drops: Callable[[np.ndarray], np.ndarray] | None = None,
        encoded: Encoded | None = None,
    ) -> "Sampled":
        """From a sample of a table of `total` rows. Points that `drops` picks are left out."""
        points, kinds = encoded or encoder.encode(numbers, encoder.point_type())
        searched = (kinds == SEARCHED) & ~drops(points) if drops else kinds == SEARCHED
        total = round(total * searched.mean())
        if not searched.all():
            numbers, points, rows = numbers[searched], points[searched], rows[searched]
            order = (np.cumsum(searched) - 1)[order[searched[order]]]
        return cls(encoder, numbers, points, rows, order, total)

    @lazy
    def cells(self) -> Cells:
        # With row numbers of the tiles' type, the same compiled kernels serve both.
        rows = self.rows.astype(np.uint32) if self.rows.max(initial=0) < 2**32 else self.rows
        return build([(self.points, rows)], self.encoder.weights)

    def probes(self) -> np.ndarray:
        """The places of the rows whose neighbours describe the table."""
        return self._spread(probe_count(*self.points.shape))

    def _spread(self, count: int) -> np.ndarray:
        return self.order[spaced(count, len(self.order))]

    def search(self, places: np.ndarray, k: int) -> Found:
        """These rows' neighbours among the sampled rows."""
        rows, points = self.rows[places], np.ascontiguousarray(self.points[places])
        found = search(self.cells, self.encoder.weights, points, rows, k)
        return look_up(self.cells, rows, points, *found, with_points=False)

    def search_all(self, k: int) -> Found:
        """The same for every row, in row order. It is quickest to search them in cell order."""
        cells, homes = self.cells, np.arange(len(self.rows))
        points, back = cells.points(homes), np.argsort(cells.rows)
        found = search(cells, self.encoder.weights, points, cells.rows, k, None, homes)
        return look_up(cells, cells.rows, points, *found, with_points=False).take(back)

    def for_tiles(self, chunk_rows: int) -> np.ndarray:
        """Enough of the points to draw tiles of this size."""
        return self.points[spaced(sampled_for_tiles(self.total, chunk_rows), len(self.points))]

    def shrink(self) -> float:
        """The usual ratio of a neighbour distance in the table to one in the sample.

        Distances fall as the density to the power of 1 / dimension, and the dimension shows in
        how they grow from one neighbour to the next.
        """
        if self.total <= len(self.rows) or len(self.rows) <= _MANY:
            return 1.0
        squared = self.search(self._spread(_DIMENSION_PROBES), _MANY).squared
        few, many = squared[squared[:, _FEW - 1] > 0][:, [_FEW - 1, _MANY - 1]].T
        if not len(few):
            return 1.0
        power = np.median(np.log(many / few)) / 2 / np.log((_MANY - 1 / 3) / (_FEW - 1 / 3))
        return float((len(self.rows) / self.total) ** min(power, 1))


def learn(
    sampled: Sampled, probes: Found, shrink: float, options: MethodOptions
) -> tuple[Method, Sample]:
    """The method, once it has studied the `probes`, and what it was shown."""
    searched = probes.searched(sampled.encoder)
    sample = Sample(
        probes=replace(searched, distances=searched.distances * shrink),
        shrink=shrink,
        points=sampled.encoder.positions(sampled.points),
        total=sampled.total,
        coarse=options.scale == "auto" and shrink < 1,
    )
    method = methods.create(options)
    method.learn(sample)
    return method, sample


def ordinary_numbers(
    sampled: Sampled, method: Method, sample: Sample, wanted: int | None = None
) -> np.ndarray:
    """The numbers of the probes that do not stand out, to hold flagged rows against.

    Each flagged row is compared with them all, so there are fewer where millions are `wanted`.
    """
    raw, threshold = method.weigh(sample.probes), method.threshold(None)
    # As published, every row is a candidate, and the threshold says nothing.
    limit = threshold if threshold > -np.inf else sample.fence(raw)
    places = sampled.probes()[raw <= max(limit, np.median(raw))]
    affordable = max(_COMPARISONS // (wanted or 1), _FEWEST_ORDINARY)
    return chosen(sampled.numbers, places[spaced(affordable, len(places))])
