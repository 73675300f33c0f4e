"""Rounding each row of activations to two bytes, with a scale of its own.

The scale is chosen so that nearly all values fit the low byte. The high bytes of the few outliers
are listed apart.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from heedful.kernels.byte_products import NARROW, RUN
from heedful.kernels.compiling import helper, inlined
from heedful.kernels.pointers import as_groups
from heedful.kernels.processor import LANES, MULTIPLE
from heedful.kernels.tiles import LINE
from heedful.kernels.vector import (
    absolute,
    dot,
    largest,
    load,
    load_first,
    maximum,
    nonzero_lanes,
    rounded,
    splat,
    store,
    total,
)

# A row is dealt into heaps, and a byte spans this multiple of a typical heap's peak. More is
# faster, and less is more exact.
_HEAPS, _HEADROOM = 16, 1.1 if NARROW else 1.25
BASE = 128.0 if NARROW else 256.0  # what 1 in a high byte is worth


@inlined
def padded_depth(depth: int) -> int:
    return -(-depth // MULTIPLE) * MULTIPLE


@inlined
def _padded(x: Any, index: int, count: int) -> Any:
    """The vector at `index` of a row of `count` values, with zeros beyond its end."""
    return load(x, index) if index + LANES <= count else load_first(x, index, max(0, count - index))


@helper
def peak_of(x: Any, count: int) -> Any:
    """The largest magnitude, or NaN if any value is not finite."""
    lanes, broken = splat(1e-20), splat(0.0)
    for k in range(0, count, LANES):
        values = _padded(x, k, count)
        lanes = maximum(absolute(values), lanes)
        broken += values * 0.0
    return largest(lanes) + total(broken)


@inlined
def _usual_peak(x: Any, count: int, slack: float) -> Any:
    """The magnitude that nearly all values stay below. `slack` trades exactness for speed."""
    peak, inverses = peak_of(x, count), splat(0.0)
    for first in range(0, _HEAPS, LANES):
        peaks = splat(peak / (BASE / 2))  # so that the high bytes stay in their range
        for k in range(first, count, _HEAPS):
            peaks = maximum(absolute(_padded(x, k, count)), peaks)
        inverses += 1 / peaks
    typical = _HEAPS / total(inverses)  # a harmonic mean ignores outliers
    small = np.sqrt(np.sqrt(max(1.0, 512 / count)))  # small heaps have lower peaks
    return min(peak, _HEADROOM * slack * small * typical)


@helper
def _round_signed(x: Any, count: int, slack: float, out: Any, high: Any) -> tuple[Any, Any]:
    factor, sums = np.float32(127 / _usual_peak(x, count, slack)), splat(0.0)
    for k in range(0, padded_depth(count), LANES):
        values = rounded(_padded(x, k, count) * factor)
        store(out, k, values)  # the low bytes
        store(high, k, rounded(values * (1 / BASE) + 0.5 / BASE))
        sums += values
    return 1 / factor, total(sums)


@helper
def _round_narrow(x: Any, count: int, slack: float, out: Any, high: Any) -> tuple[Any, Any]:
    """Seven bits span only what the row needs, which after an activation lies on one side of 0."""
    usual, tops, bottoms = _usual_peak(x, count, slack), splat(1e-20), splat(0.0)
    for k in range(0, count, LANES):
        values = _padded(x, k, count)
        tops, bottoms = maximum(values, tops), maximum(0.0 - values, bottoms)
    top, bottom = min(usual, largest(tops)), min(usual, largest(bottoms))
    factor = np.float32(126 / (top + bottom))  # both ends may be rounded outwards
    zero = np.float32(np.rint(bottom * factor))
    for k in range(0, padded_depth(count), LANES):
        values = rounded(_padded(x, k, count) * factor) + zero
        carried = rounded(values * (1 / BASE) + (0.5 / BASE - 0.5))
        store(out, k, values - carried * BASE)
        store(high, k, carried)
    return 1 / factor, zero


@helper
def standardise(x: Any, columns: Any, count: int, out: Any) -> Any:
    """out = x times a table's spreads. The result is x's product with the table's means."""
    for k in range(count):
        out[k] = x[k] * columns[count + k]
    return dot(x, columns, count)


@inlined
def line_of(group: int, plane: int) -> int:
    """Where a group's weights lie, in lines from the start of their panel."""
    return (group & (RUN - 1)) * (plane // LINE) + group // RUN


@helper
def list_nonzero(row: Any, groups: int, plane: int, out: Any) -> int:
    """List a rounded row's nonzero groups: their number, a gap, then each one's line and bytes."""
    words, count = as_groups(row, 4), 0
    for first in range(0, groups, LANES):
        found = nonzero_lanes(words, first) & ((1 << min(LANES, groups - first)) - 1)
        while found:
            count += 1
            group = first + trailing_zeros(found)
            out[2 * count], out[2 * count + 1] = line_of(group, plane), words[group]
            found &= found - 1
    out[0] = count
    return count


# round_row gives the row's scale, and a number that, times an output's own offset, is the excess
# in their sum: either the inputs or the weights were shifted to lose a sign.
round_row = _round_narrow if NARROW else _round_signed
