"""Attention for training: the same kernel forwards, and its gradient on packed sequences."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from heedful.kernels.attention import (
    ATTENTION,
    Reach,
    attend,
    launch_attention,
    own_heads,
    sequence_at,
)
from heedful.kernels.compiling import FLOATS, helper
from heedful.kernels.launch import kernel
from heedful.kernels.pointers import aligned, keep, shifted, start_of
from heedful.kernels.processor import LANES
from heedful.kernels.query_blocks import eight_sums, gather, mix, products, weigh
from heedful.kernels.vector import load, splat, store


class Attention(torch.autograd.Function):
    """`attend` without a bias, where no sequences or heads share keys. Sums are in float32."""

    @staticmethod
    def forward(
        context: Any,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        reach: Reach,
        scale: float,
        causal: bool,
    ) -> Tensor:
        if keys.shape[1] != queries.shape[1]:
            raise ValueError("each head needs keys of its own")
        queries, keys, values = queries.float(), keys.float(), values.float()
        context.save_for_backward(queries, keys, values)
        context.settings = reach, scale, causal
        return attend(queries, keys, values, reach, scale, causal)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, values = context.saved_tensors
        reach, scale, causal = context.settings
        gradients = queries.new_empty(queries.shape), *keys.new_zeros((2, *keys.shape))
        arguments = queries, keys, values, reach, scale, causal, None, upstream.contiguous()
        launch_attention(_gradient, *arguments, *(x.data_ptr() for x in gradients))
        return *gradients, None, None, None


@kernel(**ATTENTION, for_queries=FLOATS, for_keys=FLOATS, for_values=FLOATS)
def _gradient(job: Any, part: int, parts: int) -> None:
    """`job.out` holds the gradient of the output. The weights are computed again, not stored."""
    size, room, width = job.size, (job.table[1] // LANES + 3) * LANES, job.heads * job.size
    space = np.zeros(2 * room * LANES + size * LANES + 2 * size * room + LANES, np.float32)
    weights = aligned(start_of(space))
    slopes = shifted(weights, room * LANES)
    block = shifted(slopes, room * LANES)
    keys = shifted(block, size * LANES)
    values = shifted(keys, size * room)
    end = before = 0
    for sequence in range(job.table[0]):
        count, known, slots = sequence_at(job, sequence)
        first, last = own_heads(job, before, count * known + 1, part, parts)
        start, end, before = end, end + count, before + count * known + 1
        for head in range(first, last):
            gather(job.keys, job.key_stride, slots, known, head, size, keys)
            gather(job.values, job.value_stride, slots, known, head, size, values)
            for i in range(0, count, LANES):
                lanes, here = min(LANES, count - i), (start + i) * width + head * size
                upstream = shifted(job.out, here)
                seen = weigh(
                    job, start + i, lanes, known - count + i, head, keys, known, block, weights
                )
                products(upstream, width, lanes, values, seen, size, block, slopes)
                mean = splat(0.0)
                for j in range(0, seen * LANES, LANES):
                    mean += load(weights, j) * load(slopes, j)
                for j in range(0, seen * LANES, LANES):  # through the softmax and the scale
                    store(slopes, j, load(weights, j) * (load(slopes, j) - mean) * job.scale)
                mix(slopes, seen, keys, size, block, shifted(job.for_queries, here), width, lanes)
                queries = shifted(job.queries, (start + i) * job.query_stride + head * size)
                for_keys, for_values = (
                    shifted(job.for_keys, head * size),
                    shifted(job.for_values, head * size),
                )
                _spread(job, slopes, seen, queries, job.query_stride, lanes, slots, for_keys)
                _spread(job, weights, seen, upstream, width, lanes, slots, for_values)
    keep(space)


@helper
def _spread(
    job: Any, weights: Any, count: int, rows: Any, stride: int, lanes: int, slots: Any, out: Any
) -> None:
    """out[slots[j]] += Σ_lane weights[j, lane] · rows[lane]"""
    for j in range(0, count, 8):
        for k in range(0, job.size, LANES):
            sums = eight_sums(
                shifted(rows, k), stride, lanes, shifted(weights, j * LANES), 1, LANES
            )
            for n, vector in enumerate(sums):
                if j + n < count:
                    place = slots[j + n] * job.heads * job.size + k
                    store(out, place, load(out, place) + vector)
