"""What an attention layer looks at, and the ways from packed tokens to a form of attention."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from heedful import kernels
from heedful.model.cache import Store
from heedful.model.packing import Group, Layout
from heedful.model.probe import observed

Form = Callable[[Tensor, Tensor, Tensor, Tensor, Group], Tensor]  # queries, keys, values, mask


@dataclass(frozen=True)
class Scope:
    """One scope serves all the blocks of a stack."""

    layout: Layout  # which keys belong to which queries
    causal: bool = False  # hide the future
    memory: Tensor | None = None  # the encoder's output, for cross-attention
    turns: Tensor | None = None  # rotary positions: [tokens, head_width]
    bias: Tensor | None = None  # relative positions: [heads, distances]
    store: Store | None = None  # the keys and values of earlier steps
    window: int | None = None  # hide keys that are further than this from the query's position
    vectors: Tensor | None = None  # positions that are added to the embeddings: [tokens, width]

    @property
    def positions(self) -> list[Tensor]:
        return [x for x in (self.vectors, self.turns, self.bias) if x is not None]

    def with_tokens(self, choose: Callable[[Tensor], Tensor]) -> "Scope":
        """The same, with `choose` applied to whatever has a row for each token."""
        vectors, turns = (None if x is None else choose(x) for x in (self.vectors, self.turns))
        return replace(self, vectors=vectors, turns=turns)


def padded(form: Form, queries: Tensor, keys: Tensor, values: Tensor, scope: Scope) -> Tensor:
    """Apply `form` to sequences of like length, padded to [sequences, heads, length, size]."""
    outputs, places, heads = [], [], queries.shape[1]
    if torch.is_autocast_enabled("cpu"):  # bfloat16 products would be compiled for each shape
        queries, keys, values = queries.float(), keys.float(), values.float()
    cut = None if observed() else scope.window  # an observer gets each sequence's whole matrix
    for group in scope.layout.groups(queries.device, cut):
        q = _take(queries, group.queries).transpose(1, 2)
        k, v = (_repeat(_take(x, group.keys).to(q.dtype), heads) for x in (keys, values))
        k, v = k.transpose(1, 2), v.transpose(1, 2)
        mask = group.mask(scope.causal, scope.window, scope.bias, queries.dtype)
        with torch.autocast("cpu", enabled=False):
            mixed = form(q, k, v, mask, group)
        outputs.append(_take(mixed.transpose(1, 2).flatten(0, 1), group.real))
        places.append(group.tokens)
    if len(outputs) == 1:
        return outputs[0]
    return _take(torch.cat(outputs), torch.cat(places).argsort())


def fast_attention(
    queries: Tensor, keys: Tensor, values: Tensor, scope: Scope, scale: float
) -> Tensor | None:
    """Dot-product attention that never stores its weights, where there is such a form."""
    if not queries.is_cpu:
        return fused(queries, keys, values, scope, scale)
    (_, heads, size), layout = queries.shape, scope.layout
    if size % kernels.MULTIPLE or scope.window or layout.order or values.shape != keys.shape:
        return None
    if kernels.serves(queries):
        return kernels.attend(queries, keys, values, layout, scale, scope.causal, scope.bias)
    if kernels.serves_training(queries) and scope.bias is None and scope.store is None:
        keys, values = _repeat(keys, heads), _repeat(values, heads)
        return kernels.Attention.apply(queries, keys, values, layout, scale, scope.causal)
    return None


def fused(queries: Tensor, keys: Tensor, values: Tensor, scope: Scope, scale: float) -> Tensor:
    def form(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, group: Group) -> Tensor:
        if group.square and scope.bias is None and not scope.window:  # FlashAttention takes no mask
            return scaled_dot_product_attention(q, k, v, is_causal=scope.causal, scale=scale)
        return scaled_dot_product_attention(q, k, v, mask, scale=scale)

    return padded(form, queries, keys, values, scope)


def _take(x: Tensor, rows: Tensor) -> Tensor:
    """x[rows], in the form whose gradient is fast."""
    return x.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _repeat(x: Tensor, heads: int) -> Tensor:
    """Give each query head the keys or values of its group."""
    return x if x.shape[-2] == heads else x.repeat_interleave(heads // x.shape[-2], dim=-2)
