"""Running a part of the model from a recording of its kernels, with no Python in between.

The recording is made from the modules themselves. Whatever it cannot hold, such as a hook, an
observer or an operation that has no kernel, makes them run in the ordinary way.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np
import torch
from torch import Tensor, nn

from heedful import kernels
from heedful.model import graphs, layers
from heedful.model.cache import Store
from heedful.model.packing import Layout
from heedful.model.probe import observed
from heedful.model.scope import Scope

Work = Callable[..., Tensor]  # of x and the scopes: self-attention's, and cross-attention's if any

_GLOBAL_HOOKS = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks
_HOLDERS = nn.ModuleList, nn.Identity


def replay_blocks(stack: Any, work: Work, x: Tensor, scopes: Sequence[Scope], count: int) -> Tensor:
    """`work(x, *scopes)`, which runs the stack's first `count` blocks."""
    known = _known(stack.blocks, scopes) if count and kernels.serves(x) else None
    return known.run(count, stack, work, x, scopes) if known else work(x, *scopes)


def replay_step(model: Any, work: Work, ids: Tensor, scopes: Sequence[Scope]) -> Tensor:
    """`work(ids, *scopes)`, which takes one token for each row of a cache through to the scores."""
    known = _known(model, scopes) if torch.is_inference_mode_enabled() else None
    if known and graphs.serves(ids) and not model.training:
        return graphs.run(work, ids, scopes)
    if known and ids.is_cpu:
        return known.run(None, model.decoder, work, ids, scopes)
    return work(ids, *scopes)


def _known(module: nn.Module, scopes: Sequence[Scope]) -> "_Recordings | None":
    """None if a recording could not serve."""
    if observed() or kernels.is_recording() or not all(map(_is_plain, scopes)):
        return None
    known = _recordings.get(module)
    if known is None or not known.holds(module, scopes[0].store):
        known = _recordings[module] = _Recordings(module)
    return known if known.plain else None


class _Recordings:
    """A module's programs, for as long as its parts and weights stay as they are."""

    def __init__(self, module: nn.Module) -> None:
        modules = list(module.modules())
        self.programs: dict[Hashable, kernels.Program | None] = {}
        self.checked: Callable[[], object] = ref(module)
        self.registers: list[Any] = [*_GLOBAL_HOOKS]
        for m in modules:
            self.registers += vars(m), m._modules, m._parameters, *_hooks(m)
        self.contents = self._contents()  # kept, so that no other object takes their identities
        self.identities = list(map(id, self.contents))
        self.in_floats = any(isinstance(m, layers.Linear) for m in modules)
        self.plain = not any(_GLOBAL_HOOKS) and all(map(_is_ours, modules))

    def _contents(self) -> list[object]:
        return list(chain.from_iterable(map(dict.values, self.registers)))

    def holds(self, module: nn.Module, store: Store | None) -> bool:
        """Looks once for each cache, since its steps must all be those of one model anyway."""
        if store is not None and self.checked() is store:
            return True
        self.checked = ref(module if store is None else store)
        return list(map(id, self._contents())) == self.identities and all(
            program.is_current() for program in self.programs.values() if program
        )

    def run(
        self, name: Hashable, stack: Any, work: Work, x: Tensor, scopes: Sequence[Scope]
    ) -> Tensor:
        if self.in_floats and x.shape[0] > layers.KERNEL_ROWS:
            return work(x, *scopes)
        key = name, *(scope.store and (scope.store.dtype,) for scope in scopes)
        if key not in self.programs:
            self.programs[key] = _record(stack, work, x, scopes)
        if (program := self.programs[key]) is None or not _fit(x, scopes):
            return work(x, *scopes)
        if scopes[-1].memory is not None:
            for block in stack.blocks:
                block.cross.read(scopes[-1])
        return program(list(_inputs(stack, x, scopes)))


_recordings: WeakKeyDictionary[nn.Module, _Recordings] = WeakKeyDictionary()


def _hooks(module: nn.Module) -> tuple[dict[int, Any], ...]:
    return module._forward_hooks, module._forward_pre_hooks


def _is_ours(module: nn.Module) -> bool:
    changed = any(_hooks(module)) or "forward" in vars(module)
    ours = type(module).__module__.startswith("heedful.model.") or type(module) in _HOLDERS
    return ours and not changed


def _is_plain(scope: Scope) -> bool:
    return scope.layout.order is None and (scope.memory is None or scope.store is not None)


def _fit(x: Tensor, scopes: Sequence[Scope]) -> bool:
    """The checks that each kernel would make of its arguments."""
    rows, store = x.shape[0], scopes[0].store
    return (store is None or store.fresh.shape[0] == rows) and all(
        scope.layout.queries == rows
        and scope.layout.last_slot < (scope.store.capacity if scope.store else rows)
        for scope in scopes
    )


def _record(stack: Any, work: Work, x: Tensor, scopes: Sequence[Scope]) -> kernels.Program | None:
    """No kernel runs meanwhile, so two rows of anything will do."""

    def two_rows(like: Tensor) -> Tensor:
        return like.new_zeros(2, *like.shape[1:])

    two, stand_ins, x = np.array([2]), [], two_rows(x)
    for scope in scopes:
        store = None if scope.store is None else Store(4, scope.store.dtype)
        layout = store.reserve(two, two, x.device) if store else Layout.between(two, two)
        scope = scope.with_tokens(two_rows)
        stand_ins.append(replace(scope, layout=layout, store=store, memory=None))
    try:
        return kernels.Program(lambda: work(x, *stand_ins), [*_inputs(stack, x, stand_ins)])
    except kernels.NotRecordable:
        return None


def _inputs(stack: Any, x: Tensor, scopes: Sequence[Scope]) -> Iterator[Tensor]:
    yield x.contiguous()
    for scope, name in zip(scopes, ("attention", "cross"), strict=False):
        yield scope.layout.table
        yield from scope.positions
        if scope.store is not None:
            yield scope.store.fresh
            yield from scope.store.pools(getattr(block, name) for block in stack.blocks)
