"""A decoding step as a CUDA graph, which starts all its kernels in one call.

A graph works on fixed shapes and addresses. So rows and keys are padded to a power of two, and each
step copies its inputs into the graph's own tensors.
"""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from heedful.model.cache import Store
from heedful.model.packing import Group, Ints, Layout
from heedful.model.scope import Scope

_FEWEST_KEYS = 128
_PATIENCE = 4  # steps of one shape, after which it is worth capturing
_capturing = threading.Lock()


def serves(x: Tensor) -> bool:
    return x.is_cuda


def run(work: Callable[..., Tensor], x: Tensor, scopes: Sequence[Scope]) -> Tensor:
    """`work(x, *scopes)`, for one token in each row of a cache."""
    stores = [scope.store for scope in scopes if scope.store]
    known, capacities = _known.get(stores[0]), [store.capacity for store in stores]
    if known is None or known.capacities != capacities:  # a cache that grows moves
        known = _known[stores[0]] = _Graphs(capacities)
    rows = np.minimum(np.arange(_power_of_two(len(x))), len(x) - 1)  # the last row is repeated
    widths = [_power_of_two(max(_FEWEST_KEYS, scope.layout.key_counts.max())) for scope in scopes]
    shape = len(rows), *widths
    known.seen[shape] += 1
    if known.seen[shape] <= _PATIENCE:
        return work(x, *scopes)
    chosen = torch.from_numpy(rows).to(x.device)
    padded = [_pad(scope, rows, chosen, width) for scope, width in zip(scopes, widths, strict=True)]
    inputs = [x[chosen], *(tensor for scope in padded for tensor in _tensors(scope))]
    if shape not in known.captured:
        known.captured[shape] = inputs, *_capture(lambda: work(inputs[0], *padded), x.device)
    places, replay, result = known.captured[shape]
    for place, tensor in zip(places, inputs, strict=True):
        place.copy_(tensor)
    replay()
    return result[: len(x)].clone()


@dataclass
class _Graphs:
    capacities: list[int]
    seen: Counter[Hashable] = field(default_factory=Counter)
    captured: dict[Hashable, tuple[list[Tensor], Callable[[], None], Tensor]] = field(
        default_factory=dict
    )


_known: WeakKeyDictionary[Store, _Graphs] = WeakKeyDictionary()


class _Rectangle(Layout):
    """Some rows of a layout, as one group with so many keys."""

    def __init__(self, whole: Layout, rows: Ints, width: int, device: torch.device) -> None:
        super().__init__(whole.query_counts[rows], whole.key_counts[rows], whole.slots[rows])
        self.firsts = whole.firsts[rows]
        self.group = Group(self, self._pieces(None), device, width)

    def groups(self, device: torch.device, window: int | None = None) -> list[Group]:
        return [self.group]


def _pad(scope: Scope, rows: Ints, chosen: Tensor, width: int) -> Scope:
    store = copy.copy(scope.store)  # it shares the keys and values
    assert store is not None
    # Only self-attention writes. The source's store gets an empty list, of a shape that stays.
    store.fresh = store.fresh[chosen] if scope.causal else chosen[:0]
    return replace(
        scope.with_tokens(lambda x: x[chosen]),
        layout=_Rectangle(scope.layout, rows, width, chosen.device),
        store=store,
        bias=None if scope.bias is None else scope.bias.clone(),
    )


def _tensors(scope: Scope) -> Iterator[Tensor]:
    """All that a step reads of a scope. A graph has only addresses, and keeps nothing alive."""
    assert isinstance(scope.layout, _Rectangle) and scope.store is not None
    found = scope.store.fresh, *scope.positions, *vars(scope.layout.group).values()
    return (x for x in found if isinstance(x, Tensor))


def _power_of_two(least: int) -> int:
    return 1 << (int(least) - 1).bit_length()


def _capture(work: Callable[[], Tensor], device: torch.device) -> tuple[Callable[[], None], Tensor]:
    """What does the work again, and where its result will be."""
    with _capturing, torch.cuda.device(device):
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            work()  # libraries set themselves up in the first call, which cannot be captured
        torch.cuda.current_stream().wait_stream(stream)
        capture = torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local")
        # PyTorch keeps tensors from the start of a capture, and later ones write to them.
        with torch.inference_mode(False), capture, torch.inference_mode():
            return graph.replay, work()
