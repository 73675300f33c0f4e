"""y = activation(x Wᵀ + b), with weights in float32 or in 8 bits.

The 8-bit form has one scale for each output of W, and rounds each row of x to 16 bits with a scale
of its own. So outlying features survive, no sum overflows, and rows do not affect each other.
"""

from typing import Any

import numpy as np
from torch import Tensor

from heedful.kernels.activations import NAMES, activate
from heedful.kernels.compiling import BYTES, FLOATS, INT, helper, inlined
from heedful.kernels.launch import address, kernel, share
from heedful.kernels.matrices import Int8Matrix, Int8Table
from heedful.kernels.rounding import ROUNDED, list_nonzero, round_row, standardise
from heedful.kernels.tiles import GROUP, PANEL, ROWS, SUMS, add_listed, float_tile, int8_tile
from heedful.kernels.vector import (
    LANES,
    MULTIPLE,
    aligned,
    fetch,
    keep,
    load,
    shifted,
    splat,
    start_of,
    store,
)

_BLOCK_BYTES = 384_000  # of x at a time, which should stay in the second-level cache
_AHEAD = 4096  # bytes of weights that are on their way while a lone tile works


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
    columns = weight.columns.data_ptr() if isinstance(weight, Int8Table) else 0
    weights = weight.panels.data_ptr(), weight.scales.data_ptr(), columns, columns != 0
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
    rows, padded = x.shape[0], -(-width // PANEL) * PANEL
    out = x.new_empty((rows, padded))
    product(
        *(address(x, rows, depth), x.stride(0), rows, depth, width, out.data_ptr(), padded),
        *(address(bias, width), bias is not None, NAMES.index(activation), *weights),
        work=rows * depth * width,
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
}


@kernel(**_PRODUCT, weights=FLOATS)
def _float_product(job: Any, part: int, parts: int) -> None:
    depth, stride, columns = job.depth, job.out_stride, np.zeros(PANEL, np.float32)
    start, end, height, left, right = _portion(job, part, parts, 4)
    for top in range(start, end, height):
        bottom = min(top + height, end)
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


@kernel(**_PRODUCT, panels=BYTES, scales=FLOATS, columns=FLOATS, standardised=INT)
def _int8_product(job: Any, part: int, parts: int) -> None:
    depth, activation = -(-job.depth // LANES) * LANES, job.activation
    start, end, height, left, right = _portion(job, part, parts, 4 // GROUP)
    fetch(job.panels, left * depth, _AHEAD)
    x_stride, list_stride = depth + 64, 4 * depth // GROUP + 4  # a power of two crowds the cache
    integers = np.empty(height * x_stride, ROUNDED)
    lists = np.empty(height * list_stride, np.int32)
    floats = np.empty((ROWS + 2) * PANEL + depth + 3 * height, np.float32)
    x, outliers, sums = start_of(integers), start_of(lists), aligned(start_of(floats))
    nonzero = shifted(outliers, list_stride // 2)
    spare = shifted(sums, (ROWS + 1) * PANEL)
    terms = shifted(spare, depth)  # of each row: its scale, an offset before it and a shift after
    for top in range(start, end, height):
        count, sparse = min(height, end - top), True
        for row in range(count):
            source, shift = shifted(job.x, (top + row) * job.x_stride), np.float32(0)
            if job.standardised:
                source, shift = spare, standardise(source, job.columns, job.depth, spare)
            rounded, lists_at = shifted(x, row * x_stride), row * list_stride
            scale, offset = round_row(source, job.depth, rounded, shifted(outliers, lists_at))
            terms[3 * row], terms[3 * row + 1], terms[3 * row + 2] = scale, offset, shift
            sparse = list_nonzero(rounded, depth // GROUP, shifted(nonzero, lists_at), sparse)
        # The tiles of one panel share the fetching of the next, so that memory never stands idle.
        tiles = -(-count // ROWS)
        portion, pace = PANEL * depth // tiles, -(-GROUP * PANEL // (4 * tiles))
        lead = PANEL * depth if tiles > 1 else _AHEAD
        for panel in range(left, right, PANEL):
            weights, weight_scales = shifted(job.panels, panel * depth), shifted(job.scales, panel)
            bias = _panel_bias(job, panel, shifted(sums, ROWS * PANEL))
            for first in range(0, count, ROWS):
                rows, ahead = (
                    min(ROWS, count - first),
                    shifted(weights, lead + first // ROWS * portion),
                )
                if not sparse:
                    inputs = shifted(x, first * x_stride)
                    int8_tile(rows, depth // GROUP, inputs, x_stride, weights, sums, ahead, pace)
                for row in range(first, first + rows):
                    own = shifted(sums, (row - first) * PANEL)
                    if sparse:  # as after a ReLU. The sums are the same, being integers
                        if tiles > 2:
                            fetch(ahead, (row - first) * portion // ROWS, portion // ROWS)
                        for k in range(0, PANEL, LANES):
                            store(own, k, splat(0.0))
                        add_listed(shifted(nonzero, row * list_stride), weights, own, 1.0)
                    if GROUP == 4 and outliers[row * list_stride]:
                        add_listed(shifted(outliers, row * list_stride), weights, own, 256.0)
                    out = shifted(job.out, (top + row) * job.out_stride + panel)
                    scale, offset, shift = terms[3 * row], terms[3 * row + 1], terms[3 * row + 2]
                    for k in range(0, PANEL, LANES):
                        y = (load(own, k) - offset) * scale * load(weight_scales, k) + shift
                        store(out, k, activate(y + load(bias, k), activation))
    keep((integers, lists, floats))


@helper
def _portion(job: Any, part: int, parts: int, size: int) -> tuple[int, int, int, int, int]:
    """A part's rows, how many of `size` bytes a value to take at a time, and its columns."""
    bands = parts
    while bands > 1 and (job.rows < 6 * ROWS * bands or parts % bands):
        bands -= 1
    spans = parts // bands
    rows, panels = (
        share(job.rows, part // spans, bands),
        share(job.out_stride // PANEL, part % spans, spans),
    )
    blocks = max(1, -(-len(rows) * job.depth * size // _BLOCK_BYTES))
    height = max(1, -(-len(rows) // (ROWS * blocks))) * ROWS
    end = rows.stop if len(panels) else rows.start
    return rows.start, end, height, panels.start * PANEL, panels.stop * PANEL


@inlined
def _panel_bias(job: Any, panel: int, space: Any) -> Any:
    """One panel's biases. They are copied if the panel is the last and partial, or has none."""
    if job.has_bias and panel + PANEL <= job.width:
        return shifted(job.bias, panel)
    for k in range(0, PANEL, LANES):
        store(space, k, splat(0.0))
    for k in range(job.width - panel if job.has_bias else 0):
        space[k] = job.bias[panel + k]
    return space
