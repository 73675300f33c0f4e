"""Activation functions on vectors, applied to a product while it is still in the cache."""

import math
from typing import Any

from heedful.kernels.compiling import inlined
from heedful.kernels.vector import absolute, exp, maximum, minimum, where_negative

NAMES = (None, "relu", "gelu", "gelu_tanh", "silu", "tanh")
_RELU, _GELU, _GELU_TANH, _SILU, _TANH = range(1, len(NAMES))
# Minimax fits of GELU(x) / x - 1/2 in odd powers of x / 4, which reach exactly 1/2 at 4.
_ERF_FORM = (1.591481, -4.131488, 8.974058, -13.306997, 12.521195, -6.664157, 1.515908)
_TANH_FORM = (1.590855, -4.134209, 9.03049, -13.508577, 12.828471, -6.882122, 1.575092)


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
def activate_roughly(x: Any, kind: int) -> Any:
    """Within 3e-4, which is far less than rounding to 8 bits loses."""
    if kind == _GELU:
        return _gelu_polynomial(x, _ERF_FORM)
    if kind == _GELU_TANH:
        return _gelu_polynomial(x, _TANH_FORM)
    return activate(x, kind)


@inlined
def _gelu_polynomial(x: Any, c: Any) -> Any:
    x = maximum(-4.0, x)
    u = minimum(1.0, x * 0.25)
    s = u * u
    series = c[3] + s * (c[4] + s * (c[5] + s * c[6]))
    return x * (0.5 + u * (c[0] + s * (c[1] + s * (c[2] + s * series))))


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
