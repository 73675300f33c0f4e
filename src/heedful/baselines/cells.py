"""Recurrent cells, and the loop that runs one along each sequence of a packed batch."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from heedful.baselines.config import CellName
from heedful.model import Linear
from heedful.model.packing import Ints

State = tuple[Tensor, ...]  # each [rows, width]. The first is the cell's output, h.


class Cell(nn.Module):
    """`forward` takes W x + b from `input`, which can do all tokens at once. U h has to wait."""

    gates, parts = 1, 1  # vectors in W x, and in the state

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.input = Linear(inputs, self.gates * width)
        self.recurrent = Linear(width, self.gates * width, bias=False)

    def read(
        self, x: Tensor, lengths: Ints, state: State | None = None, backwards: bool = False
    ) -> tuple[Tensor, State]:
        """The output at each token, and each sequence's last state."""

        def step(state: State, projected: Tensor) -> tuple[Tensor, State]:
            state = self(projected, state)
            return state[0], state

        zeros = x.new_zeros(len(lengths), self.width, dtype=torch.float32)
        return scan(step, state or (zeros,) * self.parts, lengths, [self.input(x)], (), backwards)


class RNN(Cell):
    """h ← tanh(W x + U h) (Elman 1990)"""

    def forward(self, projected: Tensor, state: State) -> State:
        return (torch.tanh(projected + self.recurrent(state[0])),)


class GRU(Cell):
    """One gate keeps the old state, another hides it from the new one (Cho et al. 2014)."""

    gates = 3

    def forward(self, projected: Tensor, state: State) -> State:
        (h,), sizes = state, [2 * self.width, self.width]
        gates_x, new_x = projected.split(sizes, dim=1)
        gates_h, new_h = self.recurrent(h).split(sizes, dim=1)
        reset, keep = torch.sigmoid(gates_x + gates_h).chunk(2, dim=1)
        new = torch.tanh(new_x + reset * new_h)
        return (keep * h + (1 - keep) * new,)


class LSTM(Cell):
    """Gates write to, erase and read a memory c (Hochreiter and Schmidhuber 1997)."""

    gates, parts = 4, 2

    def forward(self, projected: Tensor, state: State) -> State:
        h, c = state
        gates, new = (projected + self.recurrent(h)).split(3 * self.width, dim=1)
        write, erase, show = torch.sigmoid(gates).chunk(3, dim=1)
        c = (1 - erase) * c + write * torch.tanh(new)
        return show * torch.tanh(c), c


CELLS: dict[CellName, type[Cell]] = {"rnn": RNN, "gru": GRU, "lstm": LSTM}


def scan(
    step: Callable[..., tuple[Tensor, State]],
    state: State,
    lengths: Ints,
    by_token: Sequence[Tensor],
    by_row: Sequence[Tensor] = (),
    backwards: bool = False,
) -> tuple[Tensor, State]:
    """`output, state = step(state, *by_token, *by_row)`, for one token of each sequence at a time.

    Returns the outputs [tokens, ...] and each sequence's last state.
    """
    device = state[0].device
    state, by_token, by_row = (tuple(x.float() for x in xs) for xs in (state, by_token, by_row))
    # bfloat16 products on the CPU are compiled for each shape, and here each step has its own.
    with torch.autocast(device.type, enabled=False):
        if lengths.max() == 1:  # as in decoding
            return step(state, *by_token, *by_row)
        order, tokens, counts = _schedule(lengths, backwards, device)
        state, by_row = _rows(state, order), _rows(by_row, order)
        outputs, ended = [], []
        for inputs in zip(*(x.split(counts) for x in _rows(by_token, tokens)), strict=True):
            if (going := len(inputs[0])) < len(state[0]):  # the shortest sequences have ended
                ended.append(tuple(x[going:] for x in state))
                state, by_row = (tuple(x[:going] for x in xs) for xs in (state, by_row))
            output, state = step(state, *inputs, *by_row)
            outputs.append(output)
        last = [torch.cat(parts) for parts in zip(state, *reversed(ended), strict=True)]
        return torch.cat(outputs).index_select(0, tokens.argsort()), _rows(last, order.argsort())


def _schedule(
    lengths: Ints, backwards: bool, device: torch.device
) -> tuple[Tensor, Tensor, list[int]]:
    """The rows from longest to shortest, their tokens step by step, and how many each step has."""
    order, steps = np.argsort(-lengths, kind="stable"), np.arange(lengths.max())[:, None]
    ends, real = np.cumsum(lengths)[order], steps < lengths[order]  # [steps, rows]
    tokens = (ends - 1 - steps if backwards else ends - lengths[order] + steps)[real]
    order_there, tokens_there = (torch.from_numpy(x).to(device) for x in (order, tokens))
    return order_there, tokens_there, real.sum(axis=1).tolist()


def _rows(tensors: Sequence[Tensor], rows: Tensor) -> State:
    return tuple(x.index_select(0, rows) for x in tensors)
