"""Rounding each row of activations to 16 bits with a scale of its own.

With VNNI or Arm's dot products, bytes are faster than words. There a row's scale is chosen so that
nearly all its values fit one byte, and the high bytes of the few outliers are listed apart.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from heedful.kernels.compiling import helper, inlined
from heedful.kernels.pointers import as_groups
from heedful.kernels.processor import LANES
from heedful.kernels.tiles import GROUP, WEIGHT_OFFSET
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
_HEAPS, _HEADROOM = 16, 1.25


@inlined
def _padded(x: Any, index: int, count: int) -> Any:
    """The vector at `index` of a row of `count` values, with zeros beyond its end."""
    return load(x, index) if index + LANES <= count else load_first(x, index, count - index)


@helper
def peak_of(x: Any, count: int) -> Any:
    """The largest magnitude, or NaN if any value is not finite."""
    lanes, broken = splat(1e-20), splat(0.0)
    for k in range(0, count, LANES):
        values = _padded(x, k, count)
        lanes = maximum(absolute(values), lanes)
        broken += values * 0.0
    return largest(lanes) + total(broken)


@helper
def _round_to_words(x: Any, count: int, out: Any, high: Any) -> tuple[Any, Any]:
    peak = peak_of(x, count)
    factor = np.float32(min(32767, (2**31 - 1) // (127 * count))) / peak  # no sum can overflow
    for k in range(0, count, LANES):
        store(out, k, rounded(_padded(x, k, count) * factor))
    return 1 / factor, 0.0


@helper
def _round_to_bytes(x: Any, count: int, out: Any, high: Any) -> tuple[Any, Any]:
    peak, inverses = peak_of(x, count), splat(0.0)
    for first in range(0, _HEAPS, LANES):
        peaks = splat(peak / 128)
        for k in range(first, count, _HEAPS):
            peaks = maximum(absolute(_padded(x, k, count)), peaks)
        inverses += 1 / peaks
    typical = _HEAPS / total(inverses)  # a harmonic mean ignores outliers
    factor = np.float32(127 / min(peak, _HEADROOM * typical))
    sums = splat(0.0)
    for k in range(0, count, LANES):
        values = rounded(_padded(x, k, count) * factor)
        store(out, k, values)  # the low bytes
        store(high, k, rounded(values * (1 / 256) + 1 / 512))
        sums += values
    return 1 / factor, WEIGHT_OFFSET * total(sums)


@helper
def standardise(x: Any, columns: Any, count: int, out: Any) -> Any:
    """out = x times a table's spreads. The result is x's product with the table's means."""
    for k in range(count):
        out[k] = x[k] * columns[count + k]
    return dot(x, columns, count)


@helper
def list_nonzero(row: Any, groups: int, out: Any) -> int:
    """List a rounded row's nonzero groups: their number, a gap, then each one's place and bytes."""
    words, count = as_groups(row, 4), 0
    for first in range(0, groups, LANES):
        found = nonzero_lanes(words, first) & ((1 << min(LANES, groups - first)) - 1)
        while found:
            count += 1
            group = first + trailing_zeros(found)
            out[2 * count], out[2 * count + 1] = group, words[group]
            found &= found - 1
    out[0] = count
    return count


# round_row(x, count, out, high) gives the row's scale, and what the weights' offset adds to a sum.
round_row = _round_to_bytes if GROUP == 4 else _round_to_words
ROUNDED = np.int8 if GROUP == 4 else np.int16
