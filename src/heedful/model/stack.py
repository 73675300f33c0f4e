"""Positions and a pile of blocks: an encoder, or with `causal` a decoder."""

from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor, nn

from heedful.model.block import Block
from heedful.model.config import Config
from heedful.model.layers import Embedding, Norm, dropout
from heedful.model.positions import RelativeBias, sinusoids_at
from heedful.model.probe import look
from heedful.model.replay import replay
from heedful.model.scope import Scope


class Stack(nn.Module):
    def __init__(self, config: Config, layers: int, causal: bool, cross: bool = False) -> None:
        super().__init__()
        self.config, self.causal = config, causal
        if config.positions == "learned":
            self.positions = Embedding(config.position_offset + config.context, config.width)
        elif config.positions == "relative":
            self.relative = RelativeBias(config, causal)
        elif config.positions == "xl":  # what the query stream starts from, knowing no word
            self.blank = nn.Parameter(0.02 * torch.randn(config.width))
        self.segments = Embedding(config.segments, config.width) if config.segments else None
        self.embedding_norm = Norm(config) if config.embedding_norm else nn.Identity()
        self.blocks = nn.ModuleList(Block(config, cross, depth) for depth in range(layers))
        self.final_norm = Norm(config) if config.pre_norm else nn.Identity()

    def forward(
        self,
        x: Tensor,
        own: Scope,
        source: Scope | None = None,
        segments: Tensor | None = None,
        rows: Tensor | None = None,
    ) -> Tensor:
        """From token embeddings to hidden states, both [tokens, width], or only their `rows`."""
        if self.config.scale_embeddings:
            x = x * self.config.width**0.5
        if self.config.positions == "xl":  # even if none asks: every parameter needs a gradient
            asking = own.layout.order.asking if own.layout.order else [False]
            x = torch.where(torch.as_tensor(asking, device=x.device)[:, None], self.blank, x)
        x = look(self, "embeddings", x)
        if self.segments is not None:
            paired = segments is not None and self.config.segments > 1
            x = x + (self.segments(segments) if paired else self.segments.weight[0])
        x, own = self._place(x, replace(own, causal=self.causal, window=self.config.window))
        x = look(self, "input", self.embedding_norm(x))
        if self.training:
            x = dropout(x, self.config.dropout)
        x = replay(self, self._first_blocks, x, own, source, len(self.blocks) - (rows is not None))
        if rows is not None:
            x = self.blocks[-1](x, own, source, rows)
        return look(self, "output", self.final_norm(x))

    def _first_blocks(self, x: Tensor, own: Scope, source: Scope | None, count: int) -> Tensor:
        for block in islice(self.blocks, count):
            x = block(x, own, source)
        return x

    def _place(self, x: Tensor, own: Scope) -> tuple[Tensor, Scope]:
        """Add positions to the embeddings, or hand them to attention."""
        config = self.config
        if config.positions in ("none", "xl"):  # XLNet's are a part of its score
            return x, own
        if config.positions == "relative":
            return x, replace(own, bias=self.relative())
        positions = torch.from_numpy(own.layout.positions()).to(x.device)
        count = own.layout.slots.shape[1]
        if config.positions == "rotary":
            turns = sinusoids_at(positions, count, config.head_size, config.rotary_base)
            return x, replace(own, turns=turns)
        if config.positions == "sinusoidal":
            vectors = sinusoids_at(positions, count, config.width).to(x.dtype)
        else:
            vectors = self.positions(positions + config.position_offset)
        return x + look(self, "positions", vectors), own
