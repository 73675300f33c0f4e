"""Additive scores, v · tanh(s + h), and their gradients, without the table of every s + h."""

from typing import Any

import torch
from torch import Tensor

from heedful.kernels.activations import NAMES, activate
from heedful.kernels.compiling import FLOATS, INT
from heedful.kernels.launch import Kernel, address, kernel, share
from heedful.kernels.pointers import shifted
from heedful.kernels.processor import LANES, MULTIPLE
from heedful.kernels.vector import load, splat, store, total

_TANH = NAMES.index("tanh")
_SIZES = dict(rows=INT, heads=INT, queries=INT, keys=INT, size=INT)
_FIELDS = dict(**_SIZES, s=FLOATS, h=FLOATS, v=FLOATS, scores=FLOATS)


class AdditiveScores(torch.autograd.Function):
    """s and h are [sequences, heads, queries or keys, size], and v is [heads, 1, size]."""

    @staticmethod
    def forward(context: Any, s: Tensor, h: Tensor, v: Tensor) -> Tensor:
        s, h, v = (x.float().contiguous() for x in (s, h, v))
        context.save_for_backward(s, h, v)
        scores = s.new_empty(*s.shape[:3], h.shape[2])
        _launch(_scores, s, h, v, scores)
        return scores

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        s, h, v = context.saved_tensors
        for_s, for_h, for_v = torch.empty_like(s), torch.zeros_like(h), torch.empty_like(s)
        _launch(_gradients, s, h, v, upstream.contiguous(), for_s, for_h, for_v)
        return for_s, for_h, for_v.sum((0, 2))[:, None]


def _launch(job: Kernel, s: Tensor, h: Tensor, v: Tensor, scores: Tensor, *more: Tensor) -> None:
    (sequences, heads, queries, size), keys = s.shape, h.shape[2]
    if size % MULTIPLE:
        raise ValueError(f"a head must be a multiple of {MULTIPLE}")
    job(
        *(sequences * heads, heads, queries, keys, size, address(s, *s.shape)),
        *(address(h, sequences, heads, keys, size), address(v, heads, 1, size)),
        *(address(scores, sequences, heads, queries, keys), *(x.data_ptr() for x in more)),
        work=10 * scores.numel() * size,
    )


@kernel(**_FIELDS)
def _scores(job: Any, part: int, parts: int) -> None:
    size, keys = job.size, job.keys
    for row in share(job.rows, part, parts):
        v = shifted(job.v, row % job.heads * size)
        for i in range(row * job.queries, (row + 1) * job.queries):
            for j in range(keys):
                s, h = shifted(job.s, i * size), shifted(job.h, (row * keys + j) * size)
                sums = splat(0.0)
                for k in range(0, size, LANES):
                    sums += load(v, k) * activate(load(s, k) + load(h, k), _TANH)
                job.scores[i * keys + j] = total(sums)


@kernel(**_FIELDS, for_s=FLOATS, for_h=FLOATS, for_v=FLOATS)
def _gradients(job: Any, part: int, parts: int) -> None:
    """`job.scores` holds their gradient. Each query has its own share of v's, for any threads."""
    size, keys = job.size, job.keys
    for row in share(job.rows, part, parts):
        for i in range(row * job.queries, (row + 1) * job.queries):
            for k in range(0, size, LANES):
                s, v = load(job.s, i * size + k), load(job.v, row % job.heads * size + k)
                for_s, for_v = splat(0.0), splat(0.0)
                for j in range(keys):
                    upstream, place = job.scores[i * keys + j], (row * keys + j) * size + k
                    if upstream != 0:  # a masked key has none
                        hidden = activate(s + load(job.h, place), _TANH)
                        slope = upstream * v * (1 - hidden * hidden)
                        store(job.for_h, place, load(job.for_h, place) + slope)
                        for_s += slope
                        for_v += upstream * hidden
                store(job.for_s, i * size + k, for_s)
                store(job.for_v, i * size + k, for_v)
