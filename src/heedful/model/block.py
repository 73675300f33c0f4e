"""One layer of the encoder or the decoder."""

from torch import Tensor, nn

from heedful.model.attention import MultiHeadAttention
from heedful.model.config import Config
from heedful.model.layers import Linear, Norm, dropout
from heedful.model.probe import look
from heedful.model.scope import Scope


class FeedForward(nn.Module):
    """activation(x W₁ + b₁) W₂ + b₂, with the activation optionally gating a third projection."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.expand = Linear(config.width, config.feed_forward, config.bias, config.activation)
        self.gated = (
            Linear(config.width, config.feed_forward, config.bias) if config.gated else None
        )
        self.contract = Linear(config.feed_forward, config.width, config.bias)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.expand(x)
        return self.contract(hidden if self.gated is None else hidden * self.gated(x))


class Block(nn.Module):
    """Self-attention, cross-attention if there is an encoder to attend to, and feed-forward."""

    def __init__(self, config: Config, cross: bool = False, depth: int = 0) -> None:
        super().__init__()
        self.pre_norm, self.residual = config.pre_norm, config.residual
        self.dropout = config.dropout
        self.attention, self.attention_norm = MultiHeadAttention(config, depth=depth), Norm(config)
        if cross:
            self.cross, self.cross_norm = MultiHeadAttention(config, cross=True), Norm(config)
        self.feed_forward, self.feed_forward_norm = FeedForward(config), Norm(config)

    def forward(
        self, x: Tensor, own: Scope, source: Scope | None = None, rows: Tensor | None = None
    ) -> Tensor:
        x = self._residual(x, self.attention_norm, self.attention, own)
        if source is not None:
            x = self._residual(x, self.cross_norm, self.cross, source)
        if rows is not None:  # from here on, tokens do not affect each other
            x = x.index_select(0, rows)
        return look(self, "hidden", self._residual(x, self.feed_forward_norm, self.feed_forward))

    def _residual(self, x: Tensor, norm: Norm, sublayer: nn.Module, *scope: Scope) -> Tensor:
        """norm(x + sublayer(x)) as in the paper, or x + sublayer(norm(x))"""
        update = sublayer(norm(x) if self.pre_norm else x, *scope)
        if self.training:
            update = dropout(update, self.dropout)
        x = x + update if self.residual else update
        return x if self.pre_norm else norm(x)
