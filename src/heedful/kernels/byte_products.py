"""Multiplying vectors of bytes: a group of four inputs meets four weights in each lane.

With VNNI or Arm's dot products, one instruction adds a group's products to 32 bits. Elsewhere
they are added in pairs, in 16 bits, and widening those sums costs as much as the products. So a
run of groups is summed first, and inputs and weights are rounded such that no run can overflow.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from heedful.kernels.processor import ARM, LANES, SUM_OF_FOUR, SUM_OF_TWO
from heedful.kernels.vector import I8, I16, I32, INT_VECTOR, VECTOR, call, neighbours, pick, repeat

GROUP = 4
NARROW = SUM_OF_FOUR is None  # then inputs go from 0 to 127, and otherwise from -128 to 127
RUN = 4 if NARROW else 1  # groups
# The most that a run's positive weights add up to in one sum, or its negative ones. Rounding may
# add 4, and 252 · 127 fits 16 bits.
RUN_WEIGHT = 248
WEIGHT_OFFSET = 0 if NARROW or ARM else 128  # VNNI takes one side without a sign

BYTE_VECTOR, _WORD_VECTOR = ir.VectorType(I8, 4 * LANES), ir.VectorType(I16, 2 * LANES)


def add_products(builder: Any, sums: Any, groups: list[Any], weights: list[Any]) -> Any:
    """IR that adds up to RUN groups of inputs, each an int32, times their weights."""
    inputs = [builder.bitcast(repeat(builder, group), BYTE_VECTOR) for group in groups]
    if SUM_OF_FOUR:
        sides = (builder.bitcast(x, BYTE_VECTOR if ARM else INT_VECTOR) for x in weights + inputs)
        return call(builder, SUM_OF_FOUR, INT_VECTOR, sums, *sides)
    pairs = (_pairs(builder, *sides) for sides in zip(inputs, weights, strict=True))
    return _add_widened(builder, sums, reduce(builder.add, pairs))


def add_signed_products(builder: Any, sums: Any, groups: list[Any], weights: list[Any]) -> Any:
    """The same for one group, whose narrow inputs go from -64 to 63."""
    if SUM_OF_FOUR:
        return add_products(builder, sums, groups, weights)
    lift = BYTE_VECTOR(64)
    lifted = builder.add(builder.bitcast(repeat(builder, *groups), BYTE_VECTOR), lift)
    pairs = builder.sub(_pairs(builder, lifted, *weights), _pairs(builder, lift, *weights))
    return _add_widened(builder, sums, pairs)


@intrinsic
def shared_totals(_: Any, floats: Any) -> Any:
    """In each lane, the total of all the lanes whose products go to the same sum of 16 bits."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (x,) = arguments
        for distance in (d for d in (1, GROUP, 2 * GROUP) if d < LANES):
            x = builder.fadd(x, pick(builder, x, (lane ^ distance for lane in range(LANES))))
        return x

    return VECTOR(floats), emit


def _pairs(builder: Any, inputs: Any, weights: Any) -> Any:
    if SUM_OF_TWO:
        return call(builder, SUM_OF_TWO, _WORD_VECTOR, inputs, weights)
    (x, w), eight = (builder.bitcast(v, _WORD_VECTOR) for v in (inputs, weights)), _WORD_VECTOR(8)
    low = builder.ashr(builder.shl(w, eight), eight)
    first = builder.mul(builder.and_(x, _WORD_VECTOR(255)), low)
    return builder.add(first, builder.mul(builder.lshr(x, eight), builder.ashr(w, eight)))


def _add_widened(builder: Any, sums: Any, pairs: Any) -> Any:
    wide = builder.sext(pairs, ir.VectorType(I32, 2 * LANES))
    return builder.add(sums, builder.add(*neighbours(builder, wide)))  # x86's pmaddwd, with ones
