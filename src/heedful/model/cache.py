"""The keys and values of tokens already read, so that each step computes only the new ones.

They stay in the slot that they were first written to. A table lists each row's slots, so beams
share their common past, and reordering, dropping or adding rows only rewrites the table.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from heedful import kernels
from heedful.model.packing import Ints, Layout, counting


class Store:
    """The slots of one kind of attention, for all the layers of a stack."""

    def __init__(self, slots: int) -> None:
        self.capacity = slots
        self.table = np.zeros((0, 0), np.int64)  # [rows, longest]; 0 beyond a row's length
        self.lengths = np.zeros(0, np.int64)
        self._layers: dict[Hashable, tuple[Tensor, Tensor]] = {}
        self._fresh = torch.zeros(0, dtype=torch.int64)

    def select(self, rows: Ints) -> None:
        self.lengths = self.lengths[rows]
        self.table = self.table[rows, : self.lengths.max(initial=0)]

    def reserve(self, counts: Ints, queries: Ints, device: torch.device) -> Layout:
        """Find slots for `counts` more tokens in each row. Rows beyond the table's are new."""
        earlier = np.zeros(len(counts), np.int64)
        earlier[: len(self.lengths)] = self.lengths
        if counts.any():
            self.lengths = earlier + counts
            fresh = self._free(int(counts.sum()))
            table = np.zeros((len(counts), self.lengths.max()), np.int64)
            table[: self.table.shape[0], : self.table.shape[1]] = self.table
            rows = np.repeat(np.arange(len(counts)), counts)
            table[rows, earlier[rows] + counting(counts)] = fresh
            self.table, self._fresh = table, torch.from_numpy(fresh).to(device)
        return Layout(queries, self.lengths, self.table)

    def _free(self, count: int) -> Ints:
        """The lowest slots that no row uses, so that untouched memory stays untouched."""
        unused = np.ones(self.table.max(initial=0) + 1 + count, np.bool_)
        unused[self.table] = unused[0] = False
        free = np.flatnonzero(unused)[:count]
        if free[-1] >= self.capacity:
            self.capacity = 2 * int(free[-1])
        return free

    def extend(
        self, layer: Hashable, keys: Tensor | None, values: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Write a layer's new keys and values to the reserved slots, and return all its slots."""
        if keys is None or values is None:
            return self._layers[layer]
        old = self._layers.get(layer)
        if old is None or old[0].shape[0] < self.capacity:
            shape = (self.capacity, *keys.shape[1:])
            self._layers[layer] = grown = keys.new_empty(shape), values.new_empty(shape)
            for pool, contents in zip(grown, old or (), strict=False):
                pool[: len(contents)] = contents
        all_keys, all_values = self._layers[layer]
        if kernels.serves(keys):  # NumPy copies scattered rows three times as fast
            fresh = self._fresh.numpy()
            all_keys.numpy()[fresh], all_values.numpy()[fresh] = keys.numpy(), values.numpy()
        else:
            all_keys[self._fresh], all_values[self._fresh] = keys, values
        return all_keys, all_values


class Cache:
    """The caller's state between calls of `Transformer.decode`, one row for each sequence.

    Room for `slots` tokens is allocated ahead, and doubled if it runs out.
    """

    def __init__(self, slots: int = 1024) -> None:
        self.own = Store(slots)  # the decoder's tokens
        self.memory = Store(slots)  # the source's, computed once and shared by its beams

    def select(self, rows: Sequence[int]) -> None:
        """Go on with these rows, in this order. A row may be named twice, or left out."""
        chosen = np.array(rows, np.int64)
        self.own.select(chosen)
        if self.memory.lengths.size:
            self.memory.select(chosen)
