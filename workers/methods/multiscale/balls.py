"""Balls of many sizes around sampled points, in a k-d tree.

Distances are measured in float32. They are the same in any batch, and `error` bounds the rounding.
"""

from typing import NamedTuple

import numpy as np

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.simd import WIDTH, at_most, extremes, lowest_lane, measure
from outsift.workers.neighbours.tree import COLUMN, LEFT, START, STOP, Cells

_FARTHEST = 1e12  # positions are clipped here, so that their squares stay finite
_HUGE, _NO_BALL = np.float32(1e37), np.float32(1e38)  # as squared ratios


def narrow(points: np.ndarray) -> np.ndarray:
    return points.clip(-_FARTHEST, _FARTHEST, out=np.empty(points.shape, np.float32))


class Nearest(NamedTuple):
    ball: np.ndarray  # (n,) the one whose centre is the fewest of its own radii away
    radii_away: np.ndarray  # (n,) how many that is
    widest: np.ndarray  # (n,) the largest radius of that ball and of those that hold the point


class Balls(NamedTuple):
    centres: np.ndarray  # (d, m + padding) float32, in cell order
    radii: np.ndarray  # (m + padding,) float32; 0 where there is no ball. At least one is positive.
    nodes: np.ndarray  # (nodes, 4) as in `Cells`
    low: np.ndarray  # (nodes, d) around the centres
    high: np.ndarray
    largest: np.ndarray  # (nodes,) radius

    @classmethod
    def around(cls, cells: Cells, radii: np.ndarray) -> "Balls":
        radii = np.pad(radii.astype(np.float32), (0, WIDTH))
        largest = _largest(cells.nodes, radii)
        return cls(cells.columns, radii, cells.nodes, cells.low, cells.high, largest)

    def nearest(
        self,
        points: np.ndarray,
        spreads: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Nearest:
        """To (n, d) points, or to clouds that lie about `spreads` from them.

        Distances along each axis are multiplied by the (d,) `weights`, which stretches the balls.
        """
        weights = np.ones(points.shape[1]) if weights is None else weights
        spreads = np.zeros(len(points)) if spreads is None else spreads
        found = Nearest(np.zeros(len(points), np.int64), *np.zeros((2, len(points))))
        _nearest(self, narrow(points), narrow(spreads), narrow(weights), *found)
        return found

    def error(self, ball: np.ndarray) -> np.ndarray:
        """More than rounding can add to the distance of a point in each of these balls."""
        return 1e-6 * self.radii[ball] + 2e-7 * np.abs(self.centres[:, ball]).sum(axis=0)


@kernel
def _largest(nodes: np.ndarray, radii: np.ndarray) -> np.ndarray:
    largest = np.zeros(len(nodes), np.float32)
    for node in range(len(nodes) - 1, -1, -1):  # Children come after their parent.
        left = nodes[node, LEFT]
        if left:
            largest[node] = max(largest[left], largest[left + 1])
        else:
            for i in range(nodes[node, START], nodes[node, STOP]):
                largest[node] = max(largest[node], radii[i])
    return largest


@kernel
def _nearest(
    balls: Balls,
    points: np.ndarray,  # (n, d)
    spreads: np.ndarray,  # (n,)
    weights: np.ndarray,  # (d,)
    ball: np.ndarray,  # (n,) out, like the next two
    radii_away: np.ndarray,
    widest: np.ndarray,
) -> None:
    centres, radii, nodes, low, high, largest = balls
    stack = np.empty(len(nodes) + 1, np.int32)
    lightest = np.float64(weights.min()) ** 2  # A looser bound for boxes, but a cheaper one.
    ratios, holding = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.float32)
    for q in range(len(points)):
        best, wide, stack[0], pending = np.inf, 0.0, 0, 1  # `best` is `radii_away`, squared.
        while pending:
            pending -= 1
            node = stack[pending]
            most, left = np.float64(largest[node]), nodes[node, LEFT]
            gap = spreads[q] ** 2 + lightest * _squared_to_box(low, high, node, points, q)
            if gap >= most * most * (max(best, 1.0) if most > wide else best) or most == 0:
                continue
            if left:
                side = points[q, nodes[node, COLUMN]] > high[left, nodes[node, COLUMN]]
                stack[pending], stack[pending + 1] = left + 1 - side, left + side
                pending += 2
                continue
            # Only a pile of copies is larger than WIDTH; its first points stand for it.
            start = np.int64(nodes[node, START])
            count = min(nodes[node, STOP] - start, WIDTH)
            measure(centres, start, points, q, weights, ratios, 0)
            for i in range(WIDTH):
                squared, radius = ratios[i] + spreads[q] * spreads[q], radii[np.uint64(start + i)]
                ratio = min(squared / (radius * radius), _HUGE)
                ratios[i] = ratio if radius > 0 else _NO_BALL
                holding[i] = radius if squared < radius * radius else np.float32(0)
            least, wide = extremes(ratios, 0, count)[0], max(wide, extremes(holding, 0, count)[1])
            if least < best:
                best, ball[q] = least, start + lowest_lane(at_most(ratios, 0, least))
        radii_away[q], widest[q] = np.sqrt(best), max(wide, radii[ball[q]])


@inline
def _squared_to_box(
    low: np.ndarray, high: np.ndarray, box: int, points: np.ndarray, q: int
) -> float:
    total = 0.0
    for j in range(points.shape[1]):
        total += max(low[box, j] - points[q, j], points[q, j] - high[box, j], 0.0) ** 2
    return total
