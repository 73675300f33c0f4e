"""Positions and a pile of blocks: an encoder, or with `causal` a decoder."""

from functools import partial
from itertools import islice

import torch
from torch import Tensor, nn

from heedful.model.block import Block
from heedful.model.config import Config
from heedful.model.layers import Embedding, Norm, dropout
from heedful.model.positions import RelativeBias, sinusoids_at
from heedful.model.probe import look
from heedful.model.replay import replay_blocks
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
        own = own if own.positions else self.place(own, x.device)
        if own.vectors is not None:
            x = x + look(self, "positions", own.vectors.to(x.dtype))
        x = look(self, "input", self.embedding_norm(x))
        if self.training:
            x = dropout(x, self.config.dropout)
        count, scopes = len(self.blocks) - (rows is not None), [own, source] if source else [own]
        x = replay_blocks(self, partial(self._first_blocks, count), x, scopes, count)
        if rows is not None:
            x = self.blocks[-1](x, own, source, rows)
        return look(self, "output", self.final_norm(x))

    def _first_blocks(self, count: int, x: Tensor, *scopes: Scope) -> Tensor:
        for block in islice(self.blocks, count):
            x = block(x, *scopes)
        return x

    def place(self, own: Scope, device: torch.device) -> Scope:
        """Say what self-attention may see, and where its tokens stand. XLNet's score does that."""
        config, vectors, turns, bias = self.config, None, None, None
        if config.positions == "relative":
            bias = own.store.once(self.relative) if own.store else self.relative()
        elif config.positions not in ("none", "xl"):
            positions = torch.from_numpy(own.layout.positions() + config.position_offset).to(device)
            count = own.layout.slots.shape[1] + config.position_offset
            if config.positions == "rotary":
                turns = sinusoids_at(positions, count, config.head_size, config.rotary_base)
            elif config.positions == "sinusoidal":
                vectors = sinusoids_at(positions, count, config.width)
            else:
                vectors = self.positions(positions)
        return Scope(own.layout, self.causal, None, turns, bias, own.store, config.window, vectors)
