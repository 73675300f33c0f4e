"""Running a stack's blocks from a recording of their kernels, with no Python in between.

The recording is made from the blocks themselves. Whatever it cannot hold, such as a hook, an
observer or an operation that has no kernel, makes them run in the ordinary way.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np
from torch import Tensor, nn

from heedful import kernels
from heedful.model import graphs
from heedful.model.cache import Store
from heedful.model.packing import Layout
from heedful.model.probe import observed
from heedful.model.scope import Scope

Blocks = Callable[[Tensor, Scope, Scope | None, int], Tensor]  # runs so many of the first blocks

_GLOBAL_HOOKS = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks


def replay(
    stack: Any, blocks: Blocks, x: Tensor, own: Scope, source: Scope | None, count: int
) -> Tensor:
    """`blocks(x, own, source, count)`"""
    scopes = [own] if source is None else [own, source]
    served = kernels.serves(x) or graphs.suits(x, scopes)
    if not (count and served and all(map(_is_plain, scopes))) or observed():
        return blocks(x, own, source, count)
    known = _recordings.get(stack)
    if known is None or not known.holds(stack, own.store):
        known = _recordings[stack] = _Recordings(stack)
    if not kernels.serves(x):
        if not known.plain or stack.training:
            return blocks(x, own, source, count)
        return graphs.run(lambda x, s: blocks(x, s[0], source and s[1], count), x, scopes)
    key = count, own.store and (own.store.dtype,), source is None
    if key not in known.programs:
        known.programs[key] = _record(stack, blocks, x, scopes, count) if known.plain else None
    if (program := known.programs[key]) is None or not _fit(x, scopes):
        return blocks(x, own, source, count)
    if source is not None and source.memory is not None:
        for block in stack.blocks:
            block.cross.read(source)
    return program(list(_inputs(stack, x, scopes)))


class _Recordings:
    """A stack's programs, for as long as its modules and weights stay as they are."""

    def __init__(self, stack: Any) -> None:
        modules = list(stack.blocks.modules())
        self.programs: dict[Hashable, kernels.Program | None] = {}
        self.blocks, self.checked = stack.blocks, ref(stack)
        self.attributes = [vars(module) for module in modules]
        self.registers = [
            register
            for m in modules
            for register in (m._modules, m._parameters, m._forward_hooks, m._forward_pre_hooks)
        ] + list(_GLOBAL_HOOKS)
        self.contents = self._contents()
        self.identities = list(map(id, self.contents))
        self.plain = not any(_GLOBAL_HOOKS) and all(map(_is_ours, modules[1:]))

    def _contents(self) -> list[object]:
        return list(chain.from_iterable(map(dict.values, (*self.attributes, *self.registers))))

    def holds(self, stack: Any, store: Store | None) -> bool:
        """Looks once for each cache, since its steps must all be those of one model anyway."""
        if store is not None and self.checked() is store:
            return True
        self.checked = ref(stack if store is None else store)
        return (
            stack.blocks is self.blocks
            and list(map(id, self._contents())) == self.identities
            and all(program.is_current() for program in self.programs.values() if program)
        )


_recordings: WeakKeyDictionary[nn.Module, _Recordings] = WeakKeyDictionary()


def _is_ours(module: nn.Module) -> bool:
    changed = module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
    return type(module).__module__.startswith("heedful.model.") and not changed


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


def _record(
    stack: Any, blocks: Blocks, x: Tensor, scopes: Sequence[Scope], count: int
) -> kernels.Program | None:
    """No kernel runs meanwhile, so two rows of anything will do."""
    two, stand_ins = np.array([2]), []
    for scope in scopes:
        store = None if scope.store is None else Store(4, scope.store.dtype)
        layout = store.reserve(two, two, x.device) if store else Layout.between(two, two)
        turns = None if scope.turns is None else scope.turns.new_empty(2, scope.turns.shape[1])
        stand_ins.append(replace(scope, layout=layout, store=store, turns=turns, memory=None))
    x, (own, source, *_) = x.new_empty(2, stack.config.width), [*stand_ins, None]
    assert own is not None
    try:
        return kernels.Program(
            lambda: blocks(x, own, source, count), [*_inputs(stack, x, stand_ins)]
        )
    except kernels.NotRecordable:
        return None


def _inputs(stack: Any, x: Tensor, scopes: Sequence[Scope]) -> Iterator[Tensor]:
    yield x.contiguous()
    for scope, name in zip(scopes, ("attention", "cross"), strict=False):
        yield scope.layout.table
        yield from (tensor for tensor in (scope.turns, scope.bias) if tensor is not None)
        if scope.store is not None:
            yield scope.store.fresh
            yield from scope.store.pools((getattr(block, name) for block in stack.blocks), x)
