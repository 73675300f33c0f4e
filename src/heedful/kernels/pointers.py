"""Raw addresses inside kernels: moving them, reading them as another type, and fetching ahead."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from heedful.kernels.compiling import INTS, inlined
from heedful.kernels.processor import LANES
from heedful.kernels.vector import I8, I32, I64, at, call


@intrinsic
def shifted(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` elements further on."""
    return pointer(pointer, types.int64), lambda _, builder, __, a: builder.gep(a[0], [a[1]])


@intrinsic
def start_of(_: Any, array: Any) -> Any:
    """A pointer into an array. It does not keep the array alive: end with `keep(array)`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic(prefer_literal=True)
def as_groups(_: Any, pointer: Any, size: Any) -> Any:
    """The same address, read as integers of `size` bytes, which is a constant."""
    kind = types.CPointer(types.Integer.from_bitwidth(8 * size.literal_value))
    return kind(pointer, size), lambda context, b, _, a: b.bitcast(
        a[0], context.get_value_type(kind)
    )


@intrinsic
def aligned(_: Any, pointer: Any) -> Any:
    """The next address at which a vector does not straddle two lines of the cache."""

    def emit(context: Any, b: Any, _: Any, arguments: Any) -> Any:
        number = b.add(b.ptrtoint(arguments[0], I64), I64(4 * LANES - 1))
        return b.inttoptr(b.and_(number, I64(-4 * LANES)), arguments[0].type)

    return pointer(pointer), emit


@intrinsic
def address_of(_: Any, job: Any) -> Any:
    """A job as plain words."""
    return INTS(job), lambda _, builder, __, a: builder.bitcast(a[0], I64.as_pointer())


@intrinsic
def keep(_: Any, array: Any) -> Any:
    return types.void(array), lambda *_: None


def prefetch(builder: Any, pointer: Any, index: Any) -> None:
    """IR that starts to bring `pointer[index]` into the cache. Any address is safe."""
    target = at(builder, pointer, index, I8)
    call(
        builder,
        "llvm.prefetch.p0",
        ir.VoidType(),
        target,
        I32(0),
        I32(3),
        I32(1),
    )


@intrinsic
def _fetch_line(_: Any, pointer: Any, index: Any) -> Any:
    return types.void(pointer, types.int64), lambda _, builder, __, a: prefetch(builder, *a)


@intrinsic
def _per_line(_: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda *_: I64(512 // pointer.dtype.bitwidth)


@inlined
def fetch(pointer: Any, index: int, count: int) -> None:
    """Start to bring pointer[index : index + count] into the cache."""
    for k in range(0, count, _per_line(pointer)):
        _fetch_line(pointer, index + k)
