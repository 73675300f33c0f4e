"""A Transformer and its cache as a step function."""

from collections.abc import Sequence

from torch import Tensor

from heedful.decoding.rules import Request
from heedful.model import Packed, Transformer
from heedful.model.layers import device_of
from heedful.model.packing import Ints

_CACHE_BYTES = 2**30


class ModelStep:
    def __init__(self, module: Transformer) -> None:
        self.module, self.cache = module, module.new_cache()
        self.device = device_of(module)

    @property
    def capacity(self) -> int:
        """The number of tokens whose keys and values fit the memory that a search may take."""
        return _CACHE_BYTES // self.module.cache_bytes_per_token

    def __call__(self, parents: Ints, tokens: Ints, new: Sequence[Request]) -> Tensor:
        self.cache.select(parents)
        if not new and isinstance(self.module, Transformer):
            return self.module.advance(tokens, self.cache)
        rows = [*zip(tokens.tolist()), *(request.prompt for request in new)]
        batch, source = Packed.of(rows, device=self.device), None
        if new and self.module.config.encoder_layers:
            source = Packed.of([request.source for request in new], device=self.device)
        hidden = self.module.decode(batch, source, self.cache)
        return self.module.head(hidden if len(hidden) == len(rows) else hidden[batch.lasts])
