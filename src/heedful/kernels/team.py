"""Running a list of steps, each a kernel and its job, on several threads.

Every step is cut into parts. A thread takes the same parts of each step, so that its rows stay in
its core's cache, and then any that a slower thread has not begun. The threads are PyTorch's own
OpenMP team, because a second pool would spin against the first.
"""

import ctypes
import functools
import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from heedful.kernels.compiling import INT, entry_of
from heedful.kernels.pointers import address_of, shifted
from heedful.kernels.vector import I64

WORDS = 26  # of a step: the kernel's address, its cuts, and then its job
MOST_CUTS = 8  # parts for each thread. More even out the threads, but each part has its setting up
_HEADER = tuple((name, INT) for name in ("steps", "stride", "cuts", "threads", "rest", "arrived"))
_ROWS_IN_A_PART = 64
_FIRST_PROCESS = os.getpid()
_PATIENCE = 20_000  # looks at an unfinished step, after which its thread has probably lost its core


def new_plan(steps: int, rows: int, threads: int) -> NDArray[np.int64]:
    """A header, and then a row for each step: its WORDS, the parts done, and the parts begun."""
    cuts = min(MOST_CUTS, rows // (threads * _ROWS_IN_A_PART))
    plan = np.zeros((1 + steps, WORDS + threads * MOST_CUTS + 8), np.int64)
    plan[0, :5] = steps, plan.shape[1], cuts, threads, _give_way()
    return plan


def run(plan: NDArray[np.int64], threads: int) -> None:
    entry, pointer = _entry(), ctypes.addressof(ctypes.c_char.from_buffer(plan.data))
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


def _work(header: Any, _: int, __: int) -> None:
    """A thread waits for parts, never for threads, so any number of threads may turn up."""
    step, threads, stride = address_of(header), header.threads, header.stride
    thread = _increment(shifted(step, len(_HEADER) - 1))
    for _ in range(header.steps):
        step = shifted(step, stride)
        done, cuts = shifted(step, WORDS), max(header.cuts, step[1])
        first, parts = thread * cuts, threads * cuts
        for turn in range(parts):  # its own from the front, and then the others' from the back
            part = (first + (turn if turn < cuts else parts + cuts - 1 - turn)) % parts
            begun = shifted(done, 1 + part)
            if not _read(begun) and not _increment(begun):
                _call(step[0], shifted(step, 2), part, parts)
                _increment(done)
        looks = 0
        while _read(done) < parts:
            looks += 1
            if looks > _PATIENCE and header.rest:
                _call(header.rest, step, 0, 0)


@intrinsic
def _increment(_: Any, counter: Any) -> Any:
    return INT(counter), lambda _, b, __, a: b.atomic_rmw("add", a[0], I64(1), "acq_rel")


@intrinsic
def _read(_: Any, counter: Any) -> Any:
    return INT(counter), lambda _, b, __, a: b.load_atomic(a[0], "acquire", 8)


@intrinsic
def _call(_: Any, entry: Any, job: Any, part: Any, parts: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments[1:]])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.void(INT, job, INT, INT), emit


_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@functools.cache
def _entry() -> int:
    return entry_of(_work, *_HEADER)


@functools.cache
def _give_way() -> int:
    """The address of the system's call that lets another thread run, or 0."""
    if not hasattr(os, "sched_yield"):
        return 0
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0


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


def use_threads(threads: int | None) -> None:
    """Set the threads of PyTorch and the kernels. None keeps them, within the container's quota.

    A forked child keeps to one.
    """
    wanted = threads or min(torch.get_num_threads(), cpu_quota())
    torch.set_num_threads(wanted if os.getpid() == _FIRST_PROCESS else 1)


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The number of processors that the container may keep busy."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        if all((cgroup / name).exists() for name in names):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota.isdigit():
                return math.ceil(int(quota) / int(period))
    return os.cpu_count() or 1


if hasattr(os, "register_at_fork"):
    # An OpenMP team does not survive a fork: a child that waited for it would hang.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
