"""Declaring a kernel and calling it.

A kernel is `function(job, part, parts)`. It does one part of its job, and divides the work itself,
so that the same job serves for any number of rows and threads.
"""

import functools
import struct
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from heedful.kernels import team
from heedful.kernels.compiling import HALVES, REAL, entry_of, inlined
from heedful.kernels.processor import CONVERTS_HALVES

# The smallest type for cached keys and values that the processor reads at full speed.
COMPACT = torch.float16 if CONVERTS_HALVES else torch.float32

# Less work than this, in multiplications, is done before a second thread could start on it.
_WORTH_SHARING = 50_000

# While a program is being recorded, calls go into this list and are not run.
recording: ContextVar[list[tuple["Kernel", int, tuple[float, ...]]] | None] = ContextVar(
    "recording", default=None
)


def is_recording() -> bool:
    return recording.get() is not None


def serves(x: Tensor) -> bool:
    """Whether kernels may take `x`: float32, on the CPU, under `torch.inference_mode`."""
    return x.is_cpu and x.dtype is torch.float32 and torch.is_inference_mode_enabled()


def serves_training(x: Tensor) -> bool:
    """Whether kernels that have a gradient may take `x`."""
    single = x.dtype in (torch.float32, torch.bfloat16)
    return x.requires_grad and x.is_cpu and single and not torch.compiler.is_compiling()


def address(tensor: Tensor | None, *shape: int, dtype: torch.dtype = torch.float32) -> int:
    """Where data of this shape start, its last axis contiguous. None gives 0."""
    if tensor is None:
        return 0
    if tensor.shape != shape or tensor.dtype is not dtype or not tensor.is_cpu:
        raise ValueError(
            f"expected {dtype} {shape} on the CPU, "
            f"got {tensor.dtype} {tuple(tensor.shape)} on {tensor.device}"
        )
    if not tensor.is_contiguous() and tensor.stride(-1) != 1 and shape[-1] > 1:
        raise ValueError("the last axis must be contiguous")
    return tensor.data_ptr()


def indices(tensor: Tensor, count: int, limit: int) -> int:
    """Where `count` int64 below `limit` start. In a replay, its caller vouches for the limit."""
    if tensor.shape != (count,) or tensor.dtype is not torch.int64 or not tensor.is_contiguous():
        raise ValueError(f"expected {count} contiguous int64")
    if not is_recording() and not 0 <= min(listed := tensor.tolist() or [0]) <= max(listed) < limit:
        raise ValueError(f"an index is negative, or not below {limit}")
    return tensor.data_ptr()


def threads_for(work: int) -> int:
    return torch.get_num_threads() if work > _WORTH_SHARING else 1


class Kernel:
    """Compiled on first use. Callers pass the fields in order, pointers as addresses."""

    def __init__(self, function: Callable[..., None], fields: dict[str, Any]) -> None:
        assert 2 + len(fields) <= team.WORDS
        self.function, self.fields = function, fields
        self.layout = struct.Struct("qq" + "".join("qd"[kind is REAL] for kind in fields.values()))
        self._rows = list(fields).index("rows")

    @functools.cached_property
    def entry(self) -> int:
        return entry_of(self.function, *self.fields.items())

    def __call__(self, *arguments: Any, work: int, cuts: int = 1) -> None:
        """`work` counts multiplications. Each thread's share is cut in at least `cuts` parts."""
        if (calls := recording.get()) is not None:
            calls.append((self, cuts, arguments))
            return
        threads = threads_for(work)
        plan = team.new_plan(1, arguments[self._rows], threads)
        self.layout.pack_into(plan.data, plan.strides[0], self.entry, cuts, *arguments)
        team.run(plan, threads)

    def with_halves(self, *names: str) -> "Kernel":
        """The same kernel, compiled for float16 in these fields."""
        return Kernel(self.function, self.fields | dict.fromkeys(names, HALVES))


def kernel(**fields: Any) -> Callable[[Callable[..., None]], Kernel]:
    """One field is `rows`, and no other may depend on it."""
    return lambda function: Kernel(function, fields)


@inlined
def share(count: int, part: int, parts: int) -> range:
    return range(count * part // parts, count * (part + 1) // parts)
