"""The product with weights in 8 bits.

W has one scale for each output, and each row of x is rounded to two bytes with a scale of its own.
So outlying features survive, no sum overflows, and rows do not affect each other.
"""

from typing import Any

import numpy as np
from torch import Tensor

from heedful.kernels.activations import activate_roughly
from heedful.kernels.byte_products import GROUP
from heedful.kernels.compiling import BYTES, FLOATS, INT
from heedful.kernels.launch import kernel
from heedful.kernels.matrices import Int8Matrix, Int8Table
from heedful.kernels.pointers import aligned, fetch, keep, shifted, start_of
from heedful.kernels.processor import LANES, MULTIPLE
from heedful.kernels.product import PRODUCT, launch_product, panel_bias, portion
from heedful.kernels.rounding import BASE, list_nonzero, round_row, standardise
from heedful.kernels.tiles import PANEL, ROWS, add_listed, add_outliers, int8_tile
from heedful.kernels.vector import load, splat, store

_BLOCK_BYTES = 384_000  # of x at a time, which should stay in the second-level cache
_SPARSE = 0.4  # the share of nonzero groups below which it pays to skip the others
_AHEAD = 4096  # bytes of weights that are on their way while a lone tile works


def linear_int8(
    x: Tensor, weight: Int8Matrix, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """The product with 8-bit weights, for x [rows, depth]."""
    columns = weight.columns.data_ptr() if isinstance(weight, Int8Table) else 0
    own = (x.data_ptr() for x in (weight.panels, weight.scales, weight.offsets))
    weights = *own, columns, columns != 0
    return launch_product(
        _int8_product, x, weight.depth, weight.width, bias, activation, *weights, cuts=1
    )


@kernel(**PRODUCT, panels=BYTES, scales=FLOATS, offsets=FLOATS, columns=FLOATS, standardised=INT)
def _int8_product(job: Any, part: int, parts: int) -> None:
    depth, activation = -(-job.depth // MULTIPLE) * MULTIPLE, job.activation
    start, end, left, right = portion(job, part, parts, 6 * ROWS)
    blocks = max(1, -(-(end - start) * depth // _BLOCK_BYTES))
    height = max(1, -(-(end - start) // (ROWS * blocks))) * ROWS
    groups = depth // GROUP
    fetch(job.panels, left * depth, _AHEAD)
    x_stride, list_stride = depth + 64, 4 * depth // GROUP + 4  # a power of two crowds the cache
    integers = np.empty((height + 1) * x_stride, np.int8)
    lists = np.empty(height * list_stride, np.int32)
    floats = np.empty((ROWS + 2) * PANEL + depth + 3 * height, np.float32)
    x, outliers, sums = start_of(integers), start_of(lists), aligned(start_of(floats))
    high, nonzero = shifted(x, height * x_stride), shifted(outliers, list_stride // 2)
    spare = shifted(sums, (ROWS + 1) * PANEL)
    terms = shifted(spare, depth)  # of each row: its scale, an offset before it and a shift after
    for top in range(start, end, height):
        count, sparse = min(height, end - top), True
        for row in range(count):
            source, shift = shifted(job.x, (top + row) * job.x_stride), np.float32(0)
            if job.standardised:
                source, shift = spare, standardise(source, job.columns, job.depth, spare)
            rounded, lists_at = shifted(x, row * x_stride), row * list_stride
            scale, offset = round_row(source, job.depth, rounded, high)
            list_nonzero(high, groups, shifted(outliers, lists_at))
            terms[3 * row], terms[3 * row + 1], terms[3 * row + 2] = scale, offset, shift
            if sparse:
                sparse = (
                    list_nonzero(rounded, groups, shifted(nonzero, lists_at)) < _SPARSE * groups
                )
        # The tiles of one panel share the fetching of the next, so that memory never stands idle.
        tiles = -(-count // ROWS)
        piece, pace = PANEL * depth // tiles, -(-GROUP * PANEL // (4 * tiles))
        lead = PANEL * depth if tiles > 1 else _AHEAD
        for panel in range(left, right, PANEL):
            weights, weight_scales = shifted(job.panels, panel * depth), shifted(job.scales, panel)
            bias = panel_bias(job, panel, shifted(sums, ROWS * PANEL))
            for first in range(0, count, ROWS):
                rows, ahead = (
                    min(ROWS, count - first),
                    shifted(weights, lead + first // ROWS * piece),
                )
                if not sparse:
                    inputs = shifted(x, first * x_stride)
                    int8_tile(rows, groups, inputs, x_stride, weights, sums, ahead, pace)
                for row in range(first, first + rows):
                    own = shifted(sums, (row - first) * PANEL)
                    if sparse:  # as after a ReLU. The sums are the same, being integers
                        if tiles > 2:
                            fetch(ahead, (row - first) * piece // ROWS, piece // ROWS)
                        for k in range(0, PANEL, LANES):
                            store(own, k, splat(0.0))
                        add_listed(shifted(nonzero, row * list_stride), weights, own, 1.0)
                    if outliers[row * list_stride]:
                        add_outliers(shifted(outliers, row * list_stride), weights, own, BASE)
                    out = shifted(job.out, (top + row) * job.out_stride + panel)
                    scale, offset, shift = terms[3 * row], terms[3 * row + 1], terms[3 * row + 2]
                    for k in range(0, PANEL, LANES):
                        y = load(own, k) - offset * load(job.offsets, panel + k)
                        y = y * scale * load(weight_scales, k) + shift
                        store(out, k, activate_roughly(y + load(bias, k), activation))
    keep((integers, lists, floats))
