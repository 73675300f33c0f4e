"""Rounding weights to 8 bits, and each row of activations to 16 bits with a scale of its own.

Processors with VNNI multiply bytes twice as fast as words. There a row's scale is chosen so that
nearly all its values fit one byte, and the high bytes of the few outliers are listed apart.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from heedful.kernels.launch import (
    BYTES,
    FLOATS,
    INT,
    address,
    helper,
    inlined,
    kernel,
    tasks,
    threads_for,
)
from heedful.kernels.tiles import GROUP, PANEL, WEIGHT_OFFSET
from heedful.kernels.vector import (
    LANES,
    absolute,
    any_above,
    keep,
    largest,
    load,
    load_first,
    maximum,
    rounded,
    shifted,
    splat,
    start_of,
    store,
    total,
)

# A byte spans this multiple of a typical lane's peak. More is faster, and less is more exact.
_HEADROOM = 1.25


class Int8Matrix:
    """A weight matrix [width, depth] in 8 bits, with a scale for each of its `width` outputs.

    With `standardise`, each input's mean weight and spread are kept apart as floats. An embedding
    table needs this: some of its columns are nearly constant, and meet very large activations.
    """

    def __init__(self, weight: Tensor, standardise: bool = False) -> None:
        self.width, self.depth = weight.shape
        weight = weight.detach().contiguous()
        panels, depth = -(-self.width // PANEL), -(-self.depth // LANES) * LANES
        self.panels = torch.zeros(panels, depth // GROUP, PANEL, GROUP, dtype=torch.int8)
        self.scales = torch.zeros(panels * PANEL, dtype=torch.float32)
        means, spreads = weight.new_zeros(self.depth), weight.new_ones(self.depth)
        if standardise:
            sample = weight[:: 1 + self.width // 2048]
            means, spreads = sample.mean(0), sample.std(0, correction=0)
            spreads = spreads.clamp(min=max(1e-12, float(spreads.mean()) / 16))
        self.standard = (means, spreads) if standardise else None
        _pack(
            *(address(weight, self.width, self.depth), self.width, self.depth),
            *(means.data_ptr(), spreads.data_ptr(), self.panels.data_ptr(), self.scales.data_ptr()),
            threads=threads_for(weight.numel()),
        )


@kernel(
    weights=FLOATS, width=INT, depth=INT, means=FLOATS, spreads=FLOATS, panels=BYTES, scales=FLOATS
)
def _pack(job: Any) -> None:
    depth, padded = job.depth, -(-job.depth // LANES) * LANES
    floats, integers = np.zeros(padded, np.float32), np.empty(padded, np.int8)
    for task in tasks(job, -(-job.width // PANEL)):
        panel = task * PANEL
        for column in range(panel, min(panel + PANEL, job.width)):
            weights, means, spreads = shifted(job.weights, column * depth), job.means, job.spreads
            for k in range(depth):
                floats[k] = (weights[k] - means[k]) / spreads[k]
            peak, _ = _peaks(start_of(floats), padded)
            job.scales[column], factor = peak / 127, np.float32(127) / peak
            for k in range(0, padded, LANES):
                values = rounded(load(start_of(floats), k) * factor) + WEIGHT_OFFSET
                store(start_of(integers), k, values)
            out = shifted(job.panels, panel * padded + GROUP * (column - panel))
            for group in range(0, padded, GROUP):
                for i in range(GROUP):
                    out[group * PANEL + i] = integers[group + i]
    keep(floats)


@inlined
def _padded(x: Any, index: int, count: int) -> Any:
    """The vector at `index` of a row of `count` values, with zeros beyond its end."""
    return load(x, index) if index + LANES <= count else load_first(x, index, count - index)


@helper
def _peaks(x: Any, count: int) -> tuple[Any, Any]:
    """The largest magnitude, and each lane's. The first is NaN if any value is not finite."""
    lanes, broken = splat(1e-20), splat(0.0)
    for k in range(0, count, LANES):
        values = _padded(x, k, count)
        lanes = maximum(absolute(values), lanes)
        broken += values * 0.0
    return largest(lanes) + total(broken), lanes


@helper
def _round_to_words(x: Any, count: int, out: Any, outliers: Any) -> tuple[Any, Any]:
    peak, _ = _peaks(x, count)
    factor = np.float32(min(32767, (2**31 - 1) // (127 * count))) / peak  # no sum can overflow
    for k in range(0, count, LANES):
        store(out, k, rounded(_padded(x, k, count) * factor))
    return 1 / factor, 0.0


@helper
def _round_to_bytes(x: Any, count: int, out: Any, outliers: Any) -> tuple[Any, Any]:
    peak, lanes = _peaks(x, count)
    typical = LANES / total(1 / maximum(lanes, peak / 128))  # a harmonic mean ignores outliers
    factor = np.float32(127 / min(peak, _HEADROOM * typical))
    sums, listed = splat(0.0), 0
    for k in range(0, count, LANES):
        values = rounded(_padded(x, k, count) * factor)
        store(out, k, values)  # the low bytes
        sums += values
        if any_above(absolute(values), 127.0):
            for group in range(k, min(k + LANES, count), GROUP):
                word: Any = 0
                for i in range(min(GROUP, count - group)):
                    high = (np.int32(np.rint(x[group + i] * factor)) + 128) >> 8
                    word |= (high & 255) << (8 * i)
                if word:
                    listed += 1
                    outliers[2 * listed], outliers[2 * listed + 1] = group // GROUP, word
    outliers[0] = listed
    return 1 / factor, WEIGHT_OFFSET * total(sums)


# round_row(x, count, out, outliers) gives the row's scale, and what the weights' offset adds to its
# sums. Outliers are int32: their number, a gap, and then for each its group and its high bytes.
round_row = _round_to_bytes if GROUP == 4 else _round_to_words
ROUNDED = np.int8 if GROUP == 4 else np.int16
