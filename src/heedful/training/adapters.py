"""Layers that train in another form than the plain `Linear` that is saved in their place."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.model import Linear, Transformer
from heedful.model.layers import ACTIVATIONS
from heedful.training.team import whole


class _Adapted(nn.Module):
    def __init__(self, linear: Linear) -> None:
        super().__init__()
        self.weight, self.bias, self.activation = linear.weight, linear.bias, linear.activation

    def merge(self, own: dict[str, Tensor]) -> dict[str, Tensor]:
        """From this layer's parameters to a `Linear`'s."""
        raise NotImplementedError


class LowRank(_Adapted):
    """LoRA (Hu et al. 2022): a frozen matrix plus the product of two thin ones."""

    def __init__(self, linear: Linear, rank: int) -> None:
        super().__init__(linear)
        outputs, inputs = linear.weight.shape
        self.down = nn.Parameter(torch.randn(rank, inputs) / inputs**0.5)
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    def forward(self, x: Tensor) -> Tensor:
        y = functional.linear(x, self.weight, self.bias)
        return ACTIVATIONS[self.activation](torch.addmm(y, x @ self.down.T, self.up.T))

    def merge(self, own: dict[str, Tensor]) -> dict[str, Tensor]:
        own["weight"] = own["weight"] + own.pop("up") @ own.pop("down")
        return own


class Rescaled(_Adapted):
    """Predicts a number in units of the data's spread, so that its scale does not matter."""

    def __init__(self, linear: Linear, mean: float, spread: float) -> None:
        super().__init__(linear)
        self.mean, self.spread = mean if linear.bias is not None else 0.0, spread

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias) * self.spread + self.mean

    def merge(self, own: dict[str, Tensor]) -> dict[str, Tensor]:
        return {k: x * self.spread + (self.mean if k == "bias" else 0) for k, x in own.items()}


def train_only_head(module: Transformer) -> None:
    module.requires_grad_(False)
    if not module.config.predicts_tokens:  # that head is part of the base
        module.head.requires_grad_(True)


def add_low_rank(module: Transformer, rank: int) -> None:
    train_only_head(module)
    for name, layer in list(module.named_modules()):
        if isinstance(layer, Linear) and ".blocks." in name:
            module.set_submodule(name, LowRank(layer, rank))


def plain_weights(module: Transformer) -> dict[str, Tensor]:
    """The weights as an ordinary `Transformer` has them, on the CPU, with tied ones named once."""
    weights = {name: whole(parameter) for name, parameter in module.named_parameters()}
    for name, layer in module.named_modules():
        if isinstance(layer, _Adapted):
            own = {key: weights.pop(f"{name}.{key}") for key, _ in layer.named_parameters()}
            weights |= {f"{name}.{key}": x for key, x in layer.merge(own).items()}
    return weights
