"""Attention(Q, K, V) = softmax(Q Kᵀ / √d_k) V"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from heedful import kernels
from heedful.model.cache import Store
from heedful.model.config import Config
from heedful.model.layers import Linear
from heedful.model.packing import Layout
from heedful.model.positions import rotate


def attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Scaled dot-product attention. `mask` is 0 where a query may look and very negative elsewhere.

    This is the reference for the two faster forms: the CPU kernel and PyTorch's fused one.
    """
    scores = queries @ keys.mT * scale + mask  # [..., queries, keys]
    weights = scores.softmax(dim=-1)
    return weights @ values  # [..., queries, head_width]


def fused(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> Tensor:
    return nn.functional.scaled_dot_product_attention(queries, keys, values, mask, scale=scale)


@dataclass(frozen=True)
class Scope:
    """What an attention layer looks at. One scope serves all the blocks of a stack."""

    layout: Layout  # which keys belong to which queries
    causal: bool = False  # hide the future
    memory: Tensor | None = None  # the encoder's output, for cross-attention
    angles: Tensor | None = None  # rotary positions
    bias: Tensor | None = None  # relative positions: [heads, distances]
    store: Store | None = None  # the keys and values of earlier steps


class MultiHeadAttention(nn.Module):
    """Self-attention, masked or not, or with `cross` attention to the encoder's output."""

    def __init__(self, config: Config, cross: bool = False, depth: int = 0) -> None:
        super().__init__()
        self.cross, self.shape = cross, (config.heads, config.head_size)
        self.scale = config.head_size**-0.5 if config.scale_scores else 1.0
        if config.scale_scores_by_depth:
            self.scale /= depth + 1
        inner = config.heads * config.head_size
        # Projections of the same input are one matrix, since one wide product is faster than three.
        if cross:
            self.query = Linear(config.width, inner, config.bias)
            self.key_value = Linear(config.width, 2 * inner, config.bias)
        else:
            self.query_key_value = Linear(config.width, 3 * inner, config.bias)
        self.output = Linear(inner, config.width, config.bias)

    def forward(self, x: Tensor, scope: Scope) -> Tensor:
        keys = values = None  # a cache holds them already, unless new sources have come
        if not self.cross:
            queries, keys, values = self._split(self.query_key_value(x), 3)
            if scope.angles is not None:
                queries, keys = rotate(queries, scope.angles), rotate(keys, scope.angles)
        else:
            (queries,) = self._split(self.query(x), 1)
            if scope.memory is not None:
                keys, values = self._split(self.key_value(scope.memory), 2)
        if scope.store is not None:
            keys, values = scope.store.extend(self, keys, values)
        assert keys is not None and values is not None
        return self.output(attend(queries, keys, values, scope, self.scale).flatten(1))

    def _split(self, x: Tensor, parts: int) -> tuple[Tensor, ...]:
        x = x.float() if kernels.serves_training(x) else x  # in one pass, for the kernels
        return x.view(-1, parts, *self.shape).unbind(1)  # each [tokens, heads, head_width]


def attend(queries: Tensor, keys: Tensor, values: Tensor, scope: Scope, scale: float) -> Tensor:
    """`attention` for packed queries [tokens, heads, head_width] and keys and values by slot."""
    if queries.shape[2] % kernels.MULTIPLE == 0:
        arguments = queries, keys, values, scope.layout, scale, scope.causal
        if kernels.serves(queries):
            return kernels.attend(*arguments, scope.bias)
        if kernels.serves_training(queries) and scope.bias is None and scope.store is None:
            return kernels.Attention.apply(*arguments)
    form = attention if queries.is_cpu else fused
    outputs, places = [], []
    for group in scope.layout.groups(queries.device):  # sequences of like length, padded
        padded = _take(queries, group.queries), _take(keys, group.keys), _take(values, group.keys)
        mask = group.mask(scope.causal, scope.bias, queries.dtype)
        q, k, v = (x.transpose(1, 2) for x in padded)  # [sequences, heads, length, head_width]
        outputs.append(_take(form(q, k, v, mask, scale).transpose(1, 2).flatten(0, 1), group.real))
        places.append(group.tokens)
    return _take(torch.cat(outputs), torch.cat(places).argsort())


def _take(x: Tensor, rows: Tensor) -> Tensor:
    """x[rows], in the form whose gradient is fast."""
    return x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
