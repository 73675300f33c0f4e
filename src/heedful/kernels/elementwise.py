"""Sums, products and copies of rows: the small steps between a program's large ones."""

from typing import Any

import torch
from torch import Tensor

from heedful.kernels.compiling import FLOATS, INT, INTS
from heedful.kernels.launch import COMPACT, address, indices, kernel, share
from heedful.kernels.pointers import shifted
from heedful.kernels.processor import LANES, MULTIPLE
from heedful.kernels.vector import load, store


def suits(x: Tensor, y: object) -> bool:
    if not isinstance(y, Tensor) or x.shape != y.shape or x.dim() != 2 or x.shape[1] % MULTIPLE:
        return False
    return x.dtype is y.dtype is torch.float32 and x.stride(1) == y.stride(1) == 1


def add(x: Tensor, y: Tensor) -> Tensor:
    return _launch(x, y, False)


def multiply(x: Tensor, y: Tensor) -> Tensor:
    return _launch(x, y, True)


def _launch(x: Tensor, y: Tensor, multiplying: bool) -> Tensor:
    if not suits(x, y):
        raise ValueError(f"expected two like matrices, their width a multiple of {MULTIPLE}")
    out, shape = x.new_empty(x.shape), x.shape
    sides = address(x, *shape), x.stride(0), address(y, *shape), y.stride(0)
    _combine(*sides, out.data_ptr(), *shape, multiplying, work=x.numel())
    return out


def take(table: Tensor, ids: Tensor) -> Tensor:
    """table[ids]"""
    (rows,), width = ids.shape, table.shape[1]
    if width % MULTIPLE:
        raise ValueError(f"the width must be a multiple of {MULTIPLE}")
    out, source = table.new_empty((rows, width)), (address(table, *table.shape), table.stride(0))
    _take(*source, out.data_ptr(), indices(ids, rows, len(table)), rows, width, work=rows * width)
    return out


def scatter(pool: Tensor, slots: Tensor, x: Tensor) -> None:
    """pool[slots] = x, for x [rows, heads, size] with its heads side by side."""
    rows, heads, size = x.shape
    if size % MULTIPLE or (heads > 1 and x.stride(1) != size) or not pool.is_contiguous():
        raise ValueError(f"heads must lie side by side, and be a multiple of {MULTIPLE} wide")
    halves = pool.dtype is COMPACT is torch.float16
    run, kept = (_scatter_halves, COMPACT) if halves else (_scatter, torch.float32)
    target = address(pool, pool.shape[0], heads, size, dtype=kept), indices(slots, rows, len(pool))
    run(address(x, *x.shape), x.stride(0), *target, rows, heads * size, work=x.numel())


@kernel(x=FLOATS, x_stride=INT, y=FLOATS, y_stride=INT, out=FLOATS, rows=INT, width=INT, times=INT)
def _combine(job: Any, part: int, parts: int) -> None:
    width, times = job.width, job.times
    for row in share(job.rows, part, parts):
        x, y = shifted(job.x, row * job.x_stride), shifted(job.y, row * job.y_stride)
        out = shifted(job.out, row * width)
        for k in range(0, width, LANES):
            store(out, k, load(x, k) * load(y, k) if times else load(x, k) + load(y, k))


@kernel(table=FLOATS, stride=INT, out=FLOATS, ids=INTS, rows=INT, width=INT)
def _take(job: Any, part: int, parts: int) -> None:
    for row in share(job.rows, part, parts):
        for k in range(0, job.width, LANES):
            store(job.out, row * job.width + k, load(job.table, job.ids[row] * job.stride + k))


@kernel(x=FLOATS, stride=INT, pool=FLOATS, slots=INTS, rows=INT, width=INT)
def _scatter(job: Any, part: int, parts: int) -> None:
    width = job.width
    for row in share(job.rows, part, parts):
        x, out = shifted(job.x, row * job.stride), shifted(job.pool, job.slots[row] * width)
        for k in range(0, width, LANES):
            store(out, k, load(x, k))


_scatter_halves = _scatter.with_halves("pool")
