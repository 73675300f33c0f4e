"""softmax(scale · Q Kᵀ + bias) V for packed sequences whose keys may lie anywhere in a pool.

A lone query, as in decoding, spreads its features over a vector's lanes. Longer sequences give each
lane a query of its own. Which form runs depends only on the sequence, never on its batch.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heedful.kernels.launch import (
    FLOATS,
    INT,
    INTS,
    REAL,
    Kernel,
    address,
    inlined,
    kernel,
    shares,
    threads_for,
)
from heedful.kernels.query_blocks import UNSEEN, distance_bias, gather, mix, weigh
from heedful.kernels.vector import (
    LANES,
    MULTIPLE,
    dot,
    exp,
    fetch,
    keep,
    largest,
    load,
    maximum,
    shifted,
    splat,
    start_of,
    store,
    total,
)

_FEW_QUERIES = 3


class Reach:
    """Which keys each sequence attends to, checked once for all the layers that use it.

    Sequence s has `query_counts[s]` consecutive queries, and the keys `slots[s, :key_counts[s]]`.
    Where positions matter, its queries stand at the last positions of its keys.
    """

    def __init__(
        self, query_counts: NDArray[np.int64], key_counts: NDArray[np.int64], slots: NDArray[Any]
    ) -> None:
        self.query_counts, self.key_counts, self.slots = query_counts, key_counts, slots
        ends = np.cumsum(query_counts)
        table = np.column_stack([ends - query_counts, query_counts, key_counts, slots])
        if table.dtype != np.int64 or table.min() < 0:
            raise ValueError("counts and slots must be int64 and not negative")
        if key_counts.max() > slots.shape[1]:
            raise ValueError("a sequence has more keys than slots")
        self._table = torch.from_numpy(np.ascontiguousarray(table))
        self._queries, self._last_slot = int(ends[-1]), int(slots.max(initial=-1))
        self._pairs, self._shape = int(query_counts @ key_counts), slots.shape


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    reach: Reach,
    scale: float,
    causal: bool,
    bias: Tensor | None = None,
) -> Tensor:
    """Attend with queries [tokens, heads, size] to keys and values [slots, heads, size].

    The size is a multiple of 16. `bias[head, limit + d]` is added to the score of a key d places
    after its query, with d clipped to ±limit. A query with no keys gives zeros.
    """
    out = queries.new_empty(queries.shape)
    launch_attention(_attend, queries, keys, values, reach, scale, causal, bias, out)
    return out


def launch_attention(
    run: Kernel,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    reach: Reach,
    scale: float,
    causal: bool,
    bias: Tensor | None,
    out: Tensor,
    *more: int,
) -> None:
    """Check the arguments of a kernel that has ATTENTION's fields, and share out its work."""
    (_, heads, size), slots = queries.shape, keys.shape[0]
    if size % MULTIPLE or reach._last_slot >= slots:
        raise ValueError(f"heads must be a multiple of {MULTIPLE} wide, and slots within the keys")
    if heads > 1 and not queries.stride(1) == keys.stride(1) == values.stride(1) == size:
        raise ValueError("a token's heads must lie side by side")
    limit = -1 if bias is None else bias.shape[1] // 2
    bias = None if bias is None else bias.contiguous()
    threads, (sequences, longest) = threads_for(4 * reach._pairs * heads * size), reach._shape
    # Lone queries are shared evenly, and neighbours kept together: beams have keys in common.
    parts = threads if reach._queries == sequences else 8 * threads
    run(
        *(address(queries, reach._queries, heads, size), queries.stride(0)),
        *(address(keys, slots, heads, size), keys.stride(0)),
        *(address(values, slots, heads, size), values.stride(0)),
        *(address(bias, heads, 2 * limit + 1), limit, reach._table.data_ptr(), sequences, longest),
        *(address(out, reach._queries, heads, size), heads, size, scale, causal),
        *(min(heads, -(-parts // sequences)), parts, *more),
        threads=threads,
    )


ATTENTION = {
    "queries": FLOATS,
    "query_stride": INT,
    "keys": FLOATS,
    "key_stride": INT,
    "values": FLOATS,
    "value_stride": INT,
    "bias": FLOATS,
    "limit": INT,
    "table": INTS,
    "sequences": INT,
    "longest": INT,
    "out": FLOATS,
    "heads": INT,
    "size": INT,
    "scale": REAL,
    "causal": INT,
    "groups": INT,
    "parts": INT,
}


@kernel(**ATTENTION)
def _attend(job: Any) -> None:
    """A task is one sequence and a group of heads."""
    size, room = job.size, job.longest + 2 * LANES
    for_scores = room * max(LANES, job.heads)
    space = np.empty(for_scores + size * LANES + room + 2 * size * room, np.float32)
    scores = start_of(space)
    block = shifted(scores, for_scores)
    keys = shifted(block, size * LANES + room)
    values = shifted(keys, size * room)
    for task in shares(job, job.sequences * job.groups, job.parts):
        sequence, group = divmod(task, job.groups)
        entry = shifted(job.table, sequence * (3 + job.longest))
        start, count, known, slots = entry[0], entry[1], entry[2], shifted(entry, 3)
        first, last = job.heads * group // job.groups, job.heads * (group + 1) // job.groups
        if count <= _FEW_QUERIES:
            for i in range(count):
                position = known - count + i
                seen = max(0, position + 1) if job.causal else known
                query = (job, start + i, position, slots, seen, first, last, scores)
                if size == 64:  # the usual size, with its loops unrolled
                    _one_query(*query, 64)
                else:
                    _one_query(*query, size)
            continue
        for head in range(first, last):
            gather(job.keys, job.key_stride, slots, known, head, size, keys)
            gather(job.values, job.value_stride, slots, known, head, size, values)
            for i in range(0, count, LANES):
                lanes, position = min(LANES, count - i), known - count + i
                seen = weigh(job, start + i, lanes, position, head, keys, known, block, scores)
                out = shifted(job.out, ((start + i) * job.heads + head) * size)
                mix(scores, seen, values, size, block, out, job.heads * size, lanes)
    keep(space)


@inlined
def _one_query(
    job: Any,
    token: int,
    position: int,
    slots: Any,
    seen: int,
    first: int,
    last: int,
    scores: Any,
    size: int,
) -> None:
    """Heads `first` to `last` together, so that each key and value is read in one sweep."""
    padded, scale = -(-seen // LANES) * LANES, np.float32(job.scale)
    query = shifted(job.queries, token * job.query_stride)
    out = shifted(job.out, token * job.heads * size)
    for j in range(seen):
        key = shifted(job.keys, slots[j] * job.key_stride)
        later = shifted(job.keys, slots[min(j + 2, seen - 1)] * job.key_stride)
        for head in range(first, last):
            fetch(later, head * size, size)
            product = dot(shifted(query, head * size), shifted(key, head * size), size)
            scores[head * padded + j] = product * scale
    for head in range(first, last):
        row = shifted(scores, head * padded)
        for j in range(seen if job.limit >= 0 else 0):
            row[j] += distance_bias(job, head, j - position)
        for j in range(seen, padded):
            row[j] = UNSEEN
        peaks, mass = splat(UNSEEN), splat(0.0)
        for j in range(0, padded, LANES):
            peaks = maximum(load(row, j), peaks)
        peak = largest(peaks)
        for j in range(0, padded, LANES):
            store(row, j, exp(load(row, j) - peak))
            mass += load(row, j)
        share = splat(1 / total(mass))
        for j in range(0, padded, LANES):
            store(row, j, load(row, j) * share)
    for k in range(first * size, last * size, LANES):
        store(out, k, splat(0.0))
    for j in range(seen):
        value = shifted(job.values, slots[j] * job.value_stride)
        later = shifted(job.values, slots[min(j + 2, seen - 1)] * job.value_stride)
        for head in range(first, last):
            fetch(later, head * size, size)
            weight = splat(scores[head * padded + j])
            for i in range(0, size, LANES):
                k = head * size + i
                store(out, k, load(out, k) + weight * load(value, k))
