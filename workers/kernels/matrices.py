"""Steps of matrix products, which keep their sums in the processor's vector registers.

As in `simd`, none of them checks bounds.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from outsift.workers.kernels.simd import WIDTH, Lanes, intrinsic

GROUP = 6  # queries multiplied at once
# Rows whose sums for a group fit in the registers.
_IN_REGISTERS = WIDTH if binding.get_host_cpu_features().get("avx512bw") else 16
_WORD, _PAIR = ir.IntType(64), ir.IntType(32)


@intrinsic
def subtract_products(_: Any, rows: Any, panel: Any, queries: Any, q: Any, out: Any) -> Any:
    """`out[n * WIDTH + i] = start[i] - queries[q + n] · x_i`, for GROUP queries and WIDTH rows x.

    Returns whether any of those is within its query's limit. Each vector is a scale times 16-bit
    integers, of which a processor multiplies twice as many at once as of float32. Two columns
    share an int32. The arguments are tuples:

    rows     pairs (panels * p, WIDTH), scales (panels, WIDTH), start (panels, WIDTH)
    queries  pairs (n, p), scales (n,), limits (n,), and an int32 to start each product from
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = Lanes(context, builder, signature, args, _IN_REGISTERS, types.float32)
        (pairs, scales, start), panel, (asking, own_scales, limits, spare), q, out = v.args
        hits, first = _WORD(0), builder.mul(panel, builder.extract_value(asking.shape, 1))
        members = [builder.add(q, _WORD(n)) for n in range(GROUP)]
        for at in range(0, WIDTH, _IN_REGISTERS):
            sums = _integer_products(v, pairs, first, _WORD(at), asking, members, spare)
            for n, (member, total) in enumerate(zip(members, sums, strict=True)):
                product = builder.fmul(
                    builder.sitofp(total, v.vector), v.load(scales, panel, _WORD(at))
                )
                product = builder.fmul(product, v.repeat(own_scales, None, member))
                left = builder.fsub(v.load(start, panel, _WORD(at)), product)
                v.store(left, out, None, _WORD(n * WIDTH + at))
                hits = builder.or_(hits, v.mask(left, v.repeat(limits, None, member)))
        return builder.icmp_unsigned("!=", hits, _WORD(0))

    return types.boolean(rows, types.int64, queries, types.int64, out), emit


def _integer_products(
    floats: Lanes, rows: Any, first: Any, at: Any, queries: Any, members: list, spare: Any
) -> list:
    """LLVM knows this pattern as one instruction, where the processor has it."""
    v, builder = floats.of(_PAIR), floats.builder
    halves, wide = (ir.VectorType(ir.IntType(bits), 2 * v.vector.count) for bits in (16, 32))
    even, odd = (v.vector(list(range(side, wide.count, 2))) for side in (0, 1))
    sums = [cgutils.alloca_once_value(builder, v.splat(spare)) for _ in members]
    with cgutils.for_range(builder, builder.extract_value(queries.shape, 1)) as loop:
        values = v.load(rows, builder.add(first, loop.index), at)
        for member, total in zip(members, sums, strict=True):
            factors = (values, v.repeat(queries, member, loop.index))
            terms = builder.mul(*(builder.sext(builder.bitcast(f, halves), wide) for f in factors))
            paired = builder.add(*(builder.shuffle_vector(terms, terms, s) for s in (even, odd)))
            builder.store(builder.add(builder.load(total), paired), total)
    return [builder.load(total) for total in sums]


@intrinsic
def add_products(_: Any, factors: Any, row: Any, terms: Any, sums: Any) -> Any:
    """Add `factors[row : row + 2] @ terms` to those rows of `sums`, which has WIDTH columns.

    The terms are a multiple of four. Nothing is fused, so the bits are the same on any processor.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        v = Lanes(context, builder, signature, args, _IN_REGISTERS)
        factors, row, terms, sums = v.args
        rows, count = (row, builder.add(row, _WORD(1))), builder.extract_value(factors.shape, 1)
        for at in map(_WORD, range(0, WIDTH, _IN_REGISTERS)):
            totals = [cgutils.alloca_once_value(builder, v.load(sums, own, at)) for own in rows]
            with cgutils.for_range_slice(builder, _WORD(0), count, _WORD(4)) as (first, _):
                four = [builder.add(first, _WORD(n)) for n in range(4)]
                starts = (builder.add(builder.mul(j, _WORD(WIDTH)), at) for j in four)
                loaded = [(j, v.load(terms, None, s)) for j, s in zip(four, starts, strict=True)]
                for own, total in zip(rows, totals, strict=True):
                    a, b, c, d = (builder.fmul(t, v.repeat(factors, own, j)) for j, t in loaded)
                    step = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
                    builder.store(builder.fadd(builder.load(total), step), total)
            for own, total in zip(rows, totals, strict=True):
                v.store(builder.load(total), sums, own, at)

    return types.void(factors, types.int64, terms, sums), emit
