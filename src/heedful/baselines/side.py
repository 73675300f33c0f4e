"""What the encoders and decoders of all the predecessors do to their input."""

import torch
from torch import Tensor, nn

from heedful.baselines.config import PredecessorConfig
from heedful.errors import HeedfulError
from heedful.model.layers import Embedding, dropout
from heedful.model.packing import Ints
from heedful.model.probe import look


class Side(nn.Module):
    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__()
        self.config, learned = config, config.positions == "learned"
        self.positions = Embedding(config.context, config.width) if learned else None

    def place(self, x: Tensor, positions: Ints) -> Tensor:
        """A recurrent model needs no positions: it reads the tokens in their order."""
        scale = self.config.width**0.5 if self.config.scale_embeddings else 1.0
        x = look(self, "embeddings", x * scale)
        if self.positions is not None:
            if (longest := positions.max() + 1) > (context := self.config.context):
                raise HeedfulError(f"{longest} tokens do not fit the context of {context}.")
            vectors = self.positions(torch.from_numpy(positions).to(x.device))
            x = x + look(self, "positions", vectors * scale)
        return look(self, "input", x)

    def drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.config.dropout) if self.training else x
