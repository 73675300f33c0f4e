"""Attention for a lone query, as in decoding, with its features across a vector's lanes."""

from typing import Any

from heedful.kernels.compiling import inlined, spliced
from heedful.kernels.pointers import fetch, shifted
from heedful.kernels.processor import LANES
from heedful.kernels.query_blocks import UNSEEN, distance_bias
from heedful.kernels.vector import (
    exp,
    lane_numbers,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
    totals,
    where_negative,
)


@spliced
def one_query(
    job: Any,
    token: int,
    position: int,
    slots: Any,
    seen: int,
    first: int,
    last: int,
    scores: Any,
    block: Any,
) -> None:
    """Heads `first` to `last` together, so that each key and value is read in one sweep."""
    padded, group, size = -(-seen // LANES) * LANES, job.group, job.size
    keys, key_stride, values, value_stride = job.keys, job.key_stride, job.values, job.value_stride
    for j in range(0, seen, LANES):
        count, ahead = min(LANES, seen - j), min(LANES, seen - j - LANES)
        for head in range(first, last):
            query, own = (
                shifted(job.queries, token * job.query_stride + head * size),
                head // group * size,
            )
            for i in range(count):
                later = shifted(values, slots[i] * value_stride + own)
                if i < ahead:
                    later = shifted(keys, slots[j + LANES + i] * key_stride + own)
                key = shifted(keys, slots[j + i] * key_stride + own)
                if size == 64:  # the usual size, with its loops unrolled
                    store(block, i * LANES, _products(query, key, later, 64))
                else:
                    store(block, i * LANES, _products(query, key, later, size))
            for i in range(count, LANES):
                store(block, i * LANES, splat(0.0))
            x = totals(block) * job.scale + _bias(job, head, j - position, block)
            store(scores, head * padded + j, where_negative(lane_numbers() - count, x, UNSEEN))
    out = shifted(job.out, token * job.heads * size)
    for head in range(first, last):
        _softmax(shifted(scores, head * padded), padded)
        for k in range(head * size, (head + 1) * size, LANES):
            store(out, k, splat(0.0))
    for j in range(0, seen, LANES):
        count, ahead = min(LANES, seen - j), seen - j - LANES
        for head in range(first, last):
            weights, own = shifted(scores, head * padded + j), head // group * size
            for k in range(0, size, 4 * LANES):  # four vectors of sums at a time, or what is left
                target, left = shifted(out, head * size + k), min(size - k, 4 * LANES)
                steps = min(LANES, left - LANES), min(2 * LANES, left - LANES), left - LANES
                a, b = load(target, 0), load(target, steps[0])
                c, d = load(target, steps[1]), load(target, steps[2])
                for i in range(count):
                    if i < ahead:
                        fetch(values, slots[j + LANES + i] * value_stride + own + k, 4 * LANES)
                    value, weight = (
                        shifted(values, slots[j + i] * value_stride + own + k),
                        weights[i],
                    )
                    a, b = a + load(value, 0) * weight, b + load(value, steps[0]) * weight
                    c, d = c + load(value, steps[1]) * weight, d + load(value, steps[2]) * weight
                store(target, 0, a)
                store(target, steps[0], b)
                store(target, steps[1], c)
                store(target, steps[2], d)


@inlined
def _products(query: Any, key: Any, later: Any, size: int) -> Any:
    fetch(later, 0, size)
    sums = splat(0.0)
    for k in range(0, size, LANES):
        sums += load(query, k) * load(key, k)
    return sums


@inlined
def _bias(job: Any, head: int, distance: int, space: Any) -> Any:
    """The biases of LANES keys, from this distance on."""
    limit = job.limit
    if limit < 0:
        return splat(0.0)
    if -limit <= distance <= limit - LANES:
        return load(job.bias, head * (2 * limit + 1) + limit + distance)
    for i in range(LANES):
        space[i] = distance_bias(job, head, distance + i)
    return load(space, 0)


@inlined
def _softmax(row: Any, count: int) -> None:
    peaks, mass = splat(UNSEEN), splat(0.0)
    for j in range(0, count, LANES):
        peaks = maximum(load(row, j), peaks)
    peak = largest(peaks)
    for j in range(0, count, LANES):
        store(row, j, exp(load(row, j) - peak))
        mass += load(row, j)
    share = splat(1 / total(mass))
    for j in range(0, count, LANES):
        store(row, j, load(row, j) * share)
