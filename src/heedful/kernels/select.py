"""Passes over wide rows: the largest entries, log-sum-exp, and making the largest exact."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from heedful.kernels.launch import FLOATS, INT, INTS, address, helper, kernel, shares, threads_for
from heedful.kernels.vector import (
    LANES,
    any_above,
    dot,
    exp,
    fetch,
    keep,
    largest,
    load,
    maximum,
    shifted,
    splat,
    start_of,
    total,
)

_ROWS = {"x": FLOATS, "stride": INT, "rows": INT, "width": INT, "parts": INT}
_GROUP = 4 * LANES  # entries that are passed over together


def _rows(x: Tensor) -> tuple[int, ...]:
    rows, width = x.shape
    return address(x, rows, width), x.stride(0), rows, width, _threads(x)


def _threads(x: Tensor) -> int:
    return min(threads_for(x.numel()), max(1, x.shape[0]))


def top_k(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest values of each row and their places, best first. Ties go to the earlier."""
    if not 0 < count <= x.shape[1]:
        raise ValueError(f"cannot take {count} of {x.shape[1]} entries")
    values = x.new_empty((x.shape[0], count))
    places = x.new_empty((x.shape[0], count), dtype=torch.int64)
    _top_k(*_rows(x), count, values.data_ptr(), places.data_ptr(), threads=_threads(x))
    return values, places


def log_sum_exp(x: Tensor) -> Tensor:
    """log Σ exp(x) of each row."""
    out = x.new_empty(x.shape[0])
    _log_sum_exp(*_rows(x), out.data_ptr(), threads=_threads(x))
    return out


def rescore(y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, count: int) -> None:
    """Given an approximate y = x Wᵀ + b, recompute the `count` largest entries of each row."""
    (rows, width), depth = y.shape, x.shape[1]
    if count < 1:
        raise ValueError("the count must be positive")
    _rescore(
        *(*_rows(y), min(count, width), address(x, rows, depth), x.stride(0), depth),
        *(address(weight, width, depth), weight.stride(0), address(bias, width), bias is not None),
        threads=_threads(y),
    )


@kernel(**_ROWS, count=INT, values=FLOATS, places=INTS)
def _top_k(job: Any) -> None:
    for row in shares(job, job.rows, job.parts):
        values, places = shifted(job.values, row * job.count), shifted(job.places, row * job.count)
        _select(shifted(job.x, row * job.stride), job.width, job.count, values, places)


@kernel(**_ROWS, out=FLOATS)
def _log_sum_exp(job: Any) -> None:
    width, whole = job.width, job.width - job.width % LANES
    for row in shares(job, job.rows, job.parts):
        x, lanes, sums = shifted(job.x, row * job.stride), splat(-3e38), splat(0.0)
        later = shifted(x, job.stride)
        for k in range(0, whole, LANES):
            lanes = maximum(load(x, k), lanes)
        peak = largest(lanes)
        for k in range(whole, width):
            peak = max(peak, x[k])
        for k in range(0, whole, LANES):
            sums += exp(load(x, k) - peak)
            fetch(later, k, LANES)  # while the arithmetic is the limit
        mass = total(sums)
        for k in range(whole, width):
            mass += np.exp(x[k] - peak)
        job.out[row] = peak + np.log(mass)


@kernel(
    **_ROWS,
    count=INT,
    inputs=FLOATS,
    input_stride=INT,
    depth=INT,
    weights=FLOATS,
    weight_stride=INT,
    bias=FLOATS,
    has_bias=INT,
)
def _rescore(job: Any) -> None:
    values, places = np.empty(job.count, np.float32), np.empty(job.count, np.int64)
    for row in shares(job, job.rows, job.parts):
        y, inputs = shifted(job.x, row * job.stride), shifted(job.inputs, row * job.input_stride)
        _select(y, job.width, job.count, start_of(values), start_of(places))
        for place in places:
            y[place] = dot(inputs, shifted(job.weights, place * job.weight_stride), job.depth)
            if job.has_bias:
                y[place] += job.bias[place]
    keep(values)


@helper
def _select(x: Any, width: int, count: int, values: Any, places: Any) -> None:
    """Keep the best so far in order; most groups hold nothing better, and cost one comparison."""
    for place in range(count):
        _insert(x[place], place, place, values, places)
    for first in range(count, width, _GROUP):
        if first + _GROUP <= width:
            low = maximum(load(x, first), load(x, first + LANES))
            high = maximum(load(x, first + 2 * LANES), load(x, first + 3 * LANES))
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
