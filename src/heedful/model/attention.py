"""Attention(Q, K, V) = softmax(Q Kᵀ / √d_k) V"""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from heedful.model.config import Config
from heedful.model.layers import Linear, split_heads
from heedful.model.packing import Group
from heedful.model.positions import rotate
from heedful.model.probe import look, observed
from heedful.model.scope import Scope, fast_attention, padded
from heedful.model.scores import dot, score_function


def attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor,
    scale: float,
    score: Callable[[Tensor, Tensor], Tensor] = dot,
    layer: nn.Module | None = None,
) -> Tensor:
    """Scaled dot-product attention. `mask` is 0 where a query may look and very negative elsewhere.

    `look` shows a step to whoever observes the `layer`, and otherwise does nothing.
    """
    scores = look(layer, "scores", score(queries, keys) * scale)  # [..., queries, keys]
    masked = look(layer, "masked", scores + mask)
    weights = look(layer, "weights", masked.softmax(dim=-1))
    return weights @ values  # [..., queries, head_width]


class MultiHeadAttention(nn.Module):
    """Self-attention, masked or not, or with `cross` attention to the encoder's output."""

    def __init__(self, config: Config, cross: bool = False, depth: int = 0) -> None:
        super().__init__()
        heads, size = config.heads, config.head_size
        self.cross, self.shape = cross, (heads, size)
        self.key_heads = shared = config.key_heads or heads  # fewer: grouped-query attention
        self.score = score_function("xl" if config.positions == "xl" else config.score, config)
        self.scale = size**-0.5 if config.scale_scores else 1.0
        if config.scale_scores_by_depth:
            self.scale /= depth + 1
        bias = config.bias if config.attention_bias is None else config.attention_bias
        # Projections of the same input are one matrix, since one wide product is faster than three.
        if cross:
            self.query = Linear(config.width, heads * size, bias)
            self.key_value = Linear(config.width, 2 * shared * size, bias)
        else:
            self.query_key_value = Linear(config.width, (heads + 2 * shared) * size, bias)
        self.output = Linear(heads * size, config.width, bias)

    def forward(self, x: Tensor, scope: Scope) -> Tensor:
        (heads, size), shared = self.shape, self.key_heads
        if self.cross:
            (queries,) = split_heads(self.query(x), size, heads)
            keys, values = self.read(scope)
        else:
            queries, keys, values = split_heads(
                self.query_key_value(x), size, heads, shared, shared
            )
            if scope.turns is not None:
                queries, keys = rotate(queries, scope.turns), rotate(keys, scope.turns)
            if scope.store is not None:
                keys, values = scope.store.extend(self, keys, values)
        mixed = attend(queries, keys, values, scope, self.scale, self.score, self)
        return look(self, "output", self.output(mixed.flatten(1)))

    def read(self, scope: Scope) -> tuple[Tensor, ...]:
        """The source's keys and values. A cache holds those of the sources that came earlier."""
        if scope.memory is None:
            assert scope.store is not None
            return scope.store.extend(self, None, None)
        both = split_heads(self.key_value(scope.memory), self.shape[1], *[self.key_heads] * 2)
        return both if scope.store is None else scope.store.extend(self, *both)


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    scope: Scope,
    scale: float,
    score: nn.Module | None = None,
    layer: nn.Module | None = None,
) -> Tensor:
    """`attention` for packed queries [tokens, heads, head_width] and keys and values by slot."""
    if score is None and not observed():
        mixed = fast_attention(queries, keys, values, scope, scale)
        if mixed is not None:
            return mixed

    def formula(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, group: Group) -> Tensor:
        scoring = dot if score is None else partial(score, group=group)
        return attention(q, k, v, mask, scale, scoring, layer)

    queries, keys = look(layer, "queries", queries), look(layer, "keys", keys)
    values = look(layer, "values", values)
    return look(layer, "mixed", padded(formula, queries, keys, values, scope))
