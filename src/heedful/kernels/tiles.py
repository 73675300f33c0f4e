"""The innermost loop of a matrix product: a few rows by a few columns, summed in registers.

Every output is summed in the same order whatever the tile's height, so a row's result does not
depend on the rows beside it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from heedful.kernels.byte_products import (
    BYTE_VECTOR,
    GROUP,
    NARROW,
    RUN,
    add_products,
    add_signed_products,
)
from heedful.kernels.compiling import inlined
from heedful.kernels.pointers import as_groups, prefetch, shifted
from heedful.kernels.processor import LANES, MULTIPLE, REGISTERS
from heedful.kernels.vector import (
    FLOAT_VECTOR,
    I32,
    I64,
    INT_VECTOR,
    add_up,
    at,
    call,
    repeat,
)

ROWS = 6  # of a full tile
SUMS = 4 if REGISTERS == 32 else 2  # vectors of sums for each row
PANEL = SUMS * LANES  # the outputs whose int8 weights are stored together
LINE = PANEL * GROUP  # bytes of a panel that one group of inputs meets


def _accumulate(
    builder: Any,
    rows: int,
    steps: Any,
    kind: Any,
    operands: Callable[..., Any],
    add: Any,
    space: Any = None,
) -> list[list[Any]]:
    """IR for sums[row][i] = add(sums[row][i], input(row), weights[i]) over all steps.

    The sums are kept in registers, or in an aligned `space`.
    """

    def cell(index: int) -> Any:
        if space is None:
            return cgutils.alloca_once_value(builder, kind(None))
        builder.store(kind(None), place := at(builder, space, I64(index * LANES), kind))
        return place

    sums = [[cell(row * SUMS + i) for i in range(SUMS)] for row in range(rows)]
    with cgutils.for_range(builder, steps) as loop:
        read_input, weights = operands(loop.index)
        for row in range(rows):
            x = read_input(I64(row))
            for cell, weight in zip(sums[row], weights, strict=True):
                builder.store(add(builder, builder.load(cell), x, weight), cell)
            if space is not None:  # or LLVM moves the sums to registers, and spills the weights
                builder.fence("seq_cst", "singlethread")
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


def _panel_lines(builder: Any, panel: Any, starts: list[Any]) -> list[list[Any]]:
    """IR for the weights that each vector of sums meets, in lines [PANEL, GROUP] of a panel."""
    lines = [builder.gep(panel, [start]) for start in starts]
    return [
        [builder.load(at(builder, line, I64(start), BYTE_VECTOR), align=1) for line in lines]
        for start in range(0, LINE, GROUP * LANES)
    ]


@inlined
def weave(values: Any, depth: int, row: int, x: Any) -> None:
    """Put a row of bytes in x [tiles, pieces, ROWS, MULTIPLE], so that a tile needs one pointer."""
    source = as_groups(values, 8)
    target = as_groups(shifted(x, row // ROWS * ROWS * depth + row % ROWS * MULTIPLE), 8)
    for k in range(0, depth // 8, 2):
        target[k * ROWS], target[k * ROWS + 1] = source[k], source[k + 1]


@intrinsic
def int8_tile(_: Any, shape: Any, x: Any, panel: Any, out: Any, ahead: Any, pace: Any) -> Any:
    """out[:rows, :PANEL] = the rounded rows of x times a panel of weights, as floats

    `shape` is (rows, groups), x has been woven, and the panel comes with its planes' stride.
    Meanwhile it fetches each plane's weights from `ahead` on, 4 `pace` bytes for each run.
    """

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> None:
        shape, x, planar, out, ahead, pace = arguments
        (rows, groups), (panel, plane) = (cgutils.unpack_tuple(b, pair) for pair in (shape, planar))
        planes = [b.mul(plane, I64(i)) for i in range(RUN)]

        def operands(height: int, run: Any) -> Any:
            # A full tile is seldom alone, and then has at most half as much to fetch.
            for quarter in range(0, 4, max(1 + (height == ROWS), 256 // LINE)):
                distance = b.mul(b.add(b.mul(run, I64(4)), I64(quarter)), pace)
                for start in planes:
                    prefetch(b, ahead, b.add(start, distance))
            k = b.mul(run, I64(RUN * GROUP))
            woven = b.add(k, b.mul(b.and_(k, I64(-MULTIPLE)), I64(ROWS - 1)))

            def read_groups(row: Any) -> list[Any]:
                own = b.gep(x, [b.add(woven, b.mul(row, I64(MULTIPLE)))])
                return [b.load(at(b, own, I64(i * GROUP), I32), align=1) for i in range(RUN)]

            return read_groups, _panel_lines(b, b.gep(panel, [b.mul(run, I64(LINE))]), planes)

        def emit_tile(height: int) -> None:
            runs = b.udiv(groups, I64(RUN))
            space = out if NARROW and height > 2 else None  # a run's weights fill the registers
            reading = partial(operands, height)
            sums = _accumulate(b, height, runs, INT_VECTOR, reading, add_products, space)
            for index, vector in enumerate(vector for row in sums for vector in row):
                place = at(b, out, I64(LANES * index), FLOAT_VECTOR)
                b.store(b.sitofp(vector, FLOAT_VECTOR), place, align=1)

        _for_each_height(b, rows, emit_tile)

    return types.void(types.UniTuple(types.int64, 2), x, panel, out, ahead, types.int64), emit


def _adding_listed(add: Callable[..., Any]) -> Any:
    @intrinsic
    def add_listed(_: Any, listed: Any, panel: Any, out: Any, factor: Any) -> Any:
        """out[:PANEL] += `factor` times the product of one row's listed groups with a panel"""

        def emit(context: Any, b: Any, _: Any, arguments: Any) -> None:
            listed, panel, out, factor = arguments

            def operands(number: Any) -> Any:
                entry = b.gep(listed, [b.add(b.mul(number, I64(2)), I64(2))])
                weights = _panel_lines(b, panel, [b.mul(b.zext(b.load(entry), I64), I64(LINE))])
                return (lambda _: [b.load(b.gep(entry, [I64(1)]))]), weights

            (sums,) = _accumulate(b, 1, b.zext(b.load(listed), I64), INT_VECTOR, operands, add)
            for index, vector in enumerate(sums):
                place = at(b, out, I64(LANES * index), FLOAT_VECTOR)
                term = b.fmul(b.sitofp(vector, FLOAT_VECTOR), repeat(b, factor))
                b.store(b.fadd(b.load(place, align=1), term), place, align=1)

        return types.void(listed, panel, out, types.float32), emit

    return add_listed


add_listed, add_outliers = _adding_listed(add_products), _adding_listed(add_signed_products)


def _multiply_add(builder: Any, sums: Any, x: Any, weights: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOAT_VECTOR, x, weights, sums)


@intrinsic
def dot_tile(_: Any, shape: Any, x: Any, weights: Any, out: Any, ahead: Any, pace: Any) -> Any:
    """out[:rows, ::LANES] = x[:rows, :depth] times the transpose of weights[:SUMS, :depth]

    `shape` is (rows, columns, depth), and x and the weights are each a pointer with its stride. If
    there are fewer than SUMS columns, the last is repeated. Each lane sums every LANES-th term, and
    then neighbouring lanes are added. Meanwhile it fetches like rows from `ahead`, `pace` a step.
    """

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> None:
        (rows, columns, depth), x, weights = (cgutils.unpack_tuple(b, a) for a in arguments[:3])
        out, ahead, pace = arguments[3:]
        last = b.sub(columns, I64(1))
        chosen = [b.select(b.icmp_signed("<", I64(i), last), I64(i), last) for i in range(SUMS)]

        def operands(step: Any) -> Any:
            def read(matrix: Any, row: Any) -> Any:
                index = b.add(b.mul(row, matrix[1]), b.mul(step, I64(LANES)))
                return b.load(at(b, matrix[0], index, FLOAT_VECTOR), align=1)

            for i in range(SUMS):
                prefetch(b, ahead, b.add(b.mul(I64(i), weights[1]), b.mul(step, pace)))
            return (lambda row: read(x, row)), [read(weights, i) for i in chosen]

        def emit_tile(height: int) -> None:
            steps = b.udiv(depth, I64(LANES))
            sums = _accumulate(b, height, steps, FLOAT_VECTOR, operands, _multiply_add)
            for row, vectors in enumerate(sums):
                result = add_up(b, vectors)
                for i in range(SUMS):
                    place = b.gep(out, [I64(row * PANEL + i * LANES)])
                    b.store(b.extract_element(result, I32(i)), place)

        _for_each_height(b, rows, emit_tile)

    return types.void(types.UniTuple(types.int64, 3), x, weights, out, ahead, types.int64), emit


@intrinsic
def lane_tile(
    _: Any, rows: Any, steps: Any, x: Any, x_stride: Any, panel: Any, top: Any, merges: Any
) -> Any:
    """What one lane of `dot_tile` sums, for a whole panel: x[:rows, ::LANES] panel[:steps, :PANEL]

    The result goes on a stack of tiles, at `top`, and the `merges` tiles below are added into one.
    """

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> None:
        rows, steps, x, x_stride, panel, top, merges = arguments

        def vector(pointer: Any, index: int) -> Any:
            return at(b, pointer, I64(index * LANES), FLOAT_VECTOR)

        def operands(step: Any) -> Any:
            def read(row: Any) -> Any:
                index = b.add(b.mul(row, x_stride), b.mul(step, I64(LANES)))
                return repeat(b, b.load(b.gep(x, [index])))

            line = b.gep(panel, [b.mul(step, I64(PANEL))])
            return read, [b.load(vector(line, i), align=1) for i in range(SUMS)]

        def below(count: Any) -> Any:
            return b.gep(top, [b.mul(count, I64(-ROWS * PANEL))])

        def emit_tile(height: int) -> None:
            sums = _accumulate(b, height, steps, FLOAT_VECTOR, operands, _multiply_add)
            cells = [cgutils.alloca_once_value(b, value) for row in sums for value in row]
            with cgutils.for_range(b, merges) as loop:
                earlier = below(b.add(loop.index, I64(1)))
                for index, cell in enumerate(cells):
                    b.store(b.fadd(b.load(cell), b.load(vector(earlier, index), align=1)), cell)
                body = b.block
            _forbid_unrolling(b.module, body.terminator)
            for index, cell in enumerate(cells):
                b.store(b.load(cell), vector(below(merges), index), align=1)

        _for_each_height(b, rows, emit_tile)

    size = types.int64
    return types.void(size, size, x, size, panel, top, size), emit
