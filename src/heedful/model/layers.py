"""The plain layers. Under `torch.inference_mode` on a CPU, a kernel does their arithmetic."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful import kernels
from heedful.model.config import Activation, Config

ACTIVATIONS: dict[Activation | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "tanh": torch.tanh,
}

# On Arm, PyTorch's libraries can use matrix units that the kernels cannot.
KERNEL_ROWS = 16 if kernels.ARM else float("inf")


class Linear(nn.Linear):
    """activation(x Wᵀ + b)"""

    def __init__(
        self, inputs: int, outputs: int, bias: bool = True, activation: Activation | None = None
    ) -> None:
        super().__init__(inputs, outputs, bias)
        self.activation = activation

    def reset_parameters(self) -> None:
        if not self.weight.is_meta:
            nn.init.xavier_uniform_(self.weight)
            if self.bias is not None:
                nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        if _suits_kernel(x) and x.shape[0] <= KERNEL_ROWS:
            return kernels.linear(x, self.weight.contiguous(), self.bias, self.activation)
        return ACTIVATIONS[self.activation](functional.linear(x, self.weight, self.bias))


class Norm(nn.Module):
    """Layer normalisation, or its root-mean-square form, which neither centres nor shifts."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.epsilon, self.centre = config.norm_epsilon, config.norm == "layer"
        self.weight = nn.Parameter(torch.ones(config.width))
        self.bias = nn.Parameter(torch.zeros(config.width)) if self.centre else None

    def forward(self, x: Tensor) -> Tensor:
        if _suits_kernel(x):
            return kernels.norm(x, self.weight, self.bias, self.epsilon, self.centre)
        if self.centre:
            return functional.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.epsilon)
        return functional.rms_norm(x, x.shape[-1:], self.weight, self.epsilon)


class Embedding(nn.Embedding):
    """A table of vectors that start with a length of about 1."""

    def reset_parameters(self) -> None:
        if not self.weight.is_meta:  # a checkpoint is about to supply them
            nn.init.normal_(self.weight, std=self.embedding_dim**-0.5)


def device_of(module: nn.Module) -> torch.device:
    return next((parameter.device for parameter in module.parameters()), torch.device("cpu"))


def split_heads(x: Tensor, size: int, *heads: int) -> tuple[Tensor, ...]:
    """Cut joined projections into parts, each [tokens, its heads, size]."""
    x = x.float() if kernels.serves_training(x) else x  # in one pass, for the kernels
    return x.view(-1, sum(heads), size).split_with_sizes(heads, 1)


def dropout(x: Tensor, rate: float) -> Tensor:
    """Zero a share of x, and scale up the rest. On the CPU, one draw decides four values."""
    if not x.is_cpu or not rate:
        return functional.dropout(x, rate)
    generator = np.random.SFC64(int(torch.randint(2**62, ())))  # seeded by PyTorch, and faster
    kept = generator.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()] >= int(
        rate * 2**16
    )
    mask = torch.from_numpy(kept.view(np.uint8)).view(x.shape)
    return x * mask.to(x.dtype).mul_(1 / (1 - rate))


def _suits_kernel(x: Tensor) -> bool:
    return (
        kernels.serves(x)
        and x.dim() == 2
        and x.shape[1] % kernels.MULTIPLE == 0
        and x.stride(1) == 1
    )
