"""Weights in 8 bits, laid out for the products."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heedful.errors import HeedfulError
from heedful.kernels.byte_products import (
    GROUP,
    NARROW,
    RUN,
    RUN_WEIGHT,
    WEIGHT_OFFSET,
    shared_totals,
)
from heedful.kernels.compiling import BYTES, FLOATS, INT, INTS, helper, inlined
from heedful.kernels.launch import address, indices, kernel, share
from heedful.kernels.pointers import as_groups, keep, shifted, start_of
from heedful.kernels.processor import LANES, MULTIPLE
from heedful.kernels.rounding import line_of, padded_depth, peak_of
from heedful.kernels.tiles import PANEL
from heedful.kernels.vector import (
    absolute,
    largest,
    load,
    maximum,
    minimum,
    rounded,
    splat,
    store,
    total,
)

Release = Callable[[Tensor], None]  # is given each piece of the float weights once it has been read
_PIECE = 2**19  # weights
_DEEPEST = 2**16  # so that no sum overflows 32 bits
_FINE = 15  # steps of a remainder in one step of a weight


class Int8Matrix:
    """A weight matrix [width, depth] in 8 bits, with a scale for each of its `width` outputs."""

    def __init__(self, weight: Tensor, release: Release = lambda _: None) -> None:
        self._pack(weight.detach(), release, None, None)

    def _pack(
        self, weight: Tensor, release: Release, columns: Tensor | None, remainders: Tensor | None
    ) -> None:
        self.width, self.depth = weight.shape
        if self.depth > _DEEPEST:
            raise HeedfulError(f"int8 cannot sum {self.depth:,} products safely. Use float32.")
        panels, depth = -(-self.width // PANEL), padded_depth.py_func(self.depth)
        # Each group of a run has its own plane: memory serves several streams faster than one.
        runs = depth // (RUN * GROUP)
        self.panels = torch.empty(RUN, panels, runs, PANEL, GROUP, dtype=torch.int8, device="cpu")
        self.scales = self.panels.new_empty(panels * PANEL, dtype=torch.float32)
        self.offsets = torch.empty_like(self.scales)  # see round_row
        step = PANEL * max(1, _PIECE // (PANEL * depth))
        # From NumPy, since malloc cannot reuse PyTorch's aligned blocks, and the heap would grow.
        space = torch.from_numpy(np.empty((min(step, self.width), self.depth), np.float32))
        for top in range(0, self.width, step):
            piece = space[: self.width - top].copy_(weight[top : top + step])
            _pack(
                *(address(piece, len(piece), self.depth), len(piece), self.depth),
                *(self.panels[0, top // PANEL].data_ptr(), self.panels.stride(0)),
                *(self.scales[top].data_ptr(), self.offsets[top].data_ptr()),
                *(address(columns, 2, self.depth), columns is not None),
                0 if remainders is None else remainders[top].data_ptr(),
                work=piece.numel(),
            )
            release(weight[top : top + step])
        release(weight)  # the pieces of a transposed one are not all in one place


class Int8Table(Int8Matrix):
    """A table of embeddings, which also keeps what rounding left over, in 4 more bits.

    Each column's mean and spread are kept apart as floats: some columns are nearly constant, and
    meet very large activations.
    """

    def __init__(self, weight: Tensor, release: Release = lambda _: None) -> None:
        weight = weight.detach()
        runs = range(0, len(weight), max(256, len(weight) // 8))  # few pages of the file are read
        sample = torch.cat([weight[top : top + 256] for top in runs]).float()
        spreads = sample.std(0, correction=0)
        spreads = spreads.clamp(min=max(1e-12, float(spreads.mean()) / 16))
        self.columns = torch.stack([sample.mean(0), spreads])
        pairs = padded_depth.py_func(weight.shape[1]) // 2  # column k shares a byte with k + pairs
        self.remainders = weight.new_empty(len(weight), pairs, dtype=torch.int8)
        self._pack(weight, release, self.columns, self.remainders)

    @property
    def job(self) -> tuple[int, ...]:
        """The values of the fields in TABLE."""
        tensors = self.panels, self.scales, self.columns, self.remainders
        return *(x.data_ptr() for x in tensors), self.depth, self.panels.stride(0)

    def look_up(self, ids: Tensor) -> Tensor:
        """Rows of the table, true to 12 bits: [len(ids), depth]"""
        ids, out = ids.to(torch.int64).contiguous(), self.scales.new_empty((len(ids), self.depth))
        chosen = indices(ids, len(ids), self.width), len(ids)
        _look_up(*self.job, *chosen, out.data_ptr(), work=8 * out.numel())
        return out


TABLE = dict(panels=BYTES, scales=FLOATS, columns=FLOATS, remainders=BYTES, depth=INT, plane=INT)


@inlined
def _first_group(panels: Any, row: int, padded: int) -> Any:
    start = row // PANEL * PANEL * padded // RUN + row % PANEL * GROUP
    return as_groups(shifted(panels, start), GROUP)


@helper
def restore(job: Any, row: int, space: Any, out: Any) -> None:
    """out[:depth] = one row of a TABLE. `space` is for its bytes, padded to whole vectors."""
    depth, padded = job.depth, padded_depth(job.depth)
    source, groups = _first_group(job.panels, row, padded), as_groups(space, GROUP)
    for group in range(padded // GROUP):
        groups[group] = source[line_of(group, job.plane) * PANEL]
    fine, scale = shifted(job.remainders, row * padded // 2), job.scales[row]
    means, spreads = job.columns, shifted(job.columns, depth)
    for half in range(2):
        first = half * padded // 2
        for k in range(first, min(depth, first + padded // 2)):
            remainder = np.float32(np.int8(fine[k - first] << 4 * half) >> 4) / np.float32(_FINE)
            steps = np.float32(np.int8(space[k] - WEIGHT_OFFSET)) + remainder
            out[k] = means[k] + spreads[k] * scale * steps


@kernel(**TABLE, ids=INTS, rows=INT, out=FLOATS)
def _look_up(job: Any, part: int, parts: int) -> None:
    space = np.empty(job.depth + MULTIPLE, np.int8)
    for row in share(job.rows, part, parts):
        restore(job, job.ids[row], start_of(space), shifted(job.out, row * job.depth))
    keep(space)


@kernel(
    weights=FLOATS,
    rows=INT,
    depth=INT,
    panels=BYTES,
    plane=INT,
    scales=FLOATS,
    offsets=FLOATS,
    columns=FLOATS,
    is_table=INT,
    remainders=BYTES,
)
def _pack(job: Any, part: int, parts: int) -> None:
    depth, padded = job.depth, padded_depth(job.depth)
    floats, integers = np.zeros(padded, np.float32), np.empty(2 * padded, np.int8)
    x, coarse, fine = start_of(floats), start_of(integers), shifted(start_of(integers), padded)
    panels, means, spreads = (
        share(-(-job.rows // PANEL), part, parts),
        job.columns,
        shifted(job.columns, depth),
    )
    for row in range(panels.start * PANEL, panels.stop * PANEL):
        weights = shifted(job.weights, min(row, job.rows - 1) * depth)  # the last fills its panel
        for k in range(depth):
            x[k] = (weights[k] - means[k]) / spreads[k] if job.is_table else weights[k]
        scale = peak_of(x, padded) / 127
        if NARROW:
            scale = max(scale, _heaviest_run(x, padded) / RUN_WEIGHT)
        job.scales[row], factor, sums = scale, np.float32(1 / scale), splat(0.0)
        for k in range(0, padded, LANES):
            steps = load(x, k) * factor
            store(coarse, k, rounded(steps) + WEIGHT_OFFSET)
            store(fine, k, minimum(rounded((steps - rounded(steps)) * _FINE), 7.0))
            sums += rounded(steps)
        job.offsets[row] = total(sums) if NARROW else WEIGHT_OFFSET
        out = _first_group(job.panels, row, padded)
        for group in range(padded // GROUP):
            out[line_of(group, job.plane) * PANEL] = as_groups(coarse, GROUP)[group]
        remainders = shifted(job.remainders, row * padded // 2)
        for k in range(padded // 2 if job.is_table and row < job.rows else 0):
            remainders[k] = fine[k] << 4 | fine[padded // 2 + k] & 15
    keep((floats, integers))


@inlined
def _heaviest_run(x: Any, count: int) -> Any:
    """The largest sum of the weights of one sign that share a sum of 16 bits."""
    heaviest = splat(0.0)
    for first in range(0, count, GROUP * RUN):
        signed = size = splat(0.0)
        for k in range(first, first + GROUP * RUN, LANES):
            signed, size = signed + load(x, k), size + absolute(load(x, k))
        heaviest = maximum(absolute(shared_totals(signed)) + shared_totals(size), heaviest)
    return largest(heaviest) / 2
