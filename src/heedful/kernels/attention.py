"""softmax(scale · Q Kᵀ + bias) V for packed sequences whose keys may lie anywhere in a pool.

A lone query, as in decoding, spreads its features over a vector's lanes. Longer sequences give each
lane a query of its own. Which form runs depends only on the sequence, never on its batch.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heedful.kernels.compiling import FLOATS, INT, INTS, REAL, inlined
from heedful.kernels.launch import COMPACT, Kernel, address, kernel
from heedful.kernels.one_query import one_query
from heedful.kernels.pointers import aligned, keep, shifted, start_of
from heedful.kernels.processor import LANES, MULTIPLE
from heedful.kernels.query_blocks import gather, mix, weigh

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
        sequences, longest = slots.shape
        if sequences != len(query_counts) or max(key_counts.tolist()) > longest:
            raise ValueError("a sequence has more keys than slots")
        self.queries, self._pairs = sum(query_counts.tolist()), int(query_counts @ key_counts)
        parts = (sequences, longest, self._pairs), query_counts, key_counts, slots.ravel()
        table = np.concatenate(parts, dtype=np.int64)
        if table.min() < 0:
            raise ValueError("counts and slots must not be negative")
        self.table, self.last_slot = torch.from_numpy(table), int(slots.max(initial=-1))


def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    reach: Reach,
    scale: float,
    causal: bool,
    bias: Tensor | None = None,
) -> Tensor:
    """Attend with queries [tokens, heads, size] to keys and values [slots, key_heads, size].

    The size is a multiple of 16. `bias[head, limit + d]` is added to the score of a key d places
    after its query, with d clipped to ±limit. A query with no keys gives zeros. Keys and values
    are float32 or `COMPACT`.
    """
    out = queries.new_empty(queries.shape)
    run = _attend_to_halves if keys.dtype is COMPACT is torch.float16 else _attend
    launch_attention(run, queries, keys, values, reach, scale, causal, bias, out)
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
    """Check the arguments of a kernel that has ATTENTION's fields, and call it."""
    (_, heads, size), (slots, shared, _) = queries.shape, keys.shape
    if size % MULTIPLE or reach.last_slot >= slots or heads % shared:
        raise ValueError(f"heads must be a multiple of {MULTIPLE} wide, and slots within the keys")
    if any(x.shape[1] > 1 and x.stride(1) != size for x in (queries, keys, values)):
        raise ValueError("a token's heads must lie side by side")
    kept = COMPACT if run is _attend_to_halves else torch.float32
    limit = -1 if bias is None else bias.shape[1] // 2
    bias = None if bias is None else bias.contiguous()
    run(
        *(address(queries, reach.queries, heads, size), queries.stride(0), reach.queries),
        *(address(keys, slots, shared, size, dtype=kept), keys.stride(0)),
        *(address(values, slots, shared, size, dtype=kept), values.stride(0)),
        *(address(bias, heads, 2 * limit + 1), limit, reach.table.data_ptr()),
        *(address(out, reach.queries, heads, size), heads, heads // shared, size, scale, causal),
        *more,
        work=4 * reach._pairs * heads * size,
    )


ATTENTION = {
    "queries": FLOATS,
    "query_stride": INT,
    "rows": INT,
    "keys": FLOATS,
    "key_stride": INT,
    "values": FLOATS,
    "value_stride": INT,
    "bias": FLOATS,
    "limit": INT,
    "table": INTS,  # sequences, the longest's keys, pairs; query counts; key counts; slots
    "out": FLOATS,
    "heads": INT,
    "group": INT,  # heads that share their keys and values
    "size": INT,
    "scale": REAL,
    "causal": INT,
}


@inlined
def sequence_at(job: Any, sequence: int) -> tuple[int, int, Any]:
    """Its number of queries, its number of keys, and their slots."""
    sequences, longest, counts = job.table[0], job.table[1], shifted(job.table, 3)
    slots = shifted(counts, 2 * sequences + sequence * longest)
    return counts[sequence], counts[sequences + sequence], slots


@inlined
def own_heads(job: Any, before: int, cost: int, part: int, parts: int) -> tuple[int, int]:
    """The heads of a sequence that fall to this part, if all parts are to cost the same."""
    whole = (job.table[2] + job.table[0]) * job.heads
    low, high = whole * part // parts, whole * (part + 1) // parts
    first, last = -((before * job.heads - low) // cost), -((before * job.heads - high) // cost)
    return max(0, first), min(job.heads, last)


@kernel(**ATTENTION)
def _attend(job: Any, part: int, parts: int) -> None:
    size, room = job.size, (job.table[1] // LANES + 3) * LANES
    for_scores, for_block = room * max(LANES, job.heads), max(size, LANES) * LANES + room
    space = np.empty(for_scores + for_block + 2 * size * room + LANES, np.float32)
    scores = aligned(start_of(space))
    block = shifted(scores, for_scores)
    keys = shifted(block, for_block)
    values = shifted(keys, size * room)
    end = before = 0
    for sequence in range(job.table[0]):
        count, known, slots = sequence_at(job, sequence)
        first, last = own_heads(job, before, count * known + 1, part, parts)
        start, end, before = end, end + count, before + count * known + 1
        if first >= last:
            continue
        if count <= _FEW_QUERIES:
            for i in range(count):
                position = known - count + i
                seen = max(0, position + 1) if job.causal else known
                one_query(job, start + i, position, slots, seen, first, last, scores, block)
            continue
        for head in range(first, last):
            if head == first or head % job.group == 0:
                gather(job.keys, job.key_stride, slots, known, head // job.group, size, keys)
                gather(job.values, job.value_stride, slots, known, head // job.group, size, values)
            for i in range(0, count, LANES):
                lanes, position = min(LANES, count - i), known - count + i
                seen = weigh(job, start + i, lanes, position, head, keys, known, block, scores)
                out = shifted(job.out, ((start + i) * job.heads + head) * size)
                mix(scores, seen, values, size, block, out, job.heads * size, lanes)
    keep(space)


_attend_to_halves = _attend.with_halves("keys", "values")
