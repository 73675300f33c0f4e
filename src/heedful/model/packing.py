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
class Order:
    """Two-stream attention (Yang et al. 2019): tokens become known in an order of their own.

    A token sees those of its own rank or lower. An asking token stands in for the token at its
    position: it sees only lower ranks, of which there must be one, and no token sees it.
    """

    positions: Ints  # [tokens], like the other two
    ranks: Ints
    asking: NDArray[np.bool_]


@dataclass(frozen=True)
class Packed:
    """A batch of token sequences."""

    ids: Tensor  # [tokens], or for a model of images [sequences, channels, height, width]
    lengths: Ints  # [sequences]
    segments: Tensor | None = None  # [tokens]: which text of a pair each token belongs to
    order: Order | None = None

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

    def means(self, x: Tensor) -> Tensor:
        """[tokens, width] to each sequence's mean, [sequences, width]"""
        lengths = torch.from_numpy(self.lengths).to(x.device)
        sums = x.new_zeros(len(lengths), x.shape[1]).index_add(
            0, torch.repeat_interleave(lengths, output_size=len(x)), x
        )
        return sums / lengths[:, None]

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
        self.firsts = key_counts - query_counts  # the position of each sequence's first query
        self.order: Order | None = None
        self.segments: Tensor | None = None
        self._groups: dict[int | None, list[Group]] = {}

    @classmethod
    def between(cls, query_counts: Ints, key_counts: Ints) -> "Layout":
        """For keys that are packed like the queries, with no cache."""
        places = np.arange(key_counts.max())
        slots = (np.cumsum(key_counts) - key_counts)[:, None] + places
        return cls(query_counts, key_counts, slots * (places < key_counts[:, None]))

    @classmethod
    def within(cls, tokens: Packed) -> "Layout":
        """For self-attention, with no cache."""
        layout = cls.between(tokens.lengths, tokens.lengths)
        layout.order, layout.segments = tokens.order, tokens.segments
        return layout

    def positions(self) -> Ints:
        """The place of each query in its sequence, after the tokens that a cache holds."""
        if self.order:
            return self.order.positions
        if self.queries == len(self.firsts):
            return self.firsts
        return counting(self.query_counts) + np.repeat(self.firsts, self.query_counts)

    def groups(self, device: torch.device, window: int | None = None) -> list["Group"]:
        """The sequences in groups that padding at most doubles, for PyTorch's batched products."""
        if window not in self._groups:
            pieces = self._pieces(None if self.order else window)
            sizes = np.ceil(np.log2(pieces[:, [2, 4]])) @ [64, 1]
            self._groups[window] = [
                Group(self, pieces[sizes == size], device) for size in np.unique(sizes)
            ]
        return self._groups[window]

    def _pieces(self, window: int | None) -> Ints:
        """Rows of: sequence, first query, queries, first key, keys.

        With a window, each run of queries gets only the keys near it, so the cost is linear.
        """
        queries, keys, zeros = self.query_counts, self.key_counts, np.zeros_like(self.firsts)
        if window is None:
            return np.column_stack([np.arange(len(keys)), zeros, queries, zeros, keys])
        run = max(window, 64)
        runs = -(-queries // run)
        sequence, first = np.repeat(np.arange(len(keys)), runs), run * counting(runs)
        count, position = np.minimum(run, queries[sequence] - first), self.firsts[sequence] + first
        low = np.maximum(0, np.minimum(position, keys[sequence] - 1) - window)
        high = np.minimum(keys[sequence], position + count + window)
        return np.column_stack([sequence, first, count, low, high - low])


class Group:
    """Indices that pad some sequences of a layout into a rectangle, and back."""

    def __init__(self, layout: Layout, pieces: Ints, device: torch.device, width: int = 0) -> None:
        def tensor(array: NDArray[np.generic]) -> Tensor:
            return torch.from_numpy(array).to(device)

        sequence, first, queries, low, keys = pieces.T[:, :, None]
        rows, columns = np.arange(queries.max()), np.arange(width or keys.max())
        real, padding = rows < queries, columns >= keys
        self.square = not (width or layout.order) and bool(real.all() and (queries == keys).all())
        # Padding repeats the last query, and the last key.
        rows, columns = first + np.minimum(rows, queries - 1), low + np.minimum(columns, keys - 1)
        tokens = (np.cumsum(layout.query_counts) - layout.query_counts)[sequence] + rows
        slots = layout.slots[sequence, columns]
        self.queries, self.keys = tensor(tokens), tensor(slots)  # [sequences, queries or keys]
        self.real, self.tokens = tensor(np.flatnonzero(real)), tensor(tokens[real])
        self.hidden, self.segments = tensor(padding)[:, None, :], layout.segments
        positions = np.minimum(layout.firsts[sequence] + rows, layout.key_counts[sequence] - 1)
        if order := layout.order:
            positions, columns = order.positions[tokens], order.positions[slots]
            latest = tensor((order.ranks - order.asking)[tokens])[:, :, None]
            unknown = tensor(order.ranks[slots])[:, None, :] > latest
            self.hidden = self.hidden | unknown | tensor(order.asking[slots])[:, None, :]
        self.key_positions = tensor(columns)
        self.distance = self.key_positions[:, None, :] - tensor(positions)[:, :, None]

    def across_texts(self) -> Tensor:
        """Whether query and key are in different texts of a pair: [sequences, queries, keys]."""
        if self.segments is None:
            return torch.zeros_like(self.distance, dtype=torch.bool)
        return self.segments[self.queries][:, :, None] != self.segments[self.keys][:, None, :]

    def mask(
        self, causal: bool, window: int | None, bias: Tensor | None, dtype: torch.dtype
    ) -> Tensor:
        """What is added to the scores: [sequences, heads or 1, queries or 1, keys]."""
        hidden = self.hidden | (self.distance > 0) if causal else self.hidden
        if window:
            hidden = hidden | (self.distance.abs() > window)
        if bias is None:
            added = hidden.new_zeros((), dtype=dtype)
        else:
            limit = bias.shape[1] // 2
            added = bias[:, self.distance.clamp(-limit, limit) + limit].transpose(0, 1).to(dtype)
        return torch.where(hidden[:, None], torch.finfo(dtype).min, added)  # finite, so never NaN
