"""An image as a sequence (Dosovitskiy et al. 2021): each square patch is one token."""

import torch
from torch import Tensor, nn

from heedful.model.config import Config
from heedful.model.layers import Linear


class Patches(Linear):
    """Stands in for the table of token embeddings."""

    def __init__(self, config: Config) -> None:
        assert config.patch_size
        super().__init__(config.channels * config.patch_size**2, config.width)
        self.side = config.patch_size
        self.first = nn.Parameter(torch.zeros(config.width))  # the token that the head reads

    def forward(self, x: Tensor) -> Tensor:
        """[images, channels, height, width] to [images · (1 + patches), width]"""
        squares = nn.functional.unfold(x.to(self.weight.dtype), self.side, stride=self.side).mT
        tokens = super().forward(squares.flatten(0, 1).contiguous()).unflatten(0, (len(x), -1))
        return torch.cat([self.first.expand(len(x), 1, -1), tokens], dim=1).flatten(0, 1)
