"""An encoder, a decoder or both, between the embeddings and a head."""

from collections.abc import Iterable
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor, nn

from heedful.errors import HeedfulError
from heedful.model.cache import Cache
from heedful.model.config import Config
from heedful.model.heads import Head
from heedful.model.layers import Embedding, device_of
from heedful.model.packing import Ints, Layout, Packed
from heedful.model.patches import Patches
from heedful.model.replay import replay_step
from heedful.model.scope import Scope
from heedful.model.stack import Stack


class Transformer(nn.Module):
    cache_dtype: torch.dtype | None = None  # if not that of the activations

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embedding = self.decoder_embedding = (
            Patches(config) if config.patch_size else Embedding(config.vocabulary, config.width)
        )
        if config.decoder_vocabulary:
            self.decoder_embedding = Embedding(config.decoder_vocabulary, config.width)
        if config.encoder_layers:
            self.encoder = Stack(config, config.encoder_layers, causal=False)
        if config.decoder_layers:
            cross = config.encoder_layers > 0
            self.decoder = Stack(config.for_decoder(), config.decoder_layers, True, cross)
        self.head = Head(config) if config.task else nn.Identity()
        if config.predicts_tokens and config.tied:
            self.get_submodule("head.output").weight = self.decoder_embedding.weight

    def forward(self, tokens: Packed, source: Packed | None = None) -> Tensor:
        """The head's scores for each token: [tokens, outputs].

        In an encoder-decoder, `tokens` go to the decoder and `source` to the encoder.
        """
        return self.head(self.hidden(tokens, source))

    def hidden(
        self, tokens: Packed, source: Packed | None = None, rows: Tensor | None = None
    ) -> Tensor:
        """The last hidden states, before the head: [tokens, width], or only those `rows`."""
        if not self.config.decoder_layers:
            return self.encode(tokens, rows)
        states = self.decode(tokens, source)
        return states if rows is None else states.index_select(0, rows)

    def encode(self, tokens: Packed, rows: Tensor | None = None) -> Tensor:
        if not self.config.encoder_layers:
            x = self.embedding(tokens.ids)
            return x if rows is None else x.index_select(0, rows)
        self._require_room(tokens.lengths)
        own = Scope(Layout.within(tokens))
        return self.encoder(self.embedding(tokens.ids), own, segments=tokens.segments, rows=rows)

    def decode(
        self, tokens: Packed, source: Packed | None = None, cache: Cache | None = None
    ) -> Tensor:
        """The decoder's hidden states.

        With a cache, the first sequences continue its rows. Any further sequences begin new rows,
        and `source` holds the sources of those alone.
        """
        counts, device = tokens.lengths, tokens.ids.device
        beginning = len(counts) - (len(cache.own.lengths) if cache else 0)
        sources = 0 if source is None else len(source.lengths)
        if beginning < 0 or sources != (beginning if self.config.encoder_layers else 0):
            raise ValueError(f"{beginning} new sequences cannot go with {sources} sources")
        self._require_room(counts, cache.own.lengths if cache else ())
        if cache is None:
            own = Scope(Layout.within(tokens))
        else:
            own = Scope(cache.own.reserve(counts, counts, device), store=cache.own)
        cross = None
        if self.config.encoder_layers:
            cross = self._cross_scope(own.layout, source, cache, device)
        return self.decoder(self.decoder_embedding(tokens.ids), own, cross)

    def advance(self, tokens: Ints, cache: Cache) -> Tensor:
        """`head(decode(...))` for one more token in each of the cache's rows, in a single call."""
        ones, device = np.ones_like(cache.own.lengths), cache.own.fresh.device
        listed, size = tokens.tolist(), self.config.decoder_vocabulary or self.config.vocabulary
        if len(listed) != len(ones) or not 0 <= min(listed) <= max(listed) < size:
            raise ValueError(f"expected {len(ones)} tokens of the vocabulary")
        self._require_room([1], [max(cache.own.lengths.tolist())])
        own = Scope(cache.own.reserve(ones, ones, device), store=cache.own)
        scopes = [self.decoder.place(own, device)]
        if self.config.encoder_layers:
            scopes.append(self._cross_scope(own.layout, None, cache, device))
        ids = torch.from_numpy(tokens.astype(np.int64)).to(device)
        return replay_step(self, self._step, ids, scopes)

    def _step(self, ids: Tensor, *scopes: Scope) -> Tensor:
        return self.head(self.decoder(self.decoder_embedding(ids), *scopes))

    def new_cache(self) -> Cache:
        return Cache(4096 if device_of(self).type == "cpu" else 1024, self.cache_dtype)

    @property
    def cache_bytes_per_token(self) -> int:
        config = self.config.for_decoder()
        return 2 * 4 * config.decoder_layers * (config.key_heads or config.heads) * config.head_size

    def _cross_scope(
        self, own: Layout, source: Packed | None, cache: Cache | None, device: torch.device
    ) -> Scope:
        counts, arriving = own.query_counts, np.zeros(len(own.query_counts), np.int64)
        memory = None
        if source is not None:
            memory, narrow = self.encode(source), self.config.bottleneck
            memory = source.means(memory) if narrow else memory
            arriving[-len(source.lengths) :] = 1 if narrow else source.lengths
        if cache is None:
            layout = Layout.between(counts, arriving)
        else:
            layout = cache.memory.reserve(arriving, counts, device)
        layout.firsts = own.firsts  # a window on the source moves along with the target
        store = cache.memory if cache else None
        return Scope(layout, memory=memory, store=store, window=self.config.window)

    def _require_room(self, counts: Iterable[int], earlier: Iterable[int] = ()) -> None:
        """Only a table of learned positions has an end."""
        if self.config.positions != "learned":
            return
        if (
            longest := max(map(sum, zip_longest(counts, earlier, fillvalue=0)))
        ) > self.config.context:
            raise HeedfulError(f"{longest} tokens do not fit the context of {self.config.context}.")
