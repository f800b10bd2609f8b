"""The kernels that hold each row, or each cell, against every witness."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from outsift.workers.kernels.jit import inline, kernel
from outsift.workers.kernels.simd import PACKET, Lanes, intrinsic

_SIZE = 2**63 - 2**20  # the bits of a float that are kept; the others hold its place


def measure(points: np.ndarray, centres: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The two results of `_measure`, for (n, d) points and (w, d) centres of any size."""
    count, width = points.shape
    columns = np.zeros((width + -width % 4, count + -count % PACKET))
    padded, out = np.zeros((len(centres), len(columns))), np.empty((2, columns.shape[1]))
    columns[:width, :count], padded[:, :width] = points.T, centres
    _measure(columns, padded, factors, out)
    return out[:, :count]


@kernel
def _measure(
    columns: np.ndarray,  # (d, n) with d a multiple of four, and n of PACKET
    centres: np.ndarray,  # (w, d)
    factors: np.ndarray,  # (3, w) 1 / spacing, 1 / hold², 1 / reach²
    out: np.ndarray,  # (2, n) the least 1 / lent spacing, and the least (distance / reach)²
) -> None:
    for start in range(0, columns.shape[1], PACKET):
        _measure_packet(columns, start, centres, factors, out)


@kernel
def choose(
    squares: np.ndarray,  # (c, w) squared, from the cells' centres to the witnesses
    spreads: np.ndarray,  # (c,)
    width: int,
    factors: np.ndarray,  # as for `_measure`
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The results of `Witnesses.serving`."""
    cells, count = squares.shape
    lenders, hosts, apart = np.empty(cells, np.int64), np.empty(cells, np.int64), np.empty(cells)
    sides, tightness, remoteness = np.empty(count), np.empty(count), np.empty(count)
    for c in range(cells):
        # Nearly all of a cell's rows lie within its far side. In many columns, a row's offset from
        # the centre is nearly at right angles to any direction.
        along, across = 5 / np.sqrt(width), 1 + 3 * np.sqrt(2 / width)
        along, across = along * spreads[c], across * spreads[c] * spreads[c]
        for w in range(count):
            sides[w] = side = squares[c, w] + np.sqrt(squares[c, w]) * along + across
            beyond = max(side * factors[1, w], 1.0)
            tightness[w], remoteness[w] = factors[0, w] * beyond * beyond, side * factors[2, w]
        lenders[c], hosts[c] = _least(tightness), _least(remoteness)
        apart[c] = np.sqrt(sides[lenders[c]])
    return lenders, hosts, apart


@inline
def _least(values: np.ndarray) -> int:
    """The place of the least of some positive values, to within a billionth.

    They are ordered as their bits are, and a minimum of integers is vectorised.
    """
    bits, least = values.view(np.int64), 2**63 - 1
    for place in range(len(bits)):
        least = min(least, (bits[place] & _SIZE) | place)
    return least & ~_SIZE


@intrinsic
def _measure_packet(_: Any, columns: Any, start: Any, centres: Any, factors: Any, out: Any) -> Any:
    """PACKET rows of `_measure`. Nothing is fused, so the bits are the same on any processor."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v, word = Lanes(context, builder, signature, args, PACKET), ir.IntType(64)
        columns, start, centres, factors, out = v.args
        one, endless = (v.splat(v.vector.element(value)) for value in (1, np.inf))
        least = [cgutils.alloca_once_value(builder, endless) for _ in range(2)]
        with cgutils.for_range(builder, builder.extract_value(centres.shape, 0)) as loop:
            inverse, hold, reach = (v.repeat(factors, word(n), loop.index) for n in range(3))
            squares = _squares(v, columns, start, centres, loop.index)
            beyond = v.larger(builder.fmul(squares, hold), one)
            tightness = builder.fmul(inverse, builder.fmul(beyond, beyond))
            for kept, value in zip(least, (tightness, builder.fmul(squares, reach)), strict=True):
                builder.store(v.smaller(builder.load(kept), value), kept)
        for n, kept in enumerate(least):
            v.store(builder.load(kept), out, word(n), start)

    return types.void(columns, types.int64, centres, factors, out), emit


def _squares(v: Lanes, columns: Any, start: Any, centres: Any, w: Any) -> Any:
    """The rows' squared distances from centre w, added four columns at a time."""
    builder, word = v.builder, ir.IntType(64)
    total = cgutils.alloca_once_value(builder, v.vector(None))
    width = builder.extract_value(columns.shape, 0)
    with cgutils.for_range_slice(builder, word(0), width, word(4)) as (first, _):
        four = (builder.add(first, word(n)) for n in range(4))
        gaps = (builder.fsub(v.load(columns, j, start), v.repeat(centres, w, j)) for j in four)
        a, b, c, d = (builder.fmul(gap, gap) for gap in gaps)
        step = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
        builder.store(builder.fadd(builder.load(total), step), total)
    return builder.load(total)
