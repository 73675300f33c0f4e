"""Ways to tell attention where each token stands. Learned positions are a plain embedding."""

import functools
import math

import torch
from torch import Tensor, nn

from heedful import kernels
from heedful.model.config import Config
from heedful.model.layers import Embedding


def angles(positions: Tensor, width: int, base: float = 10_000) -> Tensor:
    """position / 10000^(2i / width), for each pair of features i: [tokens, width / 2]"""
    exponents = torch.arange(0, width, 2, device=positions.device) / width
    return positions[:, None] / base**exponents


def sinusoids(positions: Tensor, width: int, base: float = 10_000) -> Tensor:
    """The paper's position vectors, with the sines first and then the cosines: [tokens, width]"""
    turns = angles(positions, width, base)
    return torch.cat([turns.sin(), turns.cos()], dim=-1)[:, :width]


def sinusoids_at(positions: Tensor, count: int, width: int, base: float = 10_000) -> Tensor:
    """`sinusoids` of positions below `count`. Inference looks them up in a table."""
    if not torch.is_inference_mode_enabled():
        return sinusoids(positions, width, base)
    return _table(1 << count.bit_length(), width, base, positions.device).index_select(0, positions)


@functools.lru_cache(32)
def _table(count: int, width: int, base: float, device: torch.device) -> Tensor:
    return sinusoids(torch.arange(count, device=device), width, base)


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    """Rotary positions (Su et al. 2021): turn each pair of features of x [tokens, heads, size].

    `turns` are the tokens' `sinusoids` of that size. The dot product of two turned vectors depends
    only on how far apart they stand.
    """
    if (kernels.serves(x) or kernels.serves_training(x)) and x.shape[2] % (
        2 * kernels.MULTIPLE
    ) == 0:
        return kernels.rotate(x, turns)
    first, second = x.chunk(2, dim=-1)
    sin, cos = turns[:, None].to(x.dtype).chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


class RelativeBias(nn.Module):
    """Relative positions (Raffel et al. 2020): each head learns a score for each distance."""

    def __init__(self, config: Config, causal: bool) -> None:
        super().__init__()
        self.table = Embedding(config.relative_buckets, config.heads)
        self.limit, self.causal = config.relative_distance, causal

    def forward(self) -> Tensor:
        """[heads, 2 limit + 1], for keys from `limit` before the query to `limit` after it."""
        table = self.table.weight
        return table.T.index_select(1, _buckets(len(table), self.limit, self.causal, table.device))


@functools.cache
@torch.inference_mode(False)  # the result is kept, and training may use it later
def _buckets(count: int, limit: int, causal: bool, device: torch.device) -> Tensor:
    """Short distances have a bucket each; longer ones share buckets that widen logarithmically."""
    offset = torch.arange(-limit, limit + 1)
    count = count if causal else count // 2  # half for each direction
    distance, exact = offset.abs(), count // 2
    widening = torch.log(distance.clamp(min=1) / exact) / math.log(limit / exact) * (count - exact)
    bucket = torch.where(distance < exact, distance, exact + widening.long()).clamp(max=count - 1)
    return (bucket if causal else bucket + count * (offset > 0)).to(device)
