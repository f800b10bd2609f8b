"""The kernel that holds each row against every witness, with its sums in vector registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from outsift.workers.kernels.jit import kernel
from outsift.workers.kernels.simd import PACKET, Lanes, intrinsic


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
