"""The convolutional encoder-decoder (Gehring et al. 2017).

Every layer reads `kernel` neighbouring tokens, so all tokens are computed at once, and a token sees
further only by being deeper. Each of the decoder's layers attends to the source.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import glu

from heedful.baselines.config import PredecessorConfig
from heedful.baselines.memory import Memory, SourceAttention
from heedful.baselines.side import Side
from heedful.model import Linear
from heedful.model.attention import attend
from heedful.model.packing import Ints, counting
from heedful.model.probe import look
from heedful.model.scope import Scope

_HALVE = 0.5**0.5  # the variance of a sum


class Convolution(nn.Module):
    """a ⊗ σ(b), where [a; b] = W [a token's neighbours] (Dauphin et al. 2017)"""

    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__()
        inputs = config.kernel * config.width
        self.filters = Linear(inputs, 2 * config.width)
        if not self.filters.weight.is_meta:  # the gate leaves a quarter of the variance
            nn.init.normal_(self.filters.weight, std=(4 * (1 - config.dropout) / inputs) ** 0.5)

    def forward(self, windows: Tensor) -> Tensor:
        """[tokens, kernel, width] to [tokens, width]"""
        return glu(self.filters(windows.flatten(1)), dim=1)


def neighbours(x: Tensor, lengths: Ints, before: Tensor, kernel: int) -> Tensor:
    """The `kernel` vectors around each token: [tokens, kernel, width].

    `before` [rows, n, width] comes before each sequence, and a window begins n before its token.
    Zeros come after the sequence.
    """
    (rows, n, width), row = before.shape, np.repeat(np.arange(len(lengths)), lengths)[:, None]
    offsets = np.arange(kernel) - n
    places, tokens = counting(lengths)[:, None] + offsets, np.arange(len(x))[:, None] + offsets
    index = np.where(places < 0, len(x) + (row + 1) * n + places, tokens)
    index[places >= lengths[row]] = len(x) + rows * n
    pool = torch.cat([x, before.flatten(0, 1), x.new_zeros(1, width)])
    return pool.index_select(0, torch.from_numpy(index.ravel()).to(x.device)).view(
        len(x), -1, width
    )


class Encoder(Side):
    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__(config)
        self.blocks = nn.ModuleList(Convolution(config) for _ in range(config.encoder_layers))
        self.output = Linear(config.width, config.width)
        if not self.output.weight.is_meta:  # small keys, so that attention starts out spread
            nn.init.xavier_uniform_(self.output.weight, gain=0.5)

    def forward(self, x: Tensor, lengths: Ints) -> tuple[Tensor, Tensor]:
        """The keys z, and the values z + e, which add the embeddings that z was made from."""
        x = embeddings = self.drop(self.place(x, counting(lengths)))
        kernel = self.config.kernel
        zeros = x.new_zeros(len(lengths), kernel // 2, x.shape[1])
        for block in self.blocks:
            update = block(neighbours(self.drop(x), lengths, zeros, kernel))
            x = look(block, "hidden", (x + update) * _HALVE)
        keys = look(self, "output", self.output(x))
        return keys, (keys + embeddings) * _HALVE


class DecoderBlock(nn.Module):
    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__()
        self.convolution, self.cross = Convolution(config), SourceAttention(config)
        self.query = Linear(config.width, config.width)
        self.context = Linear(config.width, config.width)

    def forward(
        self, windows: Tensor, embeddings: Tensor, keys: Tensor, values: Tensor, scope: Scope
    ) -> Tensor:
        h, cross = self.convolution(windows), self.cross
        queries = (self.query(h) + embeddings) * _HALVE
        mixed = attend(queries[:, None], keys, values, scope, cross.scale, cross.score, cross)
        return (h + look(cross, "output", self.context(mixed[:, 0]))) * _HALVE


class Decoder(Side):
    """Its windows end at their token. What it carries is each layer's last `kernel` - 1 inputs."""

    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__(config)
        self.blocks = nn.ModuleList(DecoderBlock(config) for _ in range(config.decoder_layers))
        self.shape = (config.decoder_layers, config.kernel - 1, config.width)
        self.output = Linear(config.width, config.width)

    def begin(self, keys: Tensor, values: Tensor, lengths: Ints) -> Memory:
        zeros = values.new_zeros(len(lengths), *self.shape)
        return Memory(keys[:, None].to(values.dtype), values[:, None], lengths, zeros)

    def forward(
        self, y: Tensor, carried: Tensor, keys: Tensor, values: Tensor, scope: Scope
    ) -> tuple[Tensor, Tensor]:
        x = embeddings = self.drop(self.place(y, scope.layout.positions()))
        lengths, kept = scope.layout.query_counts, []
        for block, before in zip(self.blocks, carried.unbind(1), strict=True):
            windows = neighbours(self.drop(x), lengths, before, self.config.kernel)
            kept.append(windows[np.cumsum(lengths) - 1, 1:])
            update = block(windows, embeddings, keys, values, scope)
            x = look(block, "hidden", (x + update) * _HALVE)
        return look(self, "output", self.output(x)), torch.stack(kept, 1)
