"""The product in float32. It reads the module's own weights, and keeps no second copy of them.

A few rows wait for memory, and take the weights as they lie. Many rows wait for arithmetic, which
is faster on a panel that has been turned. Both add the same terms in the same order.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from heedful.kernels.activations import activate
from heedful.kernels.compiling import FLOATS, helper, spliced
from heedful.kernels.launch import address, kernel
from heedful.kernels.pointers import aligned, as_groups, fetch, keep, shifted, start_of
from heedful.kernels.processor import LANES, MULTIPLE
from heedful.kernels.product import BAND, PRODUCT, launch_product, panel_bias, portion
from heedful.kernels.tiles import PANEL, ROWS, SUMS, dot_tile, lane_tile
from heedful.kernels.vector import load, nonzero_lanes, splat, store, transpose

_FEW = 4 * ROWS
_STRETCH = 768  # terms summed at a time, so that a tile's part of x stays in the first-level cache
_AHEAD = 192  # weights of each stream that are on their way while a lone tile works
_SPARSE = 6  # if at most one term in so many is not zero, it pays to skip the others
_LEVELS = LANES.bit_length() - 1  # of adding up the lanes
_STACK = _LEVELS + 2  # tiles


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """The product in float32, for x [rows, depth] with a depth that is a multiple of 16."""
    width, depth = weight.shape
    if depth % MULTIPLE or not weight.is_contiguous():
        raise ValueError(f"weights must be contiguous, their depth a multiple of {MULTIPLE}")
    return launch_product(
        _float_product, x, depth, width, bias, activation, address(weight, width, depth), cuts=2
    )


@kernel(**PRODUCT, weights=FLOATS)
def _float_product(job: Any, part: int, parts: int) -> None:
    depth = job.depth
    stretch = -(-depth // (LANES * -(-depth // _STRETCH))) * LANES
    top, bottom, left, right = portion(job, part, parts, BAND)
    few = bottom - top <= _FEW
    room = _FEW * -(-depth // stretch) if few else _STACK * ROWS + stretch + LANES
    floats = np.empty((1 + room) * PANEL + LANES, np.float32)
    space = aligned(start_of(floats))
    if few:
        for panel in range(left, right, PANEL):
            _few_rows(job, top, bottom, panel, stretch, space)
    else:
        integers = np.empty((bottom - top) * (stretch // _SPARSE + 1) + 2 * stretch, np.int32)
        lists = start_of(integers)
        for k in range(0, depth, stretch):
            count = min(stretch, depth - k)
            sparse = _list_nonzero(job, top, bottom, k, count, lists)
            for panel in range(left, right, PANEL):
                _many_rows(job, top, bottom, panel, k, count, sparse, lists, space)
        keep(integers)
    keep(floats)


@spliced
def _few_rows(job: Any, top: int, bottom: int, panel: int, stretch: int, space: Any) -> None:
    """A tile's columns lie far apart, so that each is part of a long stream from memory."""
    depth, tiles = job.depth, -(-(bottom - top) // ROWS)
    pace, lead = -(-LANES // max(1, tiles)), stretch if tiles > 1 else _AHEAD
    for column in range(panel, min(panel + LANES, job.width)):
        for k in range(0, depth, stretch):
            weights, count = shifted(job.weights, column * depth + k), min(stretch, depth - k)
            last = column == panel + LANES - 1 and k + count == depth and tiles > 1
            ahead = shifted(weights, lead + last * (PANEL - LANES) * depth)
            for row in range(top, bottom, ROWS):
                shape = min(ROWS, bottom - row), -(-(job.width - column) // LANES), count
                x = shifted(job.x, row * job.x_stride + k), job.x_stride
                place = (1 + k // stretch * _FEW + row - top) * PANEL + column - panel
                dot_tile(shape, x, (weights, LANES * depth), shifted(space, place), ahead, pace)
                ahead = shifted(ahead, pace * count // LANES)
    for k in range(0, depth, stretch):
        sums = shifted(space, (1 + k // stretch * _FEW) * PANEL)
        _add(job, sums, top, bottom - top, panel, k == 0, k + stretch >= depth, space)


@spliced
def _many_rows(
    job: Any,
    top: int,
    bottom: int,
    panel: int,
    k: int,
    count: int,
    sparse: bool,
    lists: Any,
    space: Any,
) -> None:
    """Add `count` terms, from the k-th on, to a panel's outputs."""
    depth, steps, piece = job.depth, count // LANES, -(-count * ROWS // (bottom - top))
    stride = steps * PANEL + LANES  # a power of two crowds the cache
    weights, stack = shifted(job.weights, panel * depth + k), shifted(space, PANEL)
    turned = shifted(stack, _STACK * ROWS * PANEL)  # [lanes, steps, PANEL]
    for column in range(0, min(PANEL, job.width - panel), LANES):
        for step in range(steps):
            source = shifted(weights, column * depth + step * LANES)
            target = shifted(turned, step * PANEL + column)
            transpose(source, depth, job.width - panel - column, target, stride, LANES)
    ahead = shifted(weights, PANEL * depth)
    for row in range(top, bottom, ROWS):
        rows, x, tiles = min(ROWS, bottom - row), shifted(job.x, row * job.x_stride + k), 0
        for lane in range(LANES):
            for column in range(lane * SUMS, (lane + 1) * SUMS):
                fetch(ahead, column * depth, piece)
            if sparse:
                continue
            merges, lines = trailing_zeros(lane + 1), shifted(turned, lane * stride)
            summit = shifted(stack, tiles * ROWS * PANEL)
            lane_tile(rows, steps, shifted(x, lane), job.x_stride, lines, summit, merges)
            tiles += 1 - merges
        for own in range(rows if sparse else 0):
            inputs, sums = shifted(x, own * job.x_stride), shifted(stack, own * PANEL)
            _sparse_row(inputs, lists, turned, stride, shifted(stack, ROWS * PANEL), sums)
            lists = shifted(lists, 1 + lists[0])
        _add(job, stack, row, rows, panel, k == 0, k + count == depth, space)
        ahead = shifted(ahead, piece)


@helper
def _list_nonzero(job: Any, top: int, bottom: int, k: int, count: int, lists: Any) -> bool:
    """For each row, the number and the places of its nonzero terms. False if there are too many."""
    end = 0
    for row in range(top, bottom):
        words, start = as_groups(shifted(job.x, row * job.x_stride + k), 4), end
        for first in range(0, count, LANES):
            found = nonzero_lanes(words, first)
            while found:
                end += 1
                lists[end], found = first + trailing_zeros(found), found & (found - 1)
        lists[start], end = end - start, end + 1
        if end > (row - top + 1) * (count // _SPARSE) + count // 2:
            return False
    return True


@helper
def _sparse_row(x: Any, listed: Any, turned: Any, stride: int, space: Any, out: Any) -> None:
    """What `lane_tile` sums for a row, in the same order, without the zeros that a ReLU leaves."""
    for k in range(0, LANES * PANEL, LANES):
        store(space, k, splat(0.0))
    for entry in range(1, 1 + listed[0]):
        place = listed[entry]
        lane = place & (LANES - 1)
        sums, line = shifted(space, lane * PANEL), lane * stride + place // LANES * PANEL
        for k in range(0, PANEL, LANES):
            store(sums, k, load(sums, k) + load(turned, line + k) * x[place])
    for level in range(_LEVELS):  # neighbouring lanes are added
        for lane in range(0, LANES, 2 << level):
            for k in range(lane * PANEL, (lane + 1) * PANEL, LANES):
                store(space, k, load(space, k) + load(space, k + (PANEL << level)))
    for k in range(0, PANEL, LANES):
        store(out, k, load(space, k))


@helper
def _add(
    job: Any, sums: Any, top: int, rows: int, panel: int, first: bool, last: bool, space: Any
) -> None:
    """Add the sums of one stretch to the outputs. After the last come bias and activation."""
    bias, activation = panel_bias(job, panel, space), job.activation
    for row in range(rows):
        out = shifted(job.out, (top + row) * job.out_stride + panel)
        for k in range(0, PANEL, LANES):
            y = load(sums, row * PANEL + k) if first else load(sums, row * PANEL + k) + load(out, k)
            store(out, k, activate(y + load(bias, k), activation) if last else y)
