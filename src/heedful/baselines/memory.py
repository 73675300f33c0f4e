"""What a decoder knows of the source, and what it keeps from one call to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from heedful.baselines.config import PredecessorConfig
from heedful.model.cache import Store
from heedful.model.packing import Ints
from heedful.model.scores import score_function


class Memory(NamedTuple):
    """All that passes from the encoder to the decoder."""

    keys: Tensor  # [slots, 1 head, width]
    values: Tensor
    lengths: Ints  # [sources]: how many slots each has
    carried: Tensor  # [sources, ...]: the state that the decoder starts in


class Progress:
    """A predecessor's cache, with one row for each sequence, like `heedful.model.Cache`."""

    def __init__(self) -> None:
        self.lengths = np.zeros(0, np.int64)  # the tokens that each row has read
        self.carried: Tensor | None = None  # all that the decoder remembers of them
        self.memory = Store(1024)  # the source's keys and values, shared by its beams

    def select(self, rows: Sequence[int]) -> None:
        """Go on with these rows, in this order. A row may be named twice, or left out."""
        chosen = np.array(rows, np.int64)
        self.lengths = self.lengths[chosen]
        self.memory.select(chosen)
        if self.carried is not None:
            self.carried = self.carried[torch.from_numpy(chosen).to(self.carried.device)]


class SourceAttention(nn.Module):
    """The settings of one head that weighs the encoder's outputs, with any score function."""

    cross = True

    def __init__(self, config: PredecessorConfig) -> None:
        super().__init__()
        self.score, self.shape = score_function(config.score, config), (1, config.width)
        self.scale = config.width**-0.5 if config.scale_scores else 1.0
