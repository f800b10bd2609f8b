"""Boxes of a grid, cut so that each of a file's chunks is decoded only once."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

Box = tuple[slice, ...]  # A start and a stop along each axis.


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def cells_in(box: Box) -> int:
    return math.prod(shape_of(box))


def within(box: Box, outer: Box) -> Box:
    """The same cells, counted from the corner of `outer`."""
    return tuple(
        slice(s.start - o.start, s.stop - o.start) for s, o in zip(box, outer, strict=True)
    )


def overlap(one: Box, other: Box) -> Box | None:
    sides = zip(one, other, strict=True)
    box = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in sides)
    return box if all(side.start < side.stop for side in box) else None


def stripes(box: Box, chunks: Sequence[int], cells: int) -> Iterator[Box]:
    """Boxes of whole chunks that follow each other in C order, of `cells` cells if chunks allow.

    Chunks that are long in an outer axis, such as time, make a stripe as large as all of them.
    """
    return _cut(box, stripe_shape(shape_of(box), chunks, cells))


def stripe_shape(shape: Sequence[int], chunks: Sequence[int], cells: int) -> tuple[int, ...]:
    for axis, chunk in enumerate(chunks):
        inner = math.prod(shape[axis + 1 :])
        if min(chunk, shape[axis]) > 1 or inner <= cells:
            step = max(cells // max(inner, 1) // chunk, 1) * chunk
            return (*[1] * axis, step, *shape[axis + 1 :])
    return ()


def tiles(box: Box, chunks: Sequence[int], cells: int) -> Iterator[Box]:
    """Boxes of whole chunks and about `cells` cells, whose cells need not be consecutive."""
    steps, shape = list(chunks), shape_of(box)
    for axis in reversed(range(len(box))):
        room = cells // math.prod(map(min, steps, shape))
        steps[axis] *= max(min(room, -(-shape[axis] // steps[axis])), 1)
    return _cut(box, steps, chunks)


def _cut(box: Box, steps: Sequence[int], chunks: Sequence[int] | None = None) -> Iterator[Box]:
    """Cut in steps, from the box's corner or else from the corner of the chunk that it lies in."""
    sides = []
    for axis, (side, step) in enumerate(zip(box, steps, strict=True)):
        first = side.start - side.start % chunks[axis] if chunks else side.start
        starts = range(first, side.stop, max(step, 1))
        sides.append([slice(max(at, side.start), min(at + step, side.stop)) for at in starts])
    return product(*sides)
