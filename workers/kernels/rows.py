"""Vector steps along one row, where those in `simd` go down a column of many rows.

The rows are float32, padded with zeros to a multiple of SPAN columns. No step checks bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from outsift.workers.kernels.jit import inline
from outsift.workers.kernels.simd import Lanes, intrinsic

SPAN = 8  # columns of a row that are handled at once
_WORD, _INDEX = ir.IntType(64), ir.IntType(32)


@intrinsic
def within_borders(_: Any, rows: Any, i: Any, columns: Any, borders: Any, n: Any) -> Any:
    """The mask of the SPAN tests `rows[i, columns[n, t]] <= borders[n, t]`.

    The columns are uint8, and below SPAN. LLVM turns the choice of them into one instruction.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Lanes(context, builder, signature, args, SPAN)
        rows, i, columns, borders, n = v.args
        row, picked = v.load(rows, i), v.vector(None)
        wanted = builder.zext(v.of(ir.IntType(8)).load(columns, n), v.of(_INDEX).vector)
        for lane in map(_INDEX, range(SPAN)):
            value = builder.extract_element(row, builder.extract_element(wanted, lane))
            picked = builder.insert_element(picked, value, lane)
        return v.mask(picked, v.load(borders, n))

    return types.int64(rows, types.int64, columns, borders, types.int64), emit


@inline
def with_room(rows: np.ndarray) -> np.ndarray:
    """A copy of rows that are not padded, after which there is room for a step to read on."""
    values, room = rows.reshape(-1), np.zeros(rows.size + SPAN, np.float32)
    for at in range(len(values)):
        room[at] = values[at]
    return room[: rows.size].reshape(rows.shape)


@intrinsic
def squared_between(_: Any, rows: Any, i: Any, others: Any, n: Any) -> Any:
    """The squared distance from `rows[i]` to `others[n]`, which come `with_room`.

    The order of the sum is fixed and nothing is fused, so the bits are the same on any processor.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Lanes(context, builder, signature, args, SPAN)
        rows, i, others, n = v.args

        def squares(at: Any) -> Any:
            gap = builder.fsub(v.load(rows, i, at), _padded(v, others, n, at))
            return builder.fmul(gap, gap)

        total = cgutils.alloca_once_value(builder, squares(_WORD(0)))
        width = builder.extract_value(rows.shape, 1)
        with cgutils.for_range_slice(builder, _WORD(SPAN), width, _WORD(SPAN)) as (at, _):
            builder.store(builder.fadd(builder.load(total), squares(at)), total)
        return builder.extract_element(_folded(builder, builder.load(total)), _INDEX(0))

    return types.float32(rows, types.int64, others, types.int64), emit


def _padded(v: Lanes, rows: Any, n: Any, at: Any) -> Any:
    """SPAN columns of a row, with zeros for those past its end."""
    builder, places = v.builder, v.of(_INDEX)
    left = builder.trunc(builder.sub(builder.extract_value(rows.shape, 1), at), _INDEX)
    inside = builder.icmp_signed("<", places.vector(list(range(SPAN))), places.splat(left))
    return builder.select(inside, v.load(rows, n, at), v.vector(None))


def _folded(builder: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves, as a vector of one."""
    if not (half := vector.type.count // 2):
        return vector
    lanes = (ir.VectorType(_INDEX, half)(list(range(at, at + half))) for at in (0, half))
    halves = (builder.shuffle_vector(vector, vector, some) for some in lanes)
    return _folded(builder, builder.fadd(*halves))
