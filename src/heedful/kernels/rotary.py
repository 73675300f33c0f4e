"""Turning pairs of features, each from one half of a head, through given angles."""

from typing import Any

import torch
from torch import Tensor

from heedful.kernels.launch import FLOATS, INT, address, kernel, shares, threads_for
from heedful.kernels.vector import LANES, MULTIPLE, load, shifted, store


class Rotation(torch.autograd.Function):
    """x [tokens, heads, size] by cosines and sines [tokens, size / 2], in float32."""

    @staticmethod
    def forward(context: Any, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        context.angles = cos, sin
        return _rotate(x.float(), cos, sin)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = context.angles
        return _rotate(upstream.contiguous(), cos, -sin), None, None  # turning back


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    tokens, heads, size = x.shape
    if size % (2 * MULTIPLE) or not (cos.is_contiguous() and sin.is_contiguous()):
        raise ValueError(f"half a head must be a multiple of {MULTIPLE}, and angles contiguous")
    out, threads = x.new_empty(x.shape), threads_for(2 * x.numel())
    _turn(
        *(address(x, tokens, heads, size), x.stride(0), x.stride(1), tokens, heads, size // 2),
        *(
            address(cos, tokens, size // 2),
            address(sin, tokens, size // 2),
            out.data_ptr(),
            threads,
        ),
        threads=threads,
    )
    return out


@kernel(
    x=FLOATS,
    stride=INT,
    head_stride=INT,
    tokens=INT,
    heads=INT,
    half=INT,
    cos=FLOATS,
    sin=FLOATS,
    out=FLOATS,
    parts=INT,
)
def _turn(job: Any) -> None:
    half = job.half
    for token in shares(job, job.tokens, job.parts):
        for head in range(job.heads):
            x = shifted(job.x, token * job.stride + head * job.head_stride)
            out = shifted(job.out, (token * job.heads + head) * 2 * half)
            for k in range(0, half, LANES):
                cos, sin = load(job.cos, token * half + k), load(job.sin, token * half + k)
                first, second = load(x, k), load(x, half + k)
                store(out, k, first * cos - second * sin)
                store(out, half + k, first * sin + second * cos)
