"""Compiling a Python function into a C function of a `job`: a record of addresses and sizes."""

import contextlib
import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import models, register_model

INT, REAL = types.int64, types.float64
FLOATS, DOUBLES, INTS, BYTES = map(types.CPointer, (types.float32, REAL, INT, types.int8))
HALVES = types.CPointer(types.uint16)  # float16, which Numba lacks

helper = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = numba.njit(
    error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True
)
# For a long helper with one caller. Numba would compile it by itself too, and take twice as long.
spliced = numba.njit(inline="always")
_alive: list[Any] = []  # the owners of the machine code


class JobType(types.Record):
    """A Numba record whose fields, eight bytes each, may be pointers."""

    def __init__(self, fields: dict[str, Any]) -> None:
        layout = [(name, {"type": fields[name], "offset": 8 * i}) for i, name in enumerate(fields)]
        super().__init__(layout, 8 * len(layout), aligned=True)

    def can_convert_to(self, *_: Any) -> None:
        """A job with more fields does not pass for one with fewer."""

    @property
    def dtype(self) -> Any:
        return np.dtype((np.void, self.size))

    @property
    def mangling_args(self) -> Any:  # the same in every process, as cached code needs
        return "Job", (zlib.crc32(self.name.encode()),)


register_model(JobType)(models.RecordModel)


@functools.cache
def entry_of(function: Callable[..., None], *fields: tuple[str, Any]) -> int:
    """The address of `function(job, part, parts)` in machine code, which is cached on disk."""
    # Numba notices changes only to the function's own file; its name keys the cache.
    function.__qualname__ = (
        f"{function.__name__}_{zlib.crc32(repr(fields).encode(), _source_digest()):x}"
    )
    signature = types.void(JobType(dict(fields)), INT, INT)
    with contextlib.suppress(Exception):  # not cached, or a Numba that keeps its cache otherwise
        return _load(function, signature)
    build = functools.partial(numba.cfunc, signature, error_model="numpy")
    try:
        _alive.append(compiled := build(cache=True)(function))
    except (RuntimeError, OSError):  # neither the package nor the home folder is writable
        _alive.append(compiled := build()(function))
    return compiled.address


def _load(function: Callable[..., None], signature: Any) -> int:
    """Numba's own way to its cache first sets up the whole compiler: 0.2 s and 50 MB."""
    from numba.core import caching, compiler_lock, registry, runtime

    with compiler_lock.global_compiler_lock:
        context = registry.cpu_target.target_context
        runtime.rtsys.initialize(context)
        _alive.append(found := caching.FunctionCache(function)._load_overload(signature, context))
        return found.library.get_pointer_to_function(found.fndesc.llvm_cfunc_wrapper_name)


@functools.cache
def _source_digest() -> int:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))
