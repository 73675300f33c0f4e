"""Passes over wide rows: the largest entries with log-sum-exp, and making the largest exact."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from heedful.kernels.compiling import DOUBLES, FLOATS, INT, helper, inlined
from heedful.kernels.launch import address, kernel, share
from heedful.kernels.matrices import TABLE, Int8Table, restore
from heedful.kernels.vector import (
    LANES,
    any_above,
    dot,
    exp,
    fetch,
    keep,
    load,
    maximum,
    shifted,
    splat,
    start_of,
    total,
)

_ROWS = {"x": FLOATS, "stride": INT, "rows": INT, "width": INT, "count": INT}
_GROUP = 4 * LANES  # entries that are passed over together
_NEGLIGIBLE = 28.0  # 100,000 entries this far below the peak add less to a sum than float32 shows


def best(x: Tensor, count: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Each row's largest values, best first, their places, and its log Σ exp.

    Ties go to the earlier place.
    """
    rows, width = x.shape
    if not 0 < count <= width:
        raise ValueError(f"cannot take {count} of {width} entries")
    out = np.empty((rows, 2 * count + 1), np.float64)
    _best(
        address(x, rows, width),
        x.stride(0),
        rows,
        width,
        count,
        out.ctypes.data,
        work=(rows - 1) * width,
    )
    return out[:, :count], out[:, count:-1].astype(np.int64), out[:, -1]


def rescore(y: Tensor, x: Tensor, table: Int8Table, bias: Tensor | None, count: int) -> None:
    """Given y = x Wᵀ + b in 8 bits, recompute the `count` largest entries of each row in 16."""
    rows, width = y.shape[0], table.width
    if count < 1:
        raise ValueError("the count must be positive")
    _rescore(
        *(address(y, rows, width), y.stride(0), rows, width, min(count, width), *table.job),
        *(address(x, rows, table.depth), x.stride(0), address(bias, width), bias is not None),
        work=(rows - 1) * width,
    )


@kernel(**_ROWS, out=DOUBLES)
def _best(job: Any, part: int, parts: int) -> None:
    width, count, whole = job.width, job.count, job.width - job.width % _GROUP
    values, places = np.empty(count, np.float32), np.empty(count, np.int64)
    for row in share(job.rows, part, parts):
        x, out = shifted(job.x, row * job.stride), shifted(job.out, row * (2 * count + 1))
        _select(x, width, count, start_of(values), start_of(places))
        peak, sums, stride = max(values[0], np.float32(-3e38)), splat(0.0), job.stride
        for first in range(0, whole, _GROUP):
            fetch(x, stride + first, _GROUP)  # the next row, while the arithmetic is the limit
            low, high = _pair(x, first), _pair(x, first + 2 * LANES)
            if any_above(maximum(low, high), peak - _NEGLIGIBLE):
                for k in range(first, first + _GROUP, LANES):
                    sums += exp(load(x, k) - peak)
        mass = total(sums)
        for k in range(whole, width):
            mass += np.exp(x[k] - peak)
        for rank in range(count):
            out[rank], out[count + rank] = values[rank], places[rank]
        out[2 * count] = peak + np.log(mass)


@kernel(**_ROWS, **TABLE, inputs=FLOATS, input_stride=INT, bias=FLOATS, has_bias=INT)
def _rescore(job: Any, part: int, parts: int) -> None:
    values, places = np.empty(job.count, np.float32), np.empty(job.count, np.int64)
    space, weights = np.empty(job.depth + LANES, np.int8), np.empty(job.depth, np.float32)
    for row in share(job.rows, part, parts):
        y, inputs = shifted(job.x, row * job.stride), shifted(job.inputs, row * job.input_stride)
        _select(y, job.width, job.count, start_of(values), start_of(places))
        for place in places:
            fetch(job.remainders, place * job.depth, job.depth)
            restore(job, place, start_of(space), start_of(weights))
            y[place] = dot(inputs, start_of(weights), job.depth)
            if job.has_bias:
                y[place] += job.bias[place]
    keep((values, space, weights))


@inlined
def _pair(x: Any, first: int) -> Any:
    return maximum(load(x, first), load(x, first + LANES))


@helper
def _select(x: Any, width: int, count: int, values: Any, places: Any) -> None:
    """Keep the best so far in order; most groups hold nothing better, and cost one comparison."""
    for place in range(count):
        _insert(x[place], place, place, values, places)
    for first in range(count, width, _GROUP):
        if first + _GROUP <= width:
            low, high = _pair(x, first), _pair(x, first + 2 * LANES)
            if not any_above(maximum(low, high), values[count - 1]):
                continue
        for place in range(first, min(first + _GROUP, width)):
            if x[place] > values[count - 1]:
                _insert(x[place], place, count - 1, values, places)


@helper
def _insert(value: Any, place: int, rank: int, values: Any, places: Any) -> None:
    while rank > 0 and values[rank - 1] < value:
        values[rank], places[rank] = values[rank - 1], places[rank - 1]
        rank -= 1
    values[rank], places[rank] = value, place
