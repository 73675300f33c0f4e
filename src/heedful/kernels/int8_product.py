"""The product with weights in 8 bits.

W has one scale for each output, and each row of x is rounded to two bytes with a scale of its own.
So outlying features survive, no sum overflows, and rows do not affect each other.
"""

from typing import Any

import numpy as np
from torch import Tensor

from heedful.kernels.activations import activate_roughly
from heedful.kernels.byte_products import GROUP, RUN
from heedful.kernels.compiling import BYTES, FLOATS, INT, inlined
from heedful.kernels.launch import kernel
from heedful.kernels.matrices import Int8Matrix, Int8Table
from heedful.kernels.pointers import aligned, fetch, keep, shifted, start_of
from heedful.kernels.processor import LANES
from heedful.kernels.product import PRODUCT, launch_product, panel_bias, portion
from heedful.kernels.rounding import BASE, list_nonzero, padded_depth, round_row, standardise
from heedful.kernels.tiles import LINE, PANEL, ROWS, add_listed, add_outliers, int8_tile, weave
from heedful.kernels.vector import load, splat, store

_BLOCK_BYTES = 384_000  # of x at a time, which should stay in the second-level cache
_TABLE_SLACK = 1.7  # fewer outliers to list, where the scores that matter are computed again
_SPARSE = 0.4  # the share of nonzero groups below which it pays to skip the others
_AHEAD = 512 if RUN > 1 else 4096  # bytes of each plane on their way while a lone tile works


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
    depth, activation = padded_depth(job.depth), job.activation
    start, end, left, right = portion(job, part, parts, 6 * ROWS)
    blocks = max(1, -(-(end - start) * depth // _BLOCK_BYTES))
    height = max(1, -(-(end - start) // (ROWS * blocks))) * ROWS
    slack = _TABLE_SLACK if job.standardised else 1.0
    groups, strip = depth // GROUP, depth // RUN  # each output has a strip of bytes in each plane
    plane = job.out_stride * strip
    _fetch_planes(shifted(job.panels, left * strip), plane, _AHEAD)
    list_stride = depth + 4  # a power of two crowds the cache
    integers = np.empty((height + 2) * depth + 4 * LANES, np.int8)
    lists = np.empty(height * list_stride, np.int32)
    floats = np.empty((ROWS + 2) * PANEL + depth + 3 * height, np.float32)
    x, outliers, sums = start_of(integers), start_of(lists), aligned(start_of(floats))
    low, high = shifted(x, height * depth), shifted(x, (height + 1) * depth)
    nonzero = shifted(outliers, list_stride // 2)
    spare = shifted(sums, (ROWS + 1) * PANEL)
    terms = shifted(spare, depth)  # of each row: its scale, an offset before it and a shift after
    for top in range(start, end, height):
        count, sparse = min(height, end - top), True
        for row in range(count):
            source, shift = shifted(job.x, (top + row) * job.x_stride), np.float32(0)
            if job.standardised:
                source, shift = spare, standardise(source, job.columns, job.depth, spare)
            scale, offset = round_row(source, job.depth, slack, low, high)
            lists_at = row * list_stride
            weave(low, depth, row, x)
            list_nonzero(high, groups, plane, shifted(outliers, lists_at))
            terms[3 * row], terms[3 * row + 1], terms[3 * row + 2] = scale, offset, shift
            if sparse:
                listed = list_nonzero(low, groups, plane, shifted(nonzero, lists_at))
                sparse = listed < _SPARSE * groups
        # The tiles of one panel share the fetching of the next, so that memory never stands idle.
        tiles = -(-count // ROWS)
        piece, pace = PANEL * strip // tiles, -(-LINE // (4 * tiles))
        lead = PANEL * strip if tiles > 1 else _AHEAD
        for panel in range(left, right, PANEL):
            weights, weight_scales = shifted(job.panels, panel * strip), shifted(job.scales, panel)
            bias = panel_bias(job, panel, shifted(sums, ROWS * PANEL))
            for first in range(0, count, ROWS):
                rows = min(ROWS, count - first)
                ahead = shifted(weights, lead + first // ROWS * piece)
                if not sparse:
                    inputs = shifted(x, first * depth)
                    int8_tile((rows, groups), inputs, (weights, plane), sums, ahead, pace)
                for row in range(first, first + rows):
                    own = shifted(sums, (row - first) * PANEL)
                    if sparse:  # as after a ReLU. The sums are the same, being integers
                        if tiles > 2:
                            each = piece // ROWS
                            _fetch_planes(shifted(ahead, (row - first) * each), plane, each)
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


@inlined
def _fetch_planes(weights: Any, plane: int, count: int) -> None:
    for index in range(RUN):
        fetch(weights, index * plane, count)
