"""Vector steps that Numba does not find by itself. LLVM fits them to whatever the processor has.

They work in the array's own precision, so callers leave a `margin` for rounding. None of them
checks bounds. A mask has bit i set for lane i.
"""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

WIDTH = 64  # rows measured at once
PACKET = 16  # queries tested against a box at once
# Squares below this may have underflowed in float32, so they prove nothing.
TINY = 1e-30
# Kernels call an intrinsic without its first argument, which type checkers cannot follow.
intrinsic: Callable[[Any], Any] = extending.intrinsic


def margin(columns: np.ndarray) -> float:
    """More than the relative rounding error of a squared distance in these (d, n) columns."""
    return float(np.finfo(columns.dtype).eps) * (len(columns) + 16)


def aligned(shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
    """Zeros of four bytes each that start on a cache line, so that no vector load spans two."""
    size = math.prod(shape)
    room: np.ndarray = np.zeros(size + 16, dtype)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)


class Lanes:
    """Emits vector instructions over an intrinsic's array arguments."""

    def __init__(
        self, context: Any, builder: Any, signature: Any, args: Any, lanes: int, dtype: Any = None
    ) -> None:
        """The lanes have the first argument's type, unless a `dtype` is given."""

        def opened(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Tuple):
                return list(map(opened, kind.types, cgutils.unpack_tuple(builder, value)))
            is_array = isinstance(kind, types.Array)
            return context.make_array(kind)(context, builder, value) if is_array else value

        self.builder, self.args = builder, list(map(opened, signature.args, args))
        self.vector = ir.VectorType(context.get_data_type(dtype or signature.args[0].dtype), lanes)

    def of(self, element: Any) -> "Lanes":
        """As many lanes of another type."""
        other = copy.copy(self)
        other.vector = ir.VectorType(element, self.vector.count)
        return other

    def address(self, array: Any, row: Any = None, at: Any = None) -> Any:
        offset = ir.IntType(64)(0) if at is None else at
        if row is not None:
            length = self.builder.extract_value(array.shape, 1)
            offset = self.builder.add(self.builder.mul(row, length), offset)
        return self.builder.gep(array.data, [offset])

    def _vector_at(self, *where: Any) -> Any:
        return self.builder.bitcast(self.address(*where), self.vector.as_pointer())

    def load(self, *where: Any) -> Any:
        return self.builder.load(self._vector_at(*where), align=4)

    def store(self, value: Any, *where: Any) -> None:
        self.builder.store(value, self._vector_at(*where), align=4)

    def splat(self, value: Any) -> Any:
        one = self.builder.insert_element(self.vector(None), value, ir.IntType(32)(0))
        zeros = ir.VectorType(ir.IntType(32), self.vector.count)(None)
        return self.builder.shuffle_vector(one, one, zeros)

    def repeat(self, *where: Any) -> Any:
        return self.splat(self.builder.load(self.address(*where)))

    def larger(self, a: Any, b: Any) -> Any:
        return self.compare("maxnum", self.vector, a, b)

    def smaller(self, a: Any, b: Any) -> Any:
        return self.compare("minnum", self.vector, a, b)

    def compare(self, name: str, result: Any, *vectors: Any) -> Any:
        """Call one of LLVM's minima or maxima, on vectors without NaN.

        With AVX2 that is far quicker than a comparison and a choice.
        """
        suffix = f"v{self.vector.count}{self.vector.element.intrinsic_name}"
        shape = ir.FunctionType(result, [self.vector] * len(vectors))
        function = cgutils.get_or_insert_function(
            self.builder.module, shape, f"llvm.{name}.{suffix}"
        )
        return self.builder.call(function, vectors, fastmath=["nnan", "nsz"])

    def sum_of_squares(self, count: Any, term: Callable[[Any], Any]) -> Any:
        builder, fused = self.builder, ["contract"]
        total = cgutils.alloca_once_value(builder, self.vector(None))
        with cgutils.for_range(builder, count) as loop:
            step = term(loop.index)
            square = builder.fmul(step, step, flags=fused)
            builder.store(builder.fadd(builder.load(total), square, flags=fused), total)
        return builder.load(total)

    def squares(self, weights: Any, gap: Callable[[Any], Any]) -> Any:
        """The sum over columns j of (gap(j) * weights[j]) squared."""
        return self.sum_of_squares(
            weights.nitems, lambda j: self.builder.fmul(gap(j), self.repeat(weights, None, j))
        )

    def mask(self, values: Any, limits: Any) -> Any:
        passed = self.builder.fcmp_ordered("<=", values, limits)
        bits = self.builder.bitcast(passed, ir.IntType(self.vector.count))
        return self.builder.zext(bits, ir.IntType(64))


@intrinsic
def measure(
    _: Any, columns: Any, start: Any, points: Any, q: Any, weights: Any, out: Any, at: Any
) -> Any:
    """Put the squared distances from `points[q]` to WIDTH rows of `columns` into `out[at:]`."""

    def emit(*call: Any) -> None:
        v = Lanes(*call, lanes=WIDTH)  # type: ignore[misc]
        columns, start, points, q, weights, out, at = v.args

        def gap(j: Any) -> Any:
            return v.builder.fsub(v.load(columns, j, start), v.repeat(points, q, j))

        v.store(v.squares(weights, gap), out, None, at)

    return types.void(columns, types.int64, points, types.int64, weights, out, types.int64), emit


@intrinsic
def measure_plainly(
    _: Any, table: Any, first: Any, at: Any, points: Any, q: Any, out: Any, to: Any
) -> Any:
    """Put the squared distances from `points[q]` to WIDTH rows into `out.flat[to:]`, unweighted.

    The rows' d columns are `table[first : first + d, at : at + WIDTH]`.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v = Lanes(context, builder, signature, args, WIDTH)
        table, first, at, points, q, out, to = v.args

        def gap(j: Any) -> Any:
            return builder.fsub(v.load(table, builder.add(first, j), at), v.repeat(points, q, j))

        v.store(v.sum_of_squares(builder.extract_value(points.shape, 1), gap), out, None, to)

    word = types.int64
    return types.void(table, word, word, points, word, out, word), emit


@intrinsic
def at_most(_: Any, values: Any, start: Any, limit: Any) -> Any:
    """The mask of the WIDTH values from `start` that do not exceed `limit`."""

    def emit(*call: Any) -> Any:
        v = Lanes(*call, lanes=WIDTH)  # type: ignore[misc]
        values, start, limit = v.args
        return v.mask(v.load(values, None, start), v.splat(limit))

    return types.int64(values, types.int64, values.dtype), emit


@intrinsic
def rank_among(_: Any, values: Any, start: Any, count: Any, at: Any, ranks: Any) -> Any:
    """How many of the `count` values from `start` do not exceed `values[start + at + i]`.

    That goes to the int64 `ranks[at + i]`, for each i below PACKET.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v = Lanes(context, builder, signature, args, PACKET)
        (values, start, count, at, ranks), whole = v.args, v.of(ir.IntType(64))
        own = v.load(values, None, builder.add(start, at))
        total = cgutils.alloca_once_value(builder, whole.vector(None))
        with cgutils.for_range(builder, count) as loop:
            other = v.repeat(values, None, builder.add(start, loop.index))
            passed = builder.zext(builder.fcmp_ordered("<=", other, own), whole.vector)
            builder.store(builder.add(builder.load(total), passed), total)
        whole.store(builder.load(total), ranks, None, at)

    word = types.int64
    return types.void(values, word, word, word, ranks), emit


@intrinsic
def take_least(_: Any, values: Any, out: Any, rank: Any) -> Any:
    """Move the least of each column of the (n, WIDTH) `values` to `out[rank]`, leaving inf."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v = Lanes(context, builder, signature, args, WIDTH)
        values, out, rank = v.args
        least = cgutils.alloca_once_value(builder, v.vector([float("inf")] * WIDTH))
        with cgutils.for_range(builder, builder.extract_value(values.shape, 0)) as loop:
            row, held = v.load(values, loop.index), builder.load(least)
            builder.store(v.smaller(row, held), least)
            v.store(v.larger(held, row), values, loop.index)
        v.store(builder.load(least), out, rank)

    return types.void(values, out, types.int64), emit


@intrinsic
def reaching(_: Any, packet: Any, limits: Any, low: Any, high: Any, box: Any, weights: Any) -> Any:
    """The mask of the (d, PACKET) queries whose squared distance to a box is within their limit."""

    def emit(*call: Any) -> Any:
        v = Lanes(*call, lanes=PACKET)  # type: ignore[misc]
        packet, limits, low, high, box, weights = v.args

        def gap(j: Any) -> Any:
            values = v.load(packet, j)
            below = v.builder.fsub(v.repeat(low, box, j), values)
            above = v.builder.fsub(values, v.repeat(high, box, j))
            return v.larger(v.larger(below, above), v.vector(None))

        return v.mask(v.squares(weights, gap), v.load(limits))

    return types.int64(packet, limits, low, high, types.int64, weights), emit


@intrinsic
def extremes(_: Any, values: Any, start: Any, count: Any) -> Any:
    """The least and greatest of the `count` values from `start`; `count` is 1 to WIDTH."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Lanes(context, builder, signature, args, WIDTH)
        values, start, count = v.args
        lanes = v.vector([float(lane) for lane in range(WIDTH)])
        used = builder.fcmp_ordered("<", lanes, v.splat(builder.sitofp(count, v.vector.element)))
        kept = builder.select(used, v.load(values, None, start), v.repeat(values, None, start))
        found = [v.compare(f"vector.reduce.{f}", v.vector.element, kept) for f in ("fmin", "fmax")]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(values.dtype, 2)(values, types.int64, types.int64), emit


@intrinsic
def first_lanes(_: Any, count: Any) -> Any:
    """The mask of the first `count` lanes, or of all WIDTH; `count` is positive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        spare = builder.sub(word(WIDTH), args[0])
        spare = builder.select(builder.icmp_signed("<", spare, word(0)), word(0), spare)
        return builder.lshr(word(-1), spare)

    return types.int64(types.int64), emit


@intrinsic
def count_lanes(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def lowest_lane(_: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit
