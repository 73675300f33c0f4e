"""The steps of attention for a block of queries, one in each lane of a vector.

With the queries across the lanes, no step needs a sum within a vector.
"""

from typing import Any

import numpy as np

from heedful.kernels.compiling import helper, inlined
from heedful.kernels.pointers import shifted
from heedful.kernels.processor import LANES
from heedful.kernels.vector import (
    exp,
    lane_numbers,
    load,
    maximum,
    splat,
    store,
    transpose,
    where_negative,
)

UNSEEN = -1e30


@inlined
def distance_bias(job: Any, head: int, distance: int) -> Any:
    limit = job.limit
    return job.bias[head * (2 * limit + 1) + limit + max(-limit, min(limit, distance))]


@helper
def gather(pool: Any, stride: int, slots: Any, count: int, head: int, size: int, out: Any) -> None:
    """Bring one head's rows together, and add rows of zeros for the last group of eight."""
    for j in range(count + 7):
        for k in range(0, size, LANES):
            row = load(pool, slots[j] * stride + head * size + k) if j < count else splat(0.0)
            store(out, j * size + k, row)


@inlined
def eight_sums(vectors: Any, stride: int, count: int, factors: Any, along: int, across: int) -> Any:
    """Σ_i vectors[i · stride] · factors[i · along + n · across], for eight n at once."""
    a = b = c = d = e = f = g = h = splat(0.0)
    for i in range(count):
        x, y = load(vectors, i * stride), shifted(factors, i * along)
        a, b, c, d = a + x * y[0], b + x * y[across], c + x * y[2 * across], d + x * y[3 * across]
        e, f = e + x * y[4 * across], f + x * y[5 * across]
        g, h = g + x * y[6 * across], h + x * y[7 * across]
    return a, b, c, d, e, f, g, h


@inlined
def _store_eight(out: Any, first: int, vectors: Any) -> None:
    for n, vector in enumerate(vectors):
        store(out, (first + n) * LANES, vector)


@helper
def products(
    rows: Any, stride: int, lanes: int, others: Any, count: int, size: int, block: Any, out: Any
) -> None:
    """out[j, lane] = rows[lane] · others[j], for `count` others. `block` is working space."""
    for k in range(0, size, LANES):
        transpose(shifted(rows, k), stride, lanes, shifted(block, k * LANES), LANES, LANES)
    for j in range(0, count, 8):
        _store_eight(out, j, eight_sums(block, LANES, size, shifted(others, j * size), 1, size))


@helper
def mix(
    weights: Any, count: int, others: Any, size: int, block: Any, out: Any, stride: int, lanes: int
) -> None:
    """out[lane] = Σ_j weights[j, lane] · others[j]"""
    for k in range(0, size, 8):
        _store_eight(block, k, eight_sums(weights, LANES, count, shifted(others, k), size, 1))
    for k in range(0, size, LANES):
        transpose(shifted(block, k * LANES), LANES, LANES, shifted(out, k), stride, lanes)


@helper
def weigh(
    job: Any,
    token: int,
    lanes: int,
    position: int,
    head: int,
    keys: Any,
    known: int,
    block: Any,
    out: Any,
) -> int:
    """out[key, lane] = the attention weights of the queries from `token`, which is at `position`.

    Returns the number of keys that any of them sees.
    """
    seen, scale = max(0, position + lanes) if job.causal else known, splat(job.scale)
    queries = shifted(job.queries, token * job.query_stride + head * job.size)
    products(queries, job.query_stride, lanes, keys, seen, job.size, block, out)
    for i in range(seen + LANES if job.limit >= 0 else 0):
        block[i] = distance_bias(job, head, seen - position - i)
    peak, mass = splat(UNSEEN), splat(1e-30)
    for j in range(seen):
        scores = load(out, j * LANES) * scale
        if job.limit >= 0:
            scores += load(block, seen - j)
        if job.causal and j > position:
            scores = where_negative(lane_numbers() + (position - j), -np.inf, scores)
        store(out, j * LANES, scores)
        peak = maximum(scores, peak)
    for j in range(seen):
        store(out, j * LANES, exp(load(out, j * LANES) - peak))
        mass += load(out, j * LANES)
    share = 1 / mass
    for j in range(seen):
        store(out, j * LANES, load(out, j * LANES) * share)
    return seen
