"""Ways to score a query s against a key h, for the Transformer and its predecessors alike.

Each takes [sequences, heads, queries or keys, head_width], and gives [..., queries, keys].
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from heedful.model.config import Config
from heedful.model.layers import Linear
from heedful.model.packing import Group
from heedful.model.positions import sinusoids


def dot(queries: Tensor, keys: Tensor) -> Tensor:
    """sᵀh (Luong et al. 2015)"""
    return queries @ keys.mT


class Cosine(nn.Module):
    """β cos(s, h) (Graves et al. 2014). Without the learned β, weights could never be sharp."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.full((config.heads, 1, 1), config.head_size**0.5))

    def forward(self, queries: Tensor, keys: Tensor, group: Group) -> Tensor:
        return self.sharpness * dot(normalize(queries, dim=-1), normalize(keys, dim=-1))


class Additive(nn.Module):
    """v · tanh(W [s; h]) (Bahdanau et al. 2015), with W in two halves."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.for_query = _weights(config, config.head_size)
        self.for_key = _weights(config, config.head_size)
        self.vector = _weights(config, 1)

    def forward(self, queries: Tensor, keys: Tensor, group: Group) -> Tensor:
        s, h = queries @ self.for_query.mT, keys @ self.for_key.mT
        hidden = (s[..., :, None, :] + h[..., None, :, :]).tanh()  # [..., queries, keys, size]
        return (hidden.flatten(2, 3) @ self.vector.mT).view(hidden.shape[:-1])


class Location(nn.Module):
    """W s (Luong et al. 2015): a score for each position, whatever stands there."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.places = _weights(config, config.context)

    def forward(self, queries: Tensor, keys: Tensor, group: Group) -> Tensor:
        positions = group.key_positions.clamp(max=self.places.shape[1] - 1)
        return dot(queries, self.places[:, positions].transpose(0, 1))


class General(nn.Module):
    """sᵀ W h (Luong et al. 2015)"""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.matrix = _weights(config, config.head_size)
        self.matrix.data *= config.head_size**-0.5  # so that the first scores are about 1

    def forward(self, queries: Tensor, keys: Tensor, group: Group) -> Tensor:
        return dot(queries @ self.matrix, keys)


class Relative(nn.Module):
    """(s + u)ᵀh + (s + v)ᵀ W r + (s + w)ᵀe (Dai et al. 2019, Yang et al. 2019)

    r is the sinusoid of the distance, and e says whether the two are in the same text of a pair.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.width, shape = config.width, (config.heads, config.head_size)
        self.distances = Linear(config.width, config.heads * config.head_size, bias=False)
        self.content_bias, self.distance_bias, self.segment_bias = (
            nn.Parameter(torch.zeros(shape)) for _ in range(3)
        )
        self.segments = nn.Parameter(0.02 * torch.randn(2, *shape))  # same, different

    def forward(self, queries: Tensor, keys: Tensor, group: Group) -> Tensor:
        def pick(bias: Tensor, table: Tensor, entries: Tensor) -> Tensor:
            scores = dot(queries + bias[:, None], table.transpose(0, 1))
            return scores.gather(3, entries[:, None].expand(-1, len(bias), -1, -1))

        reach = keys.shape[2] - 1
        behind = torch.arange(reach, -reach - 1, -1, device=keys.device)
        table = self.distances(sinusoids(behind, self.width).to(self.segments.dtype))
        table = table.unflatten(1, self.content_bias.shape)
        scores = dot(queries + self.content_bias[:, None], keys)
        scores = scores + pick(self.distance_bias, table, group.distance + reach)
        return scores + pick(self.segment_bias, self.segments, group.across_texts().long())


_SCORES = dict(cosine=Cosine, additive=Additive, location=Location, general=General, xl=Relative)


def score_function(name: str, config: Config) -> nn.Module | None:
    """None stands for the dot product, which has no weights and has faster forms."""
    return None if name == "dot" else _SCORES[name](config)


def _weights(config: Config, rows: int) -> nn.Parameter:
    """A matrix [rows, head_width] for each head."""
    return nn.Parameter(torch.randn(config.heads, rows, config.head_size) * config.head_size**-0.5)
