"""Recurrent encoder-decoders. The two kinds differ in the context c that the decoder is given.

    sᵢ = cell(sᵢ₋₁, [yᵢ₋₁; cᵢ])        output = tanh(W [sᵢ; cᵢ; yᵢ₋₁])

Without attention, c is the encoder's last state, at every step (Cho et al. 2014). With it, each
cᵢ is a fresh mean of the encoder's states, weighted by how they suit sᵢ₋₁ (Bahdanau et al. 2015).
"""

import numpy as np
import torch
from torch import Tensor, nn

from heedful.baselines.cells import CELLS, Cell, State, scan
from heedful.baselines.config import PredecessorConfig
from heedful.baselines.memory import Memory, SourceAttention
from heedful.baselines.side import Side
from heedful.model import Linear
from heedful.model.attention import attention
from heedful.model.packing import Group, Ints, counting
from heedful.model.probe import look
from heedful.model.scope import Scope
from heedful.model.scores import Score


class Reader(nn.Module):
    """A layer of the encoder. It reads backwards, so that the words that are needed first are the
    freshest (Sutskever et al. 2014), and with `both` also forwards."""

    def __init__(self, config: PredecessorConfig, both: bool) -> None:
        super().__init__()
        cell, size = CELLS[config.cell], config.width // 2 if both else config.width
        self.backwards = cell(config.width, size)
        self.forwards = cell(config.width, size) if both else None

    def forward(self, x: Tensor, lengths: Ints) -> tuple[Tensor, Tensor]:
        """A state for each token, and one for each whole sequence."""
        states, (last, *_) = self.backwards.read(x, lengths, backwards=True)
        if self.forwards is not None:
            ahead, (end, *_) = self.forwards.read(x, lengths)
            states, last = torch.cat([ahead, states], dim=1), torch.cat([end, last], dim=1)
        return look(self, "hidden", states), last


class Encoder(Side):
    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__(config)
        both = config.architecture == "lstm-attention"
        self.blocks = nn.ModuleList(Reader(config, both) for _ in range(config.encoder_layers))

    def forward(self, x: Tensor, lengths: Ints) -> tuple[Tensor, Tensor]:
        x = self.place(x, counting(lengths))
        for block in self.blocks:
            x, last = block(self.drop(x), lengths)
        return look(self, "output", x), last


class FixedContext(nn.Module):
    """The decoder's first layer, when one vector has to hold the whole source."""

    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__()
        self.cell = CELLS[config.cell](2 * config.width, config.width)

    def remember(self, states: Tensor, last: Tensor, lengths: Ints) -> tuple[Tensor, Tensor, Ints]:
        return last[:, None], last[:, None], np.ones_like(lengths)

    def forward(
        self, y: Tensor, state: State, keys: Tensor, values: Tensor, scope: Scope
    ) -> tuple[Tensor, Tensor, State]:
        """Each token's state and context, and each sequence's last state."""
        lengths = scope.layout.query_counts
        own = torch.from_numpy(np.repeat(scope.layout.slots[:, 0], lengths)).to(y.device)
        contexts = values[:, 0].index_select(0, own)
        states, state = self.cell.read(torch.cat([y, contexts], dim=1), lengths, state)
        return look(self, "hidden", states), contexts, state


class FreshContext(nn.Module):
    """The decoder's first layer, when it looks back at the source before each step."""

    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__()
        self.cell = CELLS[config.cell](config.width, config.width)
        self.context = Linear(config.width, self.cell.gates * config.width, bias=False)
        self.cross = SourceAttention(config)
        self.cross.score = self.cross.score or Score()  # the dot product

    def remember(self, states: Tensor, last: Tensor, lengths: Ints) -> tuple[Tensor, Tensor, Ints]:
        """The part of the score that needs no query is done once, for all steps."""
        positions = torch.from_numpy(counting(lengths)).to(states.device)
        keys = self._score.prepare(states[None, None], positions[None])
        return keys[0].transpose(0, 1), states[:, None], lengths

    def forward(
        self, y: Tensor, state: State, keys: Tensor, values: Tensor, scope: Scope
    ) -> tuple[Tensor, Tensor, State]:
        keys, values = look(self.cross, "keys", keys), look(self.cross, "values", values)
        masks, *source = _pad(scope, keys, values)
        lengths = scope.layout.query_counts
        both, state = scan(self._step, state, lengths, [self.cell.input(y), masks], source)
        states, contexts = both.chunk(2, dim=1)
        return look(self, "hidden", states), contexts, state

    def _step(
        self, state: State, projected: Tensor, mask: Tensor, keys: Tensor, values: Tensor
    ) -> tuple[Tensor, State]:
        cross = self.cross
        query = look(cross, "queries", state[0][:, None])[:, None]  # [rows, 1 head, 1, width]
        mixed = attention(query, keys, values, mask, cross.scale, self._score.compare, cross)
        context = look(cross, "mixed", mixed[:, 0])[:, 0]
        state = self.cell(projected + self.context(context), state)
        return torch.cat([state[0], context], dim=1), state

    @property
    def _score(self) -> Score:
        assert isinstance(self.cross.score, Score)
        return self.cross.score


class Decoder(Side):
    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__(config)
        width, cell = config.width, CELLS[config.cell]
        first = FreshContext if config.architecture == "lstm-attention" else FixedContext
        above = (cell(width, width) for _ in range(config.decoder_layers - 1))
        self.blocks = nn.ModuleList([first(config), *above])
        self.shape = (config.decoder_layers, cell.parts, width)  # of a row's state
        self.start = Linear(width, int(np.prod(self.shape)), activation="tanh")
        self.readout = Linear(3 * width, width, activation="tanh")

    def begin(self, states: Tensor, last: Tensor, lengths: Ints) -> Memory:
        first = self.blocks[0]
        assert isinstance(first, FixedContext | FreshContext)
        keys, values, slots = first.remember(states, last, lengths)
        return Memory(keys, values, slots, self.start(last).unflatten(1, self.shape))

    def forward(
        self, y: Tensor, carried: Tensor, keys: Tensor, values: Tensor, scope: Scope
    ) -> tuple[Tensor, Tensor]:
        y = self.drop(self.place(y, scope.layout.positions()))
        states = [layer.unbind(1) for layer in carried.unbind(1)]
        x, contexts, states[0] = self.blocks[0](y, states[0], keys, values, scope)
        for depth, cell in enumerate(self.blocks):
            if isinstance(cell, Cell):
                x, states[depth] = cell.read(self.drop(x), scope.layout.query_counts, states[depth])
                x = look(cell, "hidden", x)
        x = self.readout(torch.cat([self.drop(x), self.drop(contexts), y], dim=1))
        return look(self, "output", x), torch.stack([torch.stack(s, 1) for s in states], 1)


def _pad(scope: Scope, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
    """Each token's mask [tokens, 1, 1, keys], and each row's source [rows, 1, keys, width]."""
    layout, rows = scope.layout, np.arange(len(scope.layout.key_counts))
    whole = np.column_stack([rows, 0 * rows, layout.query_counts, 0 * rows, layout.key_counts])
    group = Group(layout, whole, keys.device)
    masks = group.mask(False, scope.window, None, torch.float32)[:, 0].expand(group.distance.shape)
    shape = len(rows), 1, -1, keys.shape[2]
    source = (x.index_select(0, group.keys.flatten()).view(shape) for x in (keys, values))
    return masks.flatten(0, 1)[group.real, None, None], *source
