"""The keys and values of tokens already read, so that each step computes only the new ones.

They stay in the slot that they were first written to. A table lists each row's slots, so beams
share their common past, and reordering, dropping or adding rows only rewrites the table.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heedful import kernels
from heedful.model.packing import Ints, Layout, counting


class Store:
    """The slots of one kind of attention, for all the layers of a stack."""

    def __init__(self, slots: int, dtype: torch.dtype | None = None) -> None:
        self.capacity, self.dtype = slots, dtype
        self.table = np.zeros((0, 0), np.int64)  # [rows, longest]; 0 beyond a row's length
        self.lengths = np.zeros(0, np.int64)
        self.fresh = torch.zeros(0, dtype=torch.int64)  # the slots that were reserved last
        self._unused = np.zeros(0, np.int64)
        self._layers: dict[Hashable, tuple[Tensor, ...]] = {}
        self._constants: dict[Hashable, Tensor] = {}
        self._all: list[Tensor] = []

    def once(self, compute: Callable[[], Tensor]) -> Tensor:
        """What is the same at every step."""
        if compute not in self._constants:
            self._constants[compute] = compute()
        return self._constants[compute]

    def select(self, rows: Ints) -> None:
        self.lengths, self.table = self.lengths[rows], self.table[rows]

    def reserve(self, counts: Ints, queries: Ints, device: torch.device) -> Layout:
        """Find slots for `counts` more tokens in each row. Rows beyond the table's are new."""
        (known, longest), total = self.table.shape, sum(counts.tolist())
        if total:
            fresh, lengths = self._take(total), counts.copy()
            lengths[:known] += self.lengths
            table = np.zeros((len(counts), max(lengths.tolist())), np.int64)
            table[:known, :longest] = self.table[:, : table.shape[1]]
            rows = np.arange(len(counts))
            if total == known == len(counts) == np.count_nonzero(counts):  # one for each row
                table[rows, self.lengths] = fresh
            else:
                rows = np.repeat(rows, counts)
                table[rows, (lengths - counts)[rows] + counting(counts)] = fresh
            self.lengths, self.table = lengths, table
            self.fresh = torch.from_numpy(fresh).to(device)
        return Layout(queries, self.lengths, self.table)

    def _take(self, count: int) -> Ints:
        """Low slots that no row uses, so that untouched memory stays untouched."""
        if len(self._unused) < count:  # look for those of several steps at once
            wanted = count + min(4 * len(self.lengths) + 4, 256)
            unused = np.ones(self.table.max(initial=0) + 1 + wanted, np.bool_)
            unused[self.table] = unused[0] = False
            self._unused = np.flatnonzero(unused)[:wanted]
        free, self._unused = self._unused[:count], self._unused[count:]
        if free[-1] >= self.capacity:
            self.capacity, self._all = 2 * int(free[-1]), []
        return free

    def extend(
        self, layer: Hashable, keys: Tensor | None, values: Tensor | None
    ) -> tuple[Tensor, ...]:
        """Write a layer's new keys and values to the reserved slots, and return all its slots."""
        if keys is None or values is None:
            return self._layers[layer]
        pools = self._pools(layer, keys, keys.shape[1:], values.shape[1:])
        for pool, x in zip(pools, (keys, values), strict=True):
            if kernels.serves(x) and x.shape[2] % kernels.MULTIPLE == 0:
                kernels.scatter(pool, self.fresh, x)
            else:
                pool[self.fresh] = x.to(pool.dtype)
        return pools

    def pools(self, layers: Iterable[Any]) -> list[Tensor]:
        """The slots for keys and for values of all these attention layers, for the kernels."""
        if not self._all:
            like = torch.empty(0, dtype=torch.float32, device="cpu")
            shapes = {layer: (layer.key_heads, layer.shape[1]) for layer in layers}
            self._all = [x for key, s in shapes.items() for x in self._pools(key, like, s, s)]
        return self._all

    def _pools(self, layer: Hashable, like: Tensor, *shapes: Sequence[int]) -> tuple[Tensor, ...]:
        old = self._layers.get(layer, ())
        if not old or old[0].shape[0] < self.capacity:
            grown = tuple(like.new_empty((self.capacity, *s), dtype=self.dtype) for s in shapes)
            self._layers[layer] = grown
            for pool, contents in zip(grown, old, strict=False):
                pool[: len(contents)] = contents
        return self._layers[layer]


class Cache:
    """The caller's state between calls of `Transformer.decode`, one row for each sequence.

    Room for `slots` tokens is allocated ahead, and doubled if it runs out. Keys and values are kept
    as they are computed, or in a smaller `dtype`.
    """

    def __init__(self, slots: int = 1024, dtype: torch.dtype | None = None) -> None:
        self.own = Store(slots, dtype)  # the decoder's tokens
        self.memory = Store(slots, dtype)  # the source's, computed once and shared by its beams

    def select(self, rows: Sequence[int] | Ints) -> None:
        """Go on with these rows, in this order. A row may be named twice, or left out."""
        chosen = np.asarray(rows, np.int64)
        self.own.select(chosen)
        if self.memory.lengths.size:
            self.memory.select(chosen)
