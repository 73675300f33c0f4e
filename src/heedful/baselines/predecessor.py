"""An encoder and a decoder of either kind, between the embeddings and the head."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from heedful.baselines import convolutional, recurrent
from heedful.baselines.config import PredecessorConfig
from heedful.baselines.memory import Progress
from heedful.model import Head, Layout, Packed
from heedful.model.layers import Embedding
from heedful.model.scope import Scope


class Predecessor(nn.Module):
    """Training, search and inspection use it as they use an encoder-decoder `Transformer`."""

    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__()
        self.config, kind = config, convolutional if config.architecture == "conv" else recurrent
        self.embedding = self.decoder_embedding = Embedding(config.vocabulary, config.width)
        self.encoder, self.decoder = kind.Encoder(config), kind.Decoder(config)
        self.head = Head(config)
        if config.tied:
            self.head.output.weight = self.embedding.weight

    def forward(self, tokens: Packed, source: Packed) -> Tensor:
        """The scores of the token that follows each of `tokens`: [tokens, vocabulary]"""
        return self.head(self.decode(tokens, source))

    def hidden(self, tokens: Packed, source: Packed, rows: Tensor | None = None) -> Tensor:
        states = self.decode(tokens, source)
        return states if rows is None else states.index_select(0, rows)

    def encode(self, tokens: Packed) -> Tensor:
        """The encoder's state at each token: [tokens, width]"""
        return self.encoder(self.embedding(tokens.ids), tokens.lengths)[0]

    def decode(
        self, tokens: Packed, source: Packed | None = None, cache: Progress | None = None
    ) -> Tensor:
        """The decoder's hidden states.

        With a cache, the first sequences continue its rows. Any further sequences begin new rows,
        and `source` holds the sources of those alone.
        """
        counts, old = tokens.lengths, len(cache.lengths) if cache else 0
        if (sources := len(source.lengths) if source else 0) != len(counts) - old:
            raise ValueError(f"{len(counts) - old} new sequences cannot go with {sources} sources")
        keys = values = None  # a cache holds them already, unless new sources have come
        arriving, carried = np.zeros_like(counts), [cache.carried] if cache and old else []
        if source:
            read = self.encoder(self.embedding(source.ids), source.lengths)
            keys, values, arriving[old:], first = self.decoder.begin(*read, source.lengths)
            carried.append(first)
        if cache:
            layout = cache.memory.reserve(arriving, counts, tokens.ids.device)
            keys, values = cache.memory.extend(self, keys, values)
        else:
            layout = Layout.between(counts, arriving)
        layout.firsts = np.pad(cache.lengths if cache else counts[:0], (0, sources))
        y, scope = self.embedding(tokens.ids), Scope(layout, window=self.config.window)
        states, last = self.decoder(y, torch.cat(carried), keys, values, scope)  # type: ignore[arg-type]
        if cache:
            cache.lengths, cache.carried = layout.firsts + counts, last
        return states

    def new_cache(self) -> Progress:
        return Progress()

    @property
    def cache_bytes_per_token(self) -> int:
        """At most: a source's token has a key and a value, and a whole row one state."""
        return 4 * max(2 * self.config.width, math.prod(self.decoder.shape))
