"""Turning pairs of features, each from one half of a head, through given angles."""

from typing import Any

import torch
from torch import Tensor

from heedful.kernels.compiling import FLOATS, INT, REAL
from heedful.kernels.launch import address, kernel, share
from heedful.kernels.pointers import shifted
from heedful.kernels.processor import LANES, MULTIPLE
from heedful.kernels.vector import load, store


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    """x [tokens, heads, size] by `turns` [tokens, size], sines and then cosines, in float32."""
    return _Rotation.apply(x, turns) if x.requires_grad else _rotate(x, turns, 1.0)


class _Rotation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, turns: Tensor) -> Tensor:
        context.turns = turns
        return _rotate(x.float(), turns, 1.0)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return _rotate(upstream.contiguous(), context.turns, -1.0), None  # turning back


def _rotate(x: Tensor, turns: Tensor, direction: float) -> Tensor:
    rows, heads, size = x.shape
    if size % (2 * MULTIPLE) or not turns.is_contiguous():
        raise ValueError(f"half a head must be a multiple of {MULTIPLE}, and turns contiguous")
    out = x.new_empty(x.shape)
    _turn(
        *(address(x, rows, heads, size), x.stride(0), x.stride(1), rows, heads, size // 2),
        *(address(turns, rows, size), direction, out.data_ptr()),
        work=2 * x.numel(),
    )
    return out


@kernel(
    x=FLOATS,
    stride=INT,
    head_stride=INT,
    rows=INT,
    heads=INT,
    half=INT,
    turns=FLOATS,
    direction=REAL,
    out=FLOATS,
)
def _turn(job: Any, part: int, parts: int) -> None:
    half = job.half
    for token in share(job.rows, part, parts):
        for head in range(job.heads):
            x = shifted(job.x, token * job.stride + head * job.head_stride)
            out = shifted(job.out, (token * job.heads + head) * 2 * half)
            for k in range(0, half, LANES):
                turns = shifted(job.turns, 2 * token * half + k)
                sin, cos = load(turns, 0) * job.direction, load(turns, half)
                first, second = load(x, k), load(x, half + k)
                store(out, k, first * cos - second * sin)
                store(out, half + k, first * sin + second * cos)
