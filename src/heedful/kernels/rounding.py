"""Rounding each row of activations to 16 bits with a scale of its own.

Processors with VNNI multiply bytes twice as fast as words. There a row's scale is chosen so that
nearly all its values fit one byte, and the high bytes of the few outliers are listed apart.
"""

from typing import Any

import numpy as np

from heedful.kernels.compiling import helper, inlined
from heedful.kernels.tiles import GROUP, WEIGHT_OFFSET
from heedful.kernels.vector import (
    LANES,
    absolute,
    any_above,
    as_groups,
    dot,
    largest,
    load,
    load_first,
    maximum,
    rounded,
    splat,
    store,
    total,
)

# A byte spans this multiple of a typical lane's peak. More is faster, and less is more exact.
_HEADROOM = 1.25
_SPARSE = 0.4  # the share of nonzero groups below which it pays to skip the others


@inlined
def _padded(x: Any, index: int, count: int) -> Any:
    """The vector at `index` of a row of `count` values, with zeros beyond its end."""
    return load(x, index) if index + LANES <= count else load_first(x, index, count - index)


@helper
def peaks(x: Any, count: int) -> tuple[Any, Any]:
    """The largest magnitude, and each lane's. The first is NaN if any value is not finite."""
    lanes, broken = splat(1e-20), splat(0.0)
    for k in range(0, count, LANES):
        values = _padded(x, k, count)
        lanes = maximum(absolute(values), lanes)
        broken += values * 0.0
    return largest(lanes) + total(broken), lanes


@helper
def _round_to_words(x: Any, count: int, out: Any, outliers: Any) -> tuple[Any, Any]:
    peak, _ = peaks(x, count)
    factor = np.float32(min(32767, (2**31 - 1) // (127 * count))) / peak  # no sum can overflow
    for k in range(0, count, LANES):
        store(out, k, rounded(_padded(x, k, count) * factor))
    return 1 / factor, 0.0


@helper
def _round_to_bytes(x: Any, count: int, out: Any, outliers: Any) -> tuple[Any, Any]:
    peak, lanes = peaks(x, count)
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


@helper
def standardise(x: Any, columns: Any, count: int, out: Any) -> Any:
    """out = x times a table's spreads. The result is x's product with the table's means."""
    for k in range(count):
        out[k] = x[k] * columns[count + k]
    return dot(x, columns, count)


@helper
def list_nonzero(row: Any, groups: int, out: Any, wanted: bool) -> bool:
    """List a rounded row's nonzero groups, as outliers are listed, if they are few."""
    words, count = as_groups(row, 4), 0
    for group in range(groups if wanted else 0):
        count += words[group] != 0
    if not wanted or count > _SPARSE * groups:
        return False
    out[0], place = count, 2
    for group in range(groups):
        out[place], out[place + 1] = group, words[group]
        place += 2 * (words[group] != 0)
    return True


# round_row(x, count, out, outliers) gives the row's scale, and what the weights' offset adds to its
# sums. Outliers are int32: their number, a gap, and then for each its group and its high bytes.
round_row = _round_to_bytes if GROUP == 4 else _round_to_words
ROUNDED = np.int8 if GROUP == 4 else np.int16
