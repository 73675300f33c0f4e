"""From a hidden state to scores: for tokens, for labels, or for an answer's start and end."""

from torch import Tensor, nn

from heedful.model.config import Config
from heedful.model.layers import Linear, Norm


class Head(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, activation = config.width, config.head_activation
        self.scale = width**-0.5 if config.scale_output else None
        self.hidden = Linear(width, width, activation=activation) if activation else nn.Identity()
        self.norm = Norm(config) if activation and config.predicts_tokens else nn.Identity()
        self.output: nn.Module = Linear(width, config.outputs, config.output_bias)

    def forward(self, x: Tensor) -> Tensor:
        """[rows, width] to [rows, outputs]"""
        return self.output(self.features(x))

    def features(self, x: Tensor) -> Tensor:
        """What the output layer reads."""
        x = self.norm(self.hidden(x))
        return x if self.scale is None else x * self.scale
