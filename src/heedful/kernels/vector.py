"""A vector of floats, as wide as the processor's registers, for use inside kernels.

Vectors take `+ - * /` with each other and with numbers. Everything is portable LLVM IR, from which
LLVM picks the instructions of SSE, AVX2, AVX-512 or NEON.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from heedful.kernels.compiling import HALVES, inlined
from heedful.kernels.processor import LANES

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
FLOAT_VECTOR, INT_VECTOR = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I32, LANES)
_HALF_VECTOR = ir.VectorType(ir.HalfType(), LANES)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOAT_VECTOR)


VECTOR = VectorType()


def pick(builder: Any, vector: Any, lanes: Any, second: Any = None) -> Any:
    """IR for the chosen lanes of one vector, or of two laid end to end."""
    lanes = list(lanes)
    return builder.shuffle_vector(vector, second or vector, ir.VectorType(I32, len(lanes))(lanes))


def repeat(builder: Any, value: Any) -> Any:
    """IR for `value` in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, I32(0))
    return pick(builder, first, [0] * LANES)


def at(builder: Any, pointer: Any, index: Any, kind: Any) -> Any:
    """IR for the address of `pointer[index]`, read as a `kind`."""
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer())


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """IR for a call of one of LLVM's built-in functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _lanewise(result: Any, emit: Callable[..., Any], *kinds: Any) -> Any:
    """An intrinsic whose numeric arguments are first repeated into vectors."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == VECTOR
            else repeat(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(arguments, kinds, strict=True)
        ]
        return emit(builder, *vectors)

    return result(*kinds), generate


def _unary(emit: Callable[..., Any], result: Any = VECTOR) -> Any:
    return intrinsic(lambda _, x: _lanewise(result, emit, x))


def _binary(emit: Callable[..., Any], result: Any = VECTOR) -> Any:
    return intrinsic(lambda _, x, y: _lanewise(result, emit, x, y))


def _builtin(name: str) -> Callable[..., Any]:
    return lambda builder, *x: call(builder, f"llvm.{name}.v{LANES}f32", FLOAT_VECTOR, *x)


def _add(builder: Any, x: Any, y: Any) -> Any:
    return builder.fadd(x, y, flags=["contract"])  # may fuse with a product


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


def neighbours(builder: Any, first: Any, second: Any = None) -> tuple[Any, Any]:
    """IR for the even lanes and the odd lanes."""
    count = first.type.count * (2 if second else 1)
    even, odd = (pick(builder, first, range(start, count, 2), second) for start in (0, 1))
    return even, odd


def add_up(builder: Any, vectors: list[Any]) -> Any:
    """IR for a vector of the totals of 2, 4, 8 or 16 vectors, found all at once."""
    count = len(vectors)
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [builder.fadd(*neighbours(builder, *pair)) for pair in pairs]
    (result,) = vectors
    while result.type.count > count:
        result = builder.fadd(*neighbours(builder, result))
    return result


@intrinsic
def totals(_: Any, floats: Any) -> Any:
    """The totals of LANES vectors that lie one after another."""

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> Any:
        places = (at(b, arguments[0], I64(i * LANES), FLOAT_VECTOR) for i in range(LANES))
        return add_up(b, [b.load(place, align=1) for place in places])

    return VECTOR(floats), emit


def _fold(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            halves = pick(builder, x, range(half)), pick(builder, x, range(half, 2 * half))
            x = combine(builder, *halves)
        return builder.extract_element(x, I32(0))

    return _unary(emit, types.float32)


def _define(symbol: Any, emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda _: lambda x, y: VECTOR if VECTOR in (x, y) else None)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _lanewise(VECTOR, emit, *signature.args)[1](context, builder, signature, arguments)

    for kinds in ((VECTOR, VECTOR), (VECTOR, types.Number), (types.Number, VECTOR)):
        lower_builtin(symbol, *kinds)(lower)


_define(operator.add, _add)
_define(operator.iadd, _add)
_define(operator.sub, lambda builder, x, y: builder.fsub(x, y, flags=["contract"]))
_define(operator.mul, lambda builder, x, y: builder.fmul(x, y, flags=["contract"]))
_define(operator.truediv, lambda builder, x, y: builder.fdiv(x, y))

splat = _unary(lambda _, x: x)
absolute = _unary(_builtin("fabs"))
rounded = _unary(_builtin("rint"))
maximum = _binary(_larger)  # a NaN in the second argument comes through
minimum = _binary(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
total = _fold(_add)
largest = _fold(_larger)


def _bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(LANES)), I64)


# A bit for each lane in which x is not below y. A NaN is not.
reaching = _binary(lambda b, x, y: _bits(b, b.fcmp_unordered(">=", x, y)), types.int64)


@intrinsic
def nonzero_lanes(_: Any, words: Any, index: Any) -> Any:
    """A bit for each of words[index : index + LANES] that is not zero."""

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> Any:
        vector = b.load(at(b, arguments[0], arguments[1], INT_VECTOR), align=1)
        return _bits(b, b.icmp_unsigned("!=", vector, INT_VECTOR(None)))

    return types.int64(words, types.int64), emit


@intrinsic
def where_negative(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", test, FLOAT_VECTOR(None)), then, otherwise)

    return _lanewise(VECTOR, emit, test, then, otherwise)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return VECTOR(), lambda *_: FLOAT_VECTOR([float(lane) for lane in range(LANES)])


@intrinsic
def load(_: Any, floats: Any, index: Any) -> Any:
    """floats[index : index + LANES], from float32 or float16"""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = _HALF_VECTOR if floats == HALVES else FLOAT_VECTOR
        vector = builder.load(at(builder, arguments[0], arguments[1], kind), align=1)
        return builder.fpext(vector, FLOAT_VECTOR)

    return VECTOR(floats, types.int64), emit


@intrinsic
def load_first(_: Any, floats: Any, index: Any, count: Any) -> Any:
    """floats[index : index + count], and zeros in the other lanes"""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        floats, index, count = arguments
        vector = cgutils.alloca_once_value(builder, FLOAT_VECTOR(None))
        lanes = builder.bitcast(vector, floats.type)
        cgutils.memcpy(builder, lanes, builder.gep(floats, [index]), count)
        return builder.load(vector)

    return VECTOR(floats, types.int64, types.int64), emit


@intrinsic
def store(_: Any, target: Any, index: Any, vector: Any) -> Any:
    """target[index : index + LANES] = vector, for a target of floats, or of integers that wrap"""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        pointer, index, value = arguments
        if target == HALVES:
            for order, edge in (("<", -65504.0), (">", 65504.0)):  # and not infinity
                beyond = builder.fcmp_ordered(order, value, FLOAT_VECTOR(edge))
                value = builder.select(beyond, FLOAT_VECTOR(edge), value)
            value = builder.fptrunc(value, _HALF_VECTOR)
        elif isinstance(target.dtype, types.Integer):
            narrow = ir.VectorType(ir.IntType(target.dtype.bitwidth), LANES)
            value = builder.trunc(builder.fptosi(value, INT_VECTOR), narrow)
        builder.store(value, at(builder, pointer, index, value.type), align=1)

    return types.void(target, types.int64, VECTOR), emit


@intrinsic
def transpose(
    _: Any, source: Any, stride: Any, rows: Any, target: Any, target_stride: Any, columns: Any
) -> Any:
    """target[c, r] = source[r, c] for a square of LANES, of which `columns` are written.

    Beyond `rows`, the source's last row is repeated.
    """

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> None:
        source, stride, rows, target, target_stride, columns = arguments

        def place(pointer: Any, index: int, count: Any, stride: Any) -> Any:
            row = b.select(b.icmp_signed("<", I64(index), count), I64(index), b.sub(count, I64(1)))
            return at(b, pointer, b.mul(row, stride), FLOAT_VECTOR)

        vectors = [b.load(place(source, row, rows, stride), align=1) for row in range(LANES)]
        half = LANES // 2
        zipped = [lane + side for lane in range(LANES) for side in (0, LANES)]
        for _ in range(half.bit_length()):  # each round interleaves the two halves
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [
                pick(b, x, part, y) for x, y in pairs for part in (zipped[:LANES], zipped[LANES:])
            ]
        for column in reversed(range(LANES)):  # so that the last one wanted overwrites the spare
            b.store(vectors[column], place(target, column, columns, target_stride), align=1)

    size = types.int64
    return types.void(source, size, size, target, size, size), emit


def _power_of_two(builder: Any, exponent: Any) -> Any:
    biased = builder.add(builder.fptosi(exponent, INT_VECTOR), INT_VECTOR(127))
    return builder.bitcast(builder.shl(biased, INT_VECTOR(23)), FLOAT_VECTOR)


power_of_two = _unary(_power_of_two)


@inlined
def exp(x: Any) -> Any:
    """e^x for x <= 0, as 2^n e^r with r small enough for seven terms of the series.

    It is exactly 0 below -60, so that later products stay clear of slow subnormal numbers.
    """
    n = rounded(maximum(x, -60.0) * (1 / math.log(2)))
    r = maximum(-60.0, x) - n * math.log(2)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return where_negative(x + 60.0, 0.0, series * power_of_two(n))


@inlined
def dot(x: Any, y: Any, count: int) -> Any:
    sums = splat(0.0)
    whole = count - count % LANES
    for k in range(0, whole, LANES):
        sums += load(x, k) * load(y, k)
    result = total(sums)
    for k in range(whole, count):
        result += x[k] * y[k]
    return result
