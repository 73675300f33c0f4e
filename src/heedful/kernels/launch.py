"""Compiling kernels and running them on several threads.

A kernel is a C function of one argument, its `job`: a record of addresses and sizes. Every thread
calls it, and claims numbered tasks until none is left. The threads are PyTorch's own OpenMP team,
because a second pool would spin against the first.
"""

import ctypes
import functools
import math
import os
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model
from torch import Tensor

INT, REAL = types.int64, types.float64
FLOATS, INTS, BYTES = (types.CPointer(kind) for kind in (types.float32, types.int64, types.int8))

# Less work than this, in multiplications, is done before a second thread could start on it.
_WORTH_SHARING = 50_000

helper = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = numba.njit(
    error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True
)


def serves(x: Tensor) -> bool:
    """Whether kernels may take `x`: float32, on the CPU, under `torch.inference_mode`."""
    return x.is_cpu and x.dtype is torch.float32 and torch.is_inference_mode_enabled()


def serves_training(x: Tensor) -> bool:
    """Whether kernels that have a gradient may take `x`."""
    single = x.dtype in (torch.float32, torch.bfloat16)
    return x.requires_grad and x.is_cpu and single and not torch.compiler.is_compiling()


def address(tensor: Tensor | None, *shape: int) -> int:
    """Where float32 data of this shape start, its last axis contiguous. None gives 0."""
    if tensor is None:
        return 0
    if tensor.shape != shape or tensor.dtype is not torch.float32 or not tensor.is_cpu:
        raise ValueError(
            f"expected float32 {shape} on the CPU, "
            f"got {tensor.dtype} {tuple(tensor.shape)} on {tensor.device}"
        )
    if not tensor.is_contiguous() and tensor.stride(-1) != 1 and shape[-1] > 1:
        raise ValueError("the last axis must be contiguous")
    return tensor.data_ptr()


def threads_for(work: int) -> int:
    return torch.get_num_threads() if work > _WORTH_SHARING else 1


def use_threads(threads: int | None) -> None:
    """Set the threads of PyTorch and the kernels. None keeps them, within the container's quota."""
    torch.set_num_threads(threads or min(torch.get_num_threads(), cpu_quota()))


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The number of processors that the container may keep busy."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        if all((cgroup / name).exists() for name in names):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota.isdigit():
                return math.ceil(int(quota) / int(period))
    return os.cpu_count() or 1


class JobType(types.Record):
    """A Numba record whose fields, eight bytes each, may be pointers."""

    def __init__(self, fields: dict[str, Any]) -> None:
        layout = [(name, {"type": fields[name], "offset": 8 * i}) for i, name in enumerate(fields)]
        super().__init__(layout, 8 * len(layout), aligned=True)

    @property
    def dtype(self) -> Any:
        return np.dtype((np.void, self.size))

    @property
    def mangling_args(self) -> Any:  # the same in every process, as cached code needs
        return "Job", (zlib.crc32(self.name.encode()),)


register_model(JobType)(models.RecordModel)


class Kernel:
    """A function of a job with the given fields, compiled on first use and cached on disk."""

    def __init__(self, function: Callable[[Any], None], fields: dict[str, Any]) -> None:
        self.function = function
        self.fields = {**fields, "claimed": INT}
        members = [
            (name, ctypes.c_double if kind is REAL else ctypes.c_int64)
            for name, kind in self.fields.items()
        ]
        self.job = type("Job", (ctypes.Structure,), {"_fields_": members})
        # Numba notices changes only to the kernel's own file; its name keys the cache.
        function.__qualname__ += f"_{_source_digest():x}"

    @functools.cached_property
    def compiled(self) -> Any:
        signature = types.void(JobType(self.fields))
        build = functools.partial(numba.cfunc, signature, error_model="numpy")
        try:
            return build(cache=True)(self.function)
        except (RuntimeError, OSError):  # neither the package nor the home folder is writable
            return build()(self.function)

    def __call__(self, *arguments: float, threads: int) -> None:
        assert len(arguments) == len(self.fields) - 1
        job = self.job(*arguments)
        entry, pointer = self.compiled.address, ctypes.addressof(job)
        if threads == 1:
            _ENTRY(entry)(pointer)
        elif team := _openmp_team():
            team(entry, pointer, threads, 0)
        else:
            others = [_pool().submit(_ENTRY(entry), pointer) for _ in range(threads - 1)]
            try:
                _ENTRY(entry)(pointer)
            finally:
                for other in others:
                    other.result()


def kernel(**fields: Any) -> Callable[[Callable[[Any], None]], Kernel]:
    """Decorate a function of one `job`. Callers pass the fields in order, pointers as addresses."""
    return lambda function: Kernel(function, fields)


@helper
def tasks(job: Any, count: int) -> Iterator[int]:
    """Those of the tasks 0 to count - 1 that this thread is the first to claim."""
    return shares(job, count, count)


@helper
def shares(job: Any, count: int, parts: int) -> Iterator[int]:
    """`tasks`, claimed in `parts` runs of neighbours, which tend to stay in one core's cache."""
    return _claims(_counter(job), count, parts)  # a generator given the job would copy it


@helper
def _claims(counter: Any, count: int, parts: int) -> Iterator[int]:
    part = _increment(counter)
    while part < parts:
        for task in range(count * part // parts, count * (part + 1) // parts):  # noqa: UP028
            yield task
        part = _increment(counter)


@intrinsic
def _counter(_: Any, job: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        words = builder.bitcast(arguments[0], _WORD.as_pointer())
        return builder.gep(words, [_WORD(job.offset("claimed") // 8)])

    return INTS(job), emit


@intrinsic
def _increment(_: Any, counter: Any) -> Any:
    return INT(INTS), lambda _, builder, __, a: builder.atomic_rmw(
        "add", a[0], _WORD(1), "monotonic"
    )


_WORD = ir.IntType(64)
_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@functools.cache
def _openmp_team() -> Any:
    """The call that starts PyTorch's OpenMP team, or None where its runtime has no such entry."""
    team = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if team is not None:
        team.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
        team.restype = None
    return team


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count())


@functools.cache
def _source_digest() -> int:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))


if hasattr(os, "register_at_fork"):
    # An OpenMP team does not survive a fork: a child that waited for it would hang.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
