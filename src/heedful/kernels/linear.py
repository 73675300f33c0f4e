"""y = activation(x Wᵀ + b), with weights in float32 or in 8 bits.

The 8-bit form has one scale for each output of W, and rounds each row of x to 16 bits with a scale
of its own. So outlying features survive, no sum overflows, and rows do not affect each other.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from heedful.kernels import activations
from heedful.kernels.launch import BYTES, FLOATS, INT, address, tasks, helper, kernel, threads_for
from heedful.kernels.tiles import PANEL, ROWS, SUMS, float_tile, int8_tile
from heedful.kernels.vector import (
    LANES,
    MULTIPLE,
    absolute,
    keep,
    largest,
    load,
    maximum,
    rounded,
    shifted,
    splat,
    start_of,
    store,
    total,
)

_BLOCK_BYTES = 384_000  # of x in one task, which should stay in the second-level cache


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """The product in float32, for x [rows, depth] with a depth that is a multiple of 16."""
    width, depth = weight.shape
    if depth % MULTIPLE or not weight.is_contiguous():
        raise ValueError(f"weights must be contiguous, their depth a multiple of {MULTIPLE}")
    return _launch(_float_product, x, depth, width, bias, activation, address(weight, width, depth))


class Int8Matrix:
    """A weight matrix [width, depth] in 8 bits, laid out in the order that the kernel reads it."""

    def __init__(self, weight: Tensor) -> None:
        self.width, self.depth = weight.shape
        weight = weight.detach().contiguous()
        width, depth = _round_up(self.width, PANEL), _round_up(self.depth, LANES)
        self.panels = torch.zeros(width // PANEL, depth // 2, PANEL, 2, dtype=torch.int8)
        self.scales = torch.zeros(width, dtype=torch.float32)
        source = address(weight, self.width, self.depth)
        _pack(
            *(source, self.width, self.depth, self.panels.data_ptr(), self.scales.data_ptr()),
            threads=threads_for(weight.numel()),
        )


def linear_int8(
    x: Tensor, weight: Int8Matrix, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """The product with 8-bit weights, for x [rows, depth]."""
    weights = weight.panels.data_ptr(), weight.scales.data_ptr()
    return _launch(_int8_product, x, weight.depth, weight.width, bias, activation, *weights)


def _launch(
    product: Any,
    x: Tensor,
    depth: int,
    width: int,
    bias: Tensor | None,
    activation: str | None,
    *weights: int,
) -> Tensor:
    """Cut the output into blocks of rows and spans of columns, one task each."""
    rows, padded = x.shape[0], -(-width // PANEL) * PANEL
    out = x.new_empty((rows, padded))
    threads = threads_for(rows * depth * width)
    blocks = -(-rows * depth * 4 // _BLOCK_BYTES)
    if rows >= 8 * ROWS * threads:  # enough rows for each thread to have its own
        blocks = -(-blocks // threads) * threads
    height = -(-rows // (ROWS * blocks)) * ROWS if rows else 1
    spans = 1 if blocks % threads == 0 else threads
    product(
        *(address(x, rows, depth), x.stride(0), rows, depth, width, out.data_ptr(), padded),
        *(address(bias, width), bias is not None, activations.NAMES.index(activation)),
        *(height, spans, *weights),
        threads=threads,
    )
    return out if padded == width else out[:, :width]


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


_PRODUCT = {
    **{"x": FLOATS, "x_stride": INT, "rows": INT, "depth": INT, "width": INT},
    **{"out": FLOATS, "out_stride": INT, "bias": FLOATS, "has_bias": INT, "activation": INT},
    **{"height": INT, "spans": INT},
}


@kernel(**_PRODUCT, weights=FLOATS)
def _float_product(job: Any) -> None:
    depth, stride = job.depth, job.out_stride
    for task in tasks(job, -(-job.rows // job.height) * job.spans):
        top, bottom, left, right = _block(job, task)
        for panel in range(left, right, PANEL):
            for column in range(panel, min(panel + PANEL, job.width), SUMS):
                weights, available = shifted(job.weights, column * depth), job.width - column
                for row in range(top, bottom, ROWS):
                    rows, x = min(ROWS, bottom - row), shifted(job.x, row * job.x_stride)
                    out = shifted(job.out, row * stride + column)
                    float_tile(rows, depth, x, job.x_stride, weights, available, out, stride)
            _finish(job, top, bottom, panel)


@kernel(**_PRODUCT, panels=BYTES, scales=FLOATS)
def _int8_product(job: Any) -> None:
    depth, stride = -(-job.depth // LANES) * LANES, job.out_stride
    x_stride = depth + 32  # rows a power of two apart would compete for the same cache lines
    space = np.empty(job.height * x_stride, np.int16)
    row_scales = np.empty(job.height, np.float32)
    for task in tasks(job, -(-job.rows // job.height) * job.spans):
        top, bottom, left, right = _block(job, task)
        for row in range(top, bottom):
            rounded_row = shifted(start_of(space), (row - top) * x_stride)
            source = shifted(job.x, row * job.x_stride)
            row_scales[row - top] = _round_row(source, job.depth, rounded_row)
        for panel in range(left, right, PANEL):
            weights = shifted(job.panels, panel * depth)
            for first in range(top, bottom, ROWS):
                rows = min(ROWS, bottom - first)
                x = shifted(start_of(space), (first - top) * x_stride)
                out = shifted(job.out, first * stride + panel)
                int8_tile(rows, depth, x, x_stride, weights, out, stride)
                for row in range(rows):
                    for k in range(0, PANEL, LANES):
                        scale = load(job.scales, panel + k) * row_scales[first - top + row]
                        store(out, row * stride + k, load(out, row * stride + k) * scale)
                _finish(job, first, first + rows, panel)
    keep(space)


@helper
def _block(job: Any, task: int) -> tuple[int, int, int, int]:
    block, span = divmod(task, job.spans)
    panels, top = job.out_stride // PANEL, block * job.height
    left, right = panels * span // job.spans, panels * (span + 1) // job.spans
    return top, min(top + job.height, job.rows), left * PANEL, right * PANEL


@helper
def _finish(job: Any, top: int, bottom: int, panel: int) -> None:
    """Add the bias to one panel of sums, and apply the activation."""
    count, bias, activation = min(PANEL, job.width - panel), shifted(job.bias, panel), job.activation
    for row in range(top, bottom):
        out = shifted(job.out, row * job.out_stride + panel)
        if job.has_bias and count == PANEL:
            for k in range(0, PANEL, LANES):
                store(out, k, load(out, k) + load(bias, k))
        elif job.has_bias:
            for k in range(count):
                out[k] += bias[k]
        if activation:
            for k in range(0, PANEL, LANES):
                store(out, k, activations.activate(load(out, k), activation))


@helper
def _largest_magnitude(x: Any, count: int) -> Any:
    """NaN if any value is not finite, so that a broken input cannot pass for a sound one."""
    whole, lanes, broken = count - count % LANES, splat(1e-20), splat(0.0)
    for k in range(0, whole, LANES):
        lanes = maximum(absolute(load(x, k)), lanes)
        broken += load(x, k) * 0.0
    for k in range(whole, count):
        lanes = maximum(abs(x[k]), lanes)
        broken += splat(x[k]) * 0.0
    return largest(lanes) + total(broken)


@helper
def _round_row(x: Any, count: int, out: Any) -> Any:
    """Round to int16, in a range that keeps a sum of products within int32. Returns the scale."""
    limit = np.float32(min(32767, (2**31 - 1) // (127 * count)))
    magnitude, whole = _largest_magnitude(x, count), count - count % LANES
    factor = limit / magnitude
    for k in range(0, whole, LANES):
        store(out, k, rounded(load(x, k) * factor))
    for k in range(whole, count):  # what lies beyond meets weights of zero
        out[k] = np.int16(np.rint(x[k] * factor))
    return magnitude / limit


@kernel(weights=FLOATS, width=INT, depth=INT, panels=BYTES, scales=FLOATS)
def _pack(job: Any) -> None:
    depth, padded = job.depth, -(-job.depth // LANES) * LANES
    for task in tasks(job, -(-job.width // PANEL)):
        panel = task * PANEL
        for column in range(panel, min(panel + PANEL, job.width)):
            weights = shifted(job.weights, column * depth)
            out = shifted(job.panels, panel * padded + 2 * (column - panel))
            job.scales[column] = scale = _largest_magnitude(weights, depth) / np.float32(127)
            for k in range(depth):
                out[(k >> 1) * 2 * PANEL + (k & 1)] = np.int8(np.rint(weights[k] / scale))
