"""Batches without padding: tokens lie end to end, and only attention knows the sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heedful import kernels

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Packed:
    """A batch of token sequences."""

    ids: Tensor  # [tokens]
    lengths: Ints  # [sequences]
    segments: Tensor | None = None  # [tokens]: which text of a pair each token belongs to

    @classmethod
    def of(
        cls,
        sequences: Sequence[Sequence[int]],
        segments: Sequence[Sequence[int]] | None = None,
        device: torch.device | str = "cpu",
    ) -> "Packed":
        def join(rows: Sequence[Sequence[int]]) -> Tensor:
            return torch.from_numpy(np.fromiter(chain.from_iterable(rows), np.int64)).to(device)

        lengths = np.fromiter(map(len, sequences), np.int64)
        if not lengths.size or not lengths.all():
            raise ValueError("a batch needs a sequence, and every sequence a token")
        return cls(join(sequences), lengths, None if segments is None else join(segments))

    @cached_property
    def starts(self) -> Ints:
        """Where each sequence's first token is."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def lasts(self) -> Ints:
        return np.cumsum(self.lengths) - 1

    def split(self, x: Tensor) -> tuple[Tensor, ...]:
        """Cut [tokens, ...] into one tensor for each sequence."""
        return x.split(self.lengths.tolist())


def counting(lengths: Ints) -> Ints:
    """0, 1, 2, ... within each sequence."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


class Layout(kernels.Reach):
    """Which keys each sequence of queries attends to. See `kernels.Reach` for the arguments."""

    def __init__(self, query_counts: Ints, key_counts: Ints, slots: Ints) -> None:
        super().__init__(query_counts, key_counts, slots)
        self._groups: list[Group] = []

    @classmethod
    def between(cls, query_counts: Ints, key_counts: Ints) -> "Layout":
        """For keys that are packed like the queries, with no cache."""
        places = np.arange(key_counts.max())
        slots = (np.cumsum(key_counts) - key_counts)[:, None] + places
        return cls(query_counts, key_counts, slots * (places < key_counts[:, None]))

    def positions(self) -> Ints:
        """The place of each query in its sequence, after the tokens that a cache holds."""
        earlier = self.key_counts - self.query_counts
        return counting(self.query_counts) + np.repeat(earlier, self.query_counts)

    def groups(self, device: torch.device) -> list["Group"]:
        """The sequences in groups that padding at most doubles, for PyTorch's batched products."""
        if not self._groups:
            sizes = np.ceil(np.log2(np.stack([self.query_counts, self.key_counts], axis=1))) @ [
                64,
                1,
            ]
            self._groups = [Group(self, sizes == size, device) for size in np.unique(sizes)]
        return self._groups


class Group:
    """Indices that pad some sequences of a layout into a rectangle, and back."""

    def __init__(self, layout: Layout, chosen: NDArray[np.bool_], device: torch.device) -> None:
        def tensor(array: NDArray[np.generic]) -> Tensor:
            return torch.from_numpy(array).to(device)

        starts = (np.cumsum(layout.query_counts) - layout.query_counts)[chosen, None]
        queries, keys = layout.query_counts[chosen, None], layout.key_counts[chosen, None]
        rows, columns = np.arange(queries.max()), np.arange(keys.max())
        real = rows < queries
        rows = np.minimum(rows, queries - 1)  # padding repeats the last query, and the last key
        last_key = np.minimum(columns, keys - 1)
        self.queries = tensor(starts + rows)  # [sequences, queries]
        self.keys = tensor(np.take_along_axis(layout.slots[chosen], last_key, axis=1))
        self.real = tensor(np.flatnonzero(real))
        self.tokens = tensor((starts + rows)[real])
        self.padding = tensor(columns >= keys)[:, None, :]  # [sequences, 1, keys]
        self.distance = tensor(columns) - tensor(keys - queries + rows)[:, :, None]  # key - query

    def mask(self, causal: bool, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
        """What is added to the scores: [sequences, heads or 1, queries or 1, keys]."""
        hidden = (self.padding | (self.distance > 0) if causal else self.padding)[:, None]
        if bias is None:
            added = hidden.new_zeros((), dtype=dtype)
        else:
            limit = bias.shape[1] // 2
            added = bias[:, self.distance.clamp(-limit, limit) + limit].transpose(0, 1).to(dtype)
        return torch.where(hidden, torch.finfo(dtype).min, added)  # finite, so never NaN
