"""Recording the kernels that a function calls, to call them again without Python in between.

It is to the CPU what a CUDA graph is to a GPU, but one recording serves any number of rows.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numba import types
from torch import Tensor
from torch.overrides import TorchFunctionMode

from heedful.kernels import elementwise, team
from heedful.kernels.launch import recording, threads_for

_QUESTIONS = {"__get__", "__len__", "data_ptr", "dim", "is_contiguous", "numel", "stride"}
_VIEWS = {"__getitem__", "contiguous", "flatten", "split_with_sizes", "to", "view"}
_OPERATORS: dict[str, Any] = {"add": elementwise.add, "mul": elementwise.multiply}
_KEPT_FLOATS = 2**24  # of working space, which a thread holds on to between calls
_own = threading.local()


class NotRecordable(Exception):
    """The function does something other than call kernels."""


class Program:
    """What `function()` does with `inputs`, of which the first is [rows, ...], with several rows.

    Every other tensor that it reads is taken as a constant, and is kept alive.
    """

    def __init__(self, function: Callable[[], Tensor], inputs: Sequence[Tensor]) -> None:
        calls: list[Any] = []
        earlier = recording.set(calls)
        try:
            with _Recorder() as seen:
                result = function()
        finally:
            recording.reset(earlier)
        whole = seen.buffers.get(result.data_ptr())
        if whole is None or whole.dim() != 2 or whole.stride() != result.stride():
            raise NotRecordable("the result is not the first columns of a kernel's")
        self.shape, self.stride = result.shape[1:], whole.shape[1]
        self.steps = np.zeros((len(calls), team.WORDS), np.int64)
        # A pointer becomes origin + offset + rows · slope. The origins are 0, the working space,
        # the result and the inputs.
        origins = {_origin(x): number for number, x in enumerate([result, *inputs], 2)}
        pointers = [
            (step, word, seen.tensors[value])
            for step, (kernel, _, arguments) in enumerate(calls)
            for word, (kind, value) in enumerate(
                zip(kernel.fields.values(), arguments, strict=True), 2
            )
            if isinstance(kind, types.CPointer) and value
        ]
        sizes = {start: x[0].nbytes for start, x in seen.buffers.items() if start not in origins}
        places, self.row_bytes = _arrange([(step, _origin(x)) for step, _, x in pointers], sizes)
        patches, self.constants = [], []
        for step, (kernel, cuts, arguments) in enumerate(calls):
            kernel.layout.pack_into(self.steps[step], 0, kernel.entry, cuts, *arguments)
            patches.append((step, 2 + list(kernel.fields).index("rows"), 0, 0, 1))
        for step, word, x in pointers:
            start = _origin(x)
            if start in origins:
                patches.append((step, word, origins[start], x.data_ptr() - start, 0))
            elif start in places:
                patches.append((step, word, 1, x.data_ptr() - start, places[start]))
            else:
                self.constants.append(x)
        self.patches = tuple(np.array(column) for column in zip(*patches, strict=True))
        self.addresses = [x.data_ptr() for x in self.constants]
        self.storages = [x.untyped_storage() for x in self.constants]

    def is_current(self) -> bool:
        return list(map(Tensor.data_ptr, self.constants)) == self.addresses

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        """The caller vouches that `inputs` are like those recorded in all but their rows."""
        rows = inputs[0].shape[0]
        result, space = _floats(rows, self.stride), _space(rows * self.row_bytes // 4)
        origins = np.array([0, *map(Tensor.data_ptr, (space, result, *inputs))])
        threads = threads_for(rows * self.row_bytes * len(self.steps))
        plan = team.new_plan(len(self.steps), rows, threads)
        step, word, origin, offset, slope = self.patches
        plan[1:, : team.WORDS] = self.steps
        plan[1:][step, word] = origins[origin] + offset + rows * slope
        team.run(plan, threads)
        return result if self.stride == self.shape[0] else result[:, : self.shape[0]]


class _Recorder(TorchFunctionMode):
    """Sees every use of a tensor, and allows only those that a replay can do without."""

    def __init__(self) -> None:
        super().__init__()
        self.buffers: dict[int, Tensor] = {}  # the kernels' outputs, by address
        self.tensors: dict[int, Tensor] = {}  # whatever was asked for its address

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__name__
        if name == "mul" and isinstance(args[1], float):
            args = args[0], args[0].new_full(args[0].shape[1:], args[1]).expand_as(args[0])
        if name in _OPERATORS and not kwargs and elementwise.suits(*args):
            with self:
                return _OPERATORS[name](*args)
        if name == "embedding" and elementwise.suits(args[1], args[1]) and not kwargs["max_norm"]:
            with self:
                return elementwise.take(args[1], args[0])
        if name not in (*_QUESTIONS, *_VIEWS, "new_empty"):
            raise NotRecordable(name)
        result = func(*args, **kwargs or {})
        if name == "data_ptr":
            self.tensors[result] = args[0]
        elif name == "new_empty":
            self.buffers[result.data_ptr()] = result
        elif isinstance(result, Tensor) and _origin(result) != _origin(args[0]):
            raise NotRecordable(f"{name} made a copy")
        return result


def _origin(x: Tensor) -> int:
    return x.untyped_storage().data_ptr()


def _arrange(uses: list[tuple[int, int]], sizes: dict[int, int]) -> tuple[dict[int, int], int]:
    """A place for each buffer, and the room for all. Those no longer in use are written over."""
    last = {buffer: step for step, buffer in uses}
    places: dict[int, int] = {}
    for step, buffer in uses:
        if buffer in sizes and buffer not in places:
            place = 0
            for start, size in sorted((p, sizes[b]) for b, p in places.items() if last[b] >= step):
                if place + sizes[buffer] <= start:
                    break
                place = start + size
            places[buffer] = place
    return places, max((place + sizes[buffer] for buffer, place in places.items()), default=0)


def _space(floats: int) -> Tensor:
    space = getattr(_own, "space", None)
    if space is None or space.shape[0] < floats:
        space = _floats(floats)
        _own.space = space if floats <= _KEPT_FLOATS else None
    return space


def _floats(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu")
