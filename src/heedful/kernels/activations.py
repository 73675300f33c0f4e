"""Activation functions on vectors, applied to a product while it is still in the cache."""

import math
from typing import Any

from heedful.kernels.compiling import inlined
from heedful.kernels.vector import absolute, exp, maximum, where_negative

NAMES = (None, "relu", "gelu", "gelu_tanh", "silu", "tanh")
_RELU, _GELU, _GELU_TANH, _SILU, _TANH = range(1, len(NAMES))


@inlined
def activate(x: Any, kind: int) -> Any:
    """Apply the activation `NAMES[kind]`."""
    if kind == _RELU:
        return maximum(0.0, x)
    if kind == _GELU:
        return x * _normal_distribution(x)
    if kind == _GELU_TANH:  # (1 + tanh u) / 2 = sigmoid(2u)
        return x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    if kind == _SILU:
        return x * _sigmoid(x)
    if kind == _TANH:
        return 2 * _sigmoid(2 * x) - 1
    return x


@inlined
def _sigmoid(x: Any) -> Any:
    small = exp(0 - absolute(x))
    return where_negative(x, small, 1.0) / (1 + small)


@inlined
def _normal_distribution(x: Any) -> Any:
    """Within 1e-7, by formula 7.1.26 of Abramowitz and Stegun."""
    t = 1 / (1 + 0.3275911 / math.sqrt(2) * absolute(x))
    series = 1.421413741 + t * (-1.453152027 + t * 1.061405429)
    tail = 0.5 * t * (0.254829592 + t * (-0.284496736 + t * series)) * exp(-0.5 * x * x)
    return where_negative(x, tail, 1 - tail)
