"""The innermost loop of a matrix product: a few rows by a few columns, summed in registers.

Every output is summed in the same order whatever the tile's height, so a row's result does not
depend on the rows beside it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from heedful.kernels.vector import (
    FLOAT_VECTOR,
    I8,
    I16,
    I32,
    I64,
    INT_VECTOR,
    LANES,
    REGISTERS,
    at,
    call,
    pick,
    repeat,
)

ROWS = 6  # of a full tile
SUMS = 4 if REGISTERS == 32 else 2  # vectors of sums for each row
PANEL = SUMS * LANES  # the outputs whose int8 weights are stored together

_PREFETCH_BYTES = 4096


def _accumulate(
    builder: Any, rows: int, steps: Any, kind: Any, operands: Callable[..., Any], add: Any
) -> list[list[Any]]:
    """IR for sums[row][i] = add(sums[row][i], input(row), weights[i]) over all steps."""
    sums = [
        [cgutils.alloca_once_value(builder, kind(None)) for _ in range(SUMS)] for _ in range(rows)
    ]
    with cgutils.for_range(builder, steps) as loop:
        read_input, weights = operands(loop.index)
        for row in range(rows):
            x = read_input(I64(row))
            for cell, weight in zip(sums[row], weights, strict=True):
                builder.store(add(builder.load(cell), x, weight), cell)
        body = builder.block
    _forbid_unrolling(builder.module, body.terminator)  # unrolled, the sums spill to memory
    return [[builder.load(cell) for cell in row] for row in sums]


def _forbid_unrolling(module: Any, jump_back: Any) -> None:
    rule = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = module.add_metadata([str(len(module.metadata)), rule])
    loop.operands = (loop, rule)  # LLVM knows a loop's notes by their reference to themselves
    jump_back.set_metadata("llvm.loop", loop)


def _for_each_height(builder: Any, rows: Any, emit_tile: Callable[[int], None]) -> None:
    done = builder.append_basic_block()
    switch = builder.switch(rows, done)
    for height in range(1, ROWS + 1):
        block = builder.append_basic_block()
        switch.add_case(I64(height), block)
        builder.position_at_end(block)
        emit_tile(height)
        builder.branch(done)
    builder.position_at_end(done)


def _prefetch(builder: Any, pointer: Any, index: Any) -> None:
    target = at(builder, pointer, index, I8)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), target, I32(0), I32(3), I32(1))


def _neighbours(builder: Any, first: Any, second: Any = None) -> tuple[Any, Any]:
    """IR for the even lanes and the odd lanes."""
    count = first.type.count * (2 if second else 1)
    even, odd = (pick(builder, first, range(start, count, 2), second) for start in (0, 1))
    return even, odd


@intrinsic
def int8_tile(
    _: Any, rows: Any, depth: Any, x: Any, x_stride: Any, panel: Any, out: Any, out_stride: Any
) -> Any:
    """out[:rows, :PANEL] = int16 x[:rows, :depth] times an int8 panel [depth / 2, PANEL, 2]"""

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> None:
        rows, depth, x, x_stride, panel, out, out_stride = arguments
        wide = ir.VectorType(I32, 2 * LANES)

        def operands(step: Any) -> Any:
            line = b.gep(panel, [b.mul(step, I64(2 * PANEL))])
            for offset in range(0, 2 * PANEL, 64):
                _prefetch(b, line, I64(_PREFETCH_BYTES + offset))

            def read_pair(row: Any) -> Any:
                index = b.add(b.mul(row, x_stride), b.mul(step, I64(2)))
                pair = b.load(at(b, x, index, I32), align=1)
                return b.bitcast(repeat(b, pair), ir.VectorType(I16, 2 * LANES))

            pairs = ir.VectorType(I8, 2 * LANES)
            places = [at(b, line, I64(2 * LANES * i), pairs) for i in range(SUMS)]
            return read_pair, [b.load(place, align=1) for place in places]

        def add(sums: Any, x: Any, weights: Any) -> Any:  # one instruction with VNNI, else two
            products = b.mul(b.sext(x, wide), b.sext(weights, wide))
            return b.add(sums, b.add(*_neighbours(b, products)))

        def emit_tile(height: int) -> None:
            sums = _accumulate(b, height, b.lshr(depth, I64(1)), INT_VECTOR, operands, add)
            for row in range(height):
                for i, vector in enumerate(sums[row]):
                    index = b.add(b.mul(I64(row), out_stride), I64(LANES * i))
                    place = at(b, out, index, FLOAT_VECTOR)
                    b.store(b.sitofp(vector, FLOAT_VECTOR), place, align=1)

        _for_each_height(b, rows, emit_tile)

    size = types.int64
    return types.void(size, size, x, size, panel, out, size), emit


@intrinsic
def float_tile(
    _: Any,
    rows: Any,
    depth: Any,
    x: Any,
    x_stride: Any,
    weights: Any,
    available: Any,
    out: Any,
    out_stride: Any,
) -> Any:
    """out[:rows, :SUMS] = x[:rows, :depth] times the transpose of weights[:SUMS, :depth]

    The weights are read where they lie, so float32 needs no second copy of them. If fewer than SUMS
    rows of weights are `available`, the last is repeated.
    """

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> None:
        rows, depth, x, x_stride, weights, available, out, out_stride = arguments
        last = b.sub(available, I64(1))
        chosen = [b.select(b.icmp_signed("<", I64(i), last), I64(i), last) for i in range(SUMS)]

        def operands(step: Any) -> Any:
            def index(row: Any, stride: Any) -> Any:
                return b.add(b.mul(row, stride), b.mul(step, I64(LANES)))

            def read(matrix: Any, row: Any, stride: Any) -> Any:
                return b.load(at(b, matrix, index(row, stride), FLOAT_VECTOR), align=1)

            for row in chosen:  # the next tile's weights
                _prefetch(b, weights, index(b.add(row, I64(SUMS)), depth))
            return (lambda row: read(x, row, x_stride)), [read(weights, i, depth) for i in chosen]

        def add(sums: Any, x: Any, weights: Any) -> Any:
            return call(b, f"llvm.fmuladd.v{LANES}f32", FLOAT_VECTOR, x, weights, sums)

        def emit_tile(height: int) -> None:
            sums = _accumulate(b, height, b.udiv(depth, I64(LANES)), FLOAT_VECTOR, operands, add)
            for row, vectors in enumerate(sums):
                while len(vectors) > 1:  # add up the lanes of all SUMS vectors at once
                    pairs = zip(vectors[::2], vectors[1::2], strict=True)
                    vectors = [b.fadd(*_neighbours(b, *pair)) for pair in pairs]
                result = vectors[0]
                while result.type.count > SUMS:
                    result = b.fadd(*_neighbours(b, result))
                b.store(result, at(b, out, b.mul(I64(row), out_stride), result.type), align=1)

        _for_each_height(b, rows, emit_tile)

    size = types.int64
    return types.void(size, size, x, size, weights, size, out, size), emit
