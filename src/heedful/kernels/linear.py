"""y = activation(x Wᵀ + b), with weights in float32 or in 8 bits.

The 8-bit form has one scale for each output of W, and rounds each row of x to 16 bits with a scale
of its own. So outlying features survive, no sum overflows, and rows do not affect each other.
"""

from typing import Any

import numpy as np
from torch import Tensor

from heedful.kernels.activations import NAMES, activate
from heedful.kernels.launch import BYTES, FLOATS, INT, address, helper, kernel, tasks, threads_for
from heedful.kernels.rounding import ROUNDED, Int8Matrix, round_row
from heedful.kernels.tiles import GROUP, PANEL, ROWS, SUMS, add_outliers, float_tile, int8_tile
from heedful.kernels.vector import LANES, MULTIPLE, keep, load, shifted, splat, start_of, store

_BLOCK_BYTES = 384_000  # of x in one task, which should stay in the second-level cache


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """The product in float32, for x [rows, depth] with a depth that is a multiple of 16."""
    width, depth = weight.shape
    if depth % MULTIPLE or not weight.is_contiguous():
        raise ValueError(f"weights must be contiguous, their depth a multiple of {MULTIPLE}")
    return _launch(_float_product, x, depth, width, bias, activation, address(weight, width, depth))


def linear_int8(
    x: Tensor, weight: Int8Matrix, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """The product with 8-bit weights, for x [rows, depth]."""
    shifts = None
    if weight.standard is not None:
        means, spreads = weight.standard
        shifts, x = (x * means).sum(1), x * spreads
    weights = weight.panels.data_ptr(), weight.scales.data_ptr(), address(shifts, x.shape[0])
    return _launch(
        _int8_product, x, weight.depth, weight.width, bias, activation, *weights, shifts is not None
    )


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
    if rows >= 6 * ROWS * threads:  # enough rows for each thread to have its own
        blocks = -(-blocks // threads) * threads
    height = -(-rows // (ROWS * blocks)) * ROWS if rows else 1
    spans = 1 if blocks % threads == 0 else threads
    product(
        *(address(x, rows, depth), x.stride(0), rows, depth, width, out.data_ptr(), padded),
        *(address(bias, width), bias is not None, NAMES.index(activation)),
        *(height, spans, *weights),
        threads=threads,
    )
    return out if padded == width else out[:, :width]


_PRODUCT = {
    "x": FLOATS,
    "x_stride": INT,
    "rows": INT,
    "depth": INT,
    "width": INT,
    "out": FLOATS,
    "out_stride": INT,
    "bias": FLOATS,
    "has_bias": INT,
    "activation": INT,
    "height": INT,
    "spans": INT,
}


@kernel(**_PRODUCT, weights=FLOATS)
def _float_product(job: Any) -> None:
    depth, stride, columns = job.depth, job.out_stride, np.zeros(PANEL, np.float32)
    for task in tasks(job, -(-job.rows // job.height) * job.spans):
        top, bottom, left, right = _block(job, task)
        for panel in range(left, right, PANEL):
            for column in range(panel, min(panel + PANEL, job.width), SUMS):
                weights, available = shifted(job.weights, column * depth), job.width - column
                for row in range(top, bottom, ROWS):
                    rows, x = min(ROWS, bottom - row), shifted(job.x, row * job.x_stride)
                    out = shifted(job.out, row * stride + column)
                    float_tile(rows, depth, x, job.x_stride, weights, available, out, stride)
            bias = _panel_bias(job, panel, start_of(columns))
            for row in range(top, bottom):
                out = shifted(job.out, row * stride + panel)
                for k in range(0, PANEL, LANES):
                    store(out, k, activate(load(out, k) + load(bias, k), job.activation))
    keep(columns)


@kernel(**_PRODUCT, panels=BYTES, scales=FLOATS, shifts=FLOATS, has_shifts=INT)
def _int8_product(job: Any) -> None:
    depth, activation = -(-job.depth // LANES) * LANES, job.activation
    x_stride, list_stride = depth + 64, depth // 2 + 2  # a power of two would crowd the cache
    integers = np.empty(job.height * x_stride, ROUNDED)
    lists = np.empty(job.height * list_stride, np.int32)
    floats = np.zeros((ROWS + 1) * PANEL + 2 * job.height, np.float32)
    x, outliers, sums = start_of(integers), start_of(lists), start_of(floats)
    scales = shifted(sums, (ROWS + 1) * PANEL)
    offsets = shifted(scales, job.height)
    for task in tasks(job, -(-job.rows // job.height) * job.spans):
        top, bottom, left, right = _block(job, task)
        for row in range(bottom - top):
            source = shifted(job.x, (top + row) * job.x_stride)
            targets = shifted(x, row * x_stride), shifted(outliers, row * list_stride)
            scales[row], offsets[row] = round_row(source, job.depth, *targets)
        # The tiles of one panel share the fetching of the next, so that memory never stands idle.
        tiles = -(-(bottom - top) // ROWS)
        share, pace = PANEL * depth // tiles, -(-GROUP * PANEL // (4 * tiles))
        lead = PANEL * depth if tiles > 1 else 4096
        for panel in range(left, right, PANEL):
            weights, weight_scales = shifted(job.panels, panel * depth), shifted(job.scales, panel)
            bias = _panel_bias(job, panel, shifted(sums, ROWS * PANEL))
            for first in range(0, bottom - top, ROWS):
                rows = min(ROWS, bottom - top - first)
                inputs, ahead = (
                    shifted(x, first * x_stride),
                    shifted(weights, lead + first // ROWS * share),
                )
                int8_tile(rows, depth // GROUP, inputs, x_stride, weights, sums, ahead, pace)
                for row in range(first, first + rows):
                    own = shifted(sums, (row - first) * PANEL)
                    if GROUP == 4 and outliers[row * list_stride]:
                        add_outliers(shifted(outliers, row * list_stride), weights, own)
                    out = shifted(job.out, (top + row) * job.out_stride + panel)
                    scale, offset = splat(scales[row]), splat(offsets[row])
                    shift = splat(job.shifts[top + row] if job.has_shifts else 0.0)
                    for k in range(0, PANEL, LANES):
                        y = (load(own, k) - offset) * scale * load(weight_scales, k) + shift
                        store(out, k, activate(y + load(bias, k), activation))
    keep((integers, lists, floats))


@helper
def _block(job: Any, task: int) -> tuple[int, int, int, int]:
    block, span = divmod(task, job.spans)
    panels, top = job.out_stride // PANEL, block * job.height
    left, right = panels * span // job.spans, panels * (span + 1) // job.spans
    return top, min(top + job.height, job.rows), left * PANEL, right * PANEL


@helper
def _panel_bias(job: Any, panel: int, out: Any) -> Any:
    """Copy one panel's biases to `out`, which starts as zeros: the last panel may be partial."""
    for k in range(min(PANEL, job.width - panel) if job.has_bias else 0):
        out[k] = job.bias[panel + k]
    return out
