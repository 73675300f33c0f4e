"""Passes over wide rows: the largest entries with log-sum-exp, and making the largest exact."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray
from torch import Tensor

from heedful.kernels.compiling import DOUBLES, FLOATS, INT, helper, inlined
from heedful.kernels.launch import address, kernel, share
from heedful.kernels.matrices import TABLE, Int8Table, restore
from heedful.kernels.pointers import fetch, keep, shifted, start_of
from heedful.kernels.processor import LANES, MULTIPLE
from heedful.kernels.rounding import padded_depth
from heedful.kernels.vector import (
    dot,
    exp,
    largest,
    load,
    maximum,
    reaching,
    splat,
    store,
    total,
    where_negative,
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
    """Given y = x Wᵀ + b in 8 bits, recompute the `count` largest entries of each row in 12."""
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
    values, places = np.empty(3 * count + _GROUP, np.float32), np.empty(count, np.int64)
    for row in share(job.rows, part, parts):
        x, out = shifted(job.x, row * job.stride), shifted(job.out, row * (2 * count + 1))
        _select(x, width, count, start_of(values), start_of(places))
        peak, sums, stride = max(values[0], np.float32(-3e38)), splat(0.0), job.stride
        for first in range(0, whole, _GROUP):
            fetch(x, stride + first, _GROUP)  # the next row, while the arithmetic is the limit
            if reaching(_highest(x, first), peak - _NEGLIGIBLE):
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
    values, places = np.empty(3 * job.count + _GROUP, np.float32), np.empty(job.count, np.int64)
    pairs = padded_depth(job.depth) // 2
    space, weights = np.empty(job.depth + MULTIPLE, np.int8), np.empty(job.depth, np.float32)
    for row in share(job.rows, part, parts):
        y, inputs = shifted(job.x, row * job.stride), shifted(job.inputs, row * job.input_stride)
        _select(y, job.width, job.count, start_of(values), start_of(places))
        for place in places:
            fetch(job.remainders, place * pairs, pairs)
        for place in places:
            restore(job, place, start_of(space), start_of(weights))
            y[place] = dot(inputs, start_of(weights), job.depth)
            if job.has_bias:
                y[place] += job.bias[place]
    keep((values, space, weights))


@inlined
def _highest(x: Any, first: int) -> Any:
    """Each lane's largest entry in a group."""
    low = maximum(load(x, first), load(x, first + LANES))
    return maximum(low, maximum(load(x, first + 2 * LANES), load(x, first + 3 * LANES)))


@helper
def _select(x: Any, width: int, count: int, values: Any, places: Any) -> None:
    """The best entries in order. After `values` comes working space for 2 count + LANES."""
    whole, found = width - width % _GROUP, 0
    least = _bound(x, whole, count, shifted(values, count))
    for first in range(0, whole, _GROUP):
        if reaching(_highest(x, first), least):
            lanes = 0
            for k in range(0, _GROUP, LANES):
                lanes |= reaching(load(x, first + k), least) << k
            while lanes:
                found = _insert(x, first + trailing_zeros(lanes), found, count, values, places)
                lanes &= lanes - 1
    for place in range(whole, width):
        if not x[place] < least:
            found = _insert(x, place, found, count, values, places)


@inlined
def _bound(x: Any, width: int, count: int, peaks: Any) -> Any:
    """A value that at least `count` entries reach, and seldom many more.

    The row is dealt into twice as many heaps, and the value is the count-th largest of their peaks.
    """
    heaps = -(-2 * count // LANES) * LANES
    for k in range(0, heaps, LANES):
        store(peaks, k, splat(-np.inf))
    k = 0
    for first in range(0, width, _GROUP):
        store(peaks, k, maximum(_highest(x, first), load(peaks, k)))
        k = k + LANES if k + LANES < heaps else 0
    least = np.float32(np.inf)
    for _ in range(count):
        below = splat(-np.inf)
        for k in range(0, heaps, LANES):
            below = maximum(where_negative(load(peaks, k) - least, load(peaks, k), -np.inf), below)
        least = largest(below)
    return least


@inlined
def _insert(x: Any, place: int, found: int, count: int, values: Any, places: Any) -> int:
    value, rank = x[place], min(found, count - 1)
    if found < count or value > values[rank]:
        while rank > 0 and values[rank - 1] < value:
            values[rank], places[rank] = values[rank - 1], places[rank - 1]
            rank -= 1
        values[rank], places[rank] = value, place
    return min(found + 1, count)
