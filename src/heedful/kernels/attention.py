"""softmax(scale · Q Kᵀ + bias) V for packed sequences whose keys may lie anywhere in a pool.

A lone query, as in decoding, spreads its features over a vector's lanes. Longer sequences give each
lane a query of its own. Which form runs depends only on the sequence, never on its batch.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from heedful.kernels.launch import (
    FLOATS,
    INT,
    INTS,
    REAL,
    address,
    helper,
    inlined,
    kernel,
    shares,
    threads_for,
)
from heedful.kernels.vector import (
    LANES,
    MULTIPLE,
    dot,
    exp,
    fetch,
    keep,
    lane_numbers,
    largest,
    load,
    maximum,
    shifted,
    splat,
    start_of,
    store,
    total,
    where_negative,
)

_FEW_QUERIES = 3
_UNSEEN = -1e30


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
        self._table = np.column_stack([ends - query_counts, query_counts, key_counts, slots])
        if self._table.dtype != np.int64 or self._table.min() < 0:
            raise ValueError("counts and slots must be int64 and not negative")
        if key_counts.max() > slots.shape[1]:
            raise ValueError("a sequence has more keys than slots")
        self._table = np.ascontiguousarray(self._table)
        self._fields = (self._table.ctypes.data, len(slots), slots.shape[1])
        self._queries, self._last_slot = int(ends[-1]), int(slots.max(initial=-1))
        self._pairs = int(query_counts @ key_counts)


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
    (_, heads, size), slots = queries.shape, keys.shape[0]
    if size % MULTIPLE or reach._last_slot >= slots:
        raise ValueError(f"heads must be a multiple of {MULTIPLE} wide, and slots within the keys")
    if heads > 1 and not queries.stride(1) == keys.stride(1) == values.stride(1) == size:
        raise ValueError("a token's heads must lie side by side")
    limit = -1 if bias is None else bias.shape[1] // 2
    bias = None if bias is None else bias.contiguous()
    out = queries.new_empty(queries.shape)
    threads = threads_for(4 * reach._pairs * heads * size)
    sequences = reach._fields[1]
    # Lone queries are shared evenly, and neighbours kept together: beams have keys in common.
    parts = threads if reach._queries == sequences else 8 * threads
    groups = min(heads, -(-parts // sequences))
    _attend(
        *(address(queries, reach._queries, heads, size), queries.stride(0)),
        *(address(keys, slots, heads, size), keys.stride(0)),
        *(address(values, slots, heads, size), values.stride(0)),
        *(address(bias, heads, 2 * limit + 1), limit, *reach._fields),
        *(out.data_ptr(), heads, size, scale, causal, groups, parts),
        threads=threads,
    )
    return out


@kernel(
    queries=FLOATS,
    query_stride=INT,
    keys=FLOATS,
    key_stride=INT,
    values=FLOATS,
    value_stride=INT,
    bias=FLOATS,
    limit=INT,
    table=INTS,
    sequences=INT,
    longest=INT,
    out=FLOATS,
    heads=INT,
    size=INT,
    scale=REAL,
    causal=INT,
    groups=INT,
    parts=INT,
)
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
            _gather(job.keys, job.key_stride, slots, known, head, size, keys)
            _gather(job.values, job.value_stride, slots, known, head, size, values)
            for i in range(0, count, LANES):
                position, lanes = known - count + i, min(LANES, count - i)
                seen = max(0, position + lanes) if job.causal else known
                _block_scores(job, start + i, lanes, head, keys, seen, block, scores)
                _block_bias(job, position, head, seen, block, scores)
                _block_sum(job, start + i, lanes, head, values, seen, block, scores)
    keep(space)


@inlined
def _bias(job: Any, head: int, distance: int) -> Any:
    return job.bias[
        head * (2 * job.limit + 1) + job.limit + max(-job.limit, min(job.limit, distance))
    ]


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
            row[j] += _bias(job, head, j - position)
        for j in range(seen, padded):
            row[j] = _UNSEEN
        peaks, mass = splat(_UNSEEN), splat(0.0)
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


@helper
def _gather(pool: Any, stride: int, slots: Any, count: int, head: int, size: int, out: Any) -> None:
    """Bring one head's rows together, and add rows of zeros for the last group of eight."""
    for j in range(count + 7):
        for k in range(0, size, LANES):
            row = load(pool, slots[j] * stride + head * size + k) if j < count else splat(0.0)
            store(out, j * size + k, row)


@helper
def _eight_sums(
    vectors: Any, count: int, factors: Any, along: int, across: int, out: Any, start: int
) -> None:
    """out[start + n] = Σ_i vectors[i] · factors[i · along + n · across], for eight n at once."""
    a = b = c = d = e = f = g = h = splat(0.0)
    for i in range(count):
        x, y = load(vectors, i * LANES), shifted(factors, i * along)
        a, b, c, d = a + x * y[0], b + x * y[across], c + x * y[2 * across], d + x * y[3 * across]
        e, f = e + x * y[4 * across], f + x * y[5 * across]
        g, h = g + x * y[6 * across], h + x * y[7 * across]
    for n, sums in enumerate((a, b, c, d, e, f, g, h)):
        store(out, (start + n) * LANES, sums)


@helper
def _block_scores(
    job: Any, token: int, lanes: int, head: int, keys: Any, seen: int, block: Any, scores: Any
) -> None:
    """scores[key, lane], for the queries from `token` on."""
    size, scale = job.size, np.float32(job.scale)
    for lane in range(LANES):
        query = shifted(
            job.queries, (token + min(lane, lanes - 1)) * job.query_stride + head * size
        )
        for k in range(size):
            block[k * LANES + lane] = query[k] * scale
    for j in range(0, seen, 8):
        _eight_sums(block, size, shifted(keys, j * size), 1, size, scores, j)


@helper
def _block_bias(job: Any, position: int, head: int, seen: int, line: Any, scores: Any) -> None:
    """Add the bias for distance, and hide the future. Lane 0 stands at `position`."""
    if job.limit >= 0:
        for i in range(seen + LANES):
            line[i] = _bias(job, head, seen - position - i)
        for j in range(seen):
            store(scores, j * LANES, load(scores, j * LANES) + load(line, seen - j))
    if job.causal:
        for j in range(max(0, position + 1), seen):
            ahead = lane_numbers() + (position - j)
            store(scores, j * LANES, where_negative(ahead, -np.inf, load(scores, j * LANES)))


@helper
def _block_sum(
    job: Any, token: int, lanes: int, head: int, values: Any, seen: int, block: Any, scores: Any
) -> None:
    """The softmax of each lane's scores, and the sum of values that it weights."""
    size, peak, mass = job.size, splat(_UNSEEN), splat(1e-30)
    for j in range(seen):
        peak = maximum(load(scores, j * LANES), peak)
    for j in range(seen):
        store(scores, j * LANES, exp(load(scores, j * LANES) - peak))
        mass += load(scores, j * LANES)
    for k in range(0, size, 8):
        _eight_sums(scores, seen, shifted(values, k), size, 1, block, k)
    share = 1 / mass
    for k in range(size):
        store(block, k * LANES, load(block, k * LANES) * share)
    for lane in range(lanes):
        out = shifted(job.out, ((token + lane) * job.heads + head) * size)
        for k in range(size):
            out[k] = block[k * LANES + lane]
