"""Ways to score a query s against a key h, for the Transformer and its predecessors alike.

Each takes [sequences, heads, queries or keys, head_width], and gives [..., queries, keys].
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from heedful import kernels
from heedful.model.config import Config
from heedful.model.layers import Linear
from heedful.model.packing import Group
from heedful.model.positions import sinusoids


def dot(queries: Tensor, keys: Tensor) -> Tensor:
    """sᵀh (Luong et al. 2015)"""
    return queries @ keys.mT


class Score(nn.Module):
    """In two stages, so that a recurrent decoder can prepare a source's keys once for all steps."""

    def forward(self, queries: Tensor, keys: Tensor, group: Group) -> Tensor:
        return self.compare(queries, self.prepare(keys, group.key_positions))

    def prepare(self, keys: Tensor, positions: Tensor) -> Tensor:
        return keys

    def compare(self, queries: Tensor, prepared: Tensor) -> Tensor:
        return dot(queries, prepared)


class Cosine(Score):
    """β cos(s, h) (Graves et al. 2014). Without the learned β, weights could never be sharp."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.full((config.heads, 1, 1), config.head_size**0.5))

    def prepare(self, keys: Tensor, positions: Tensor) -> Tensor:
        return normalize(keys, dim=-1)

    def compare(self, queries: Tensor, prepared: Tensor) -> Tensor:
        return self.sharpness * dot(normalize(queries, dim=-1), prepared)


class Additive(Score):
    """v · tanh(W [s; h]) (Bahdanau et al. 2015), with W in two halves."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.for_query = _weights(config, config.head_size)
        self.for_key = _weights(config, config.head_size)
        self.vector = _weights(config, 1)

    def prepare(self, keys: Tensor, positions: Tensor) -> Tensor:
        return _times(self.for_key, keys)

    def compare(self, queries: Tensor, prepared: Tensor) -> Tensor:
        s = _times(self.for_query, queries)
        if s.shape[-1] % kernels.MULTIPLE == 0 and (
            kernels.serves(s) or kernels.serves_training(s)
        ):
            return kernels.AdditiveScores.apply(s, prepared, self.vector)
        hidden = (s[..., :, None, :] + prepared[..., None, :, :]).tanh()  # for each query and key
        return _times(self.vector, hidden.flatten(2, 3)).reshape(hidden.shape[:-1])


class Location(Score):
    """W s (Luong et al. 2015): a score for each position, whatever stands there."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.places = _weights(config, config.context)

    def prepare(self, keys: Tensor, positions: Tensor) -> Tensor:
        return self.places[:, positions.clamp(max=self.places.shape[1] - 1)].transpose(0, 1)


class General(Score):
    """sᵀ W h (Luong et al. 2015)"""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.matrix = _weights(config, config.head_size)
        self.matrix.data *= config.head_size**-0.5  # so that the first scores are about 1

    def prepare(self, keys: Tensor, positions: Tensor) -> Tensor:
        return _times(self.matrix, keys)


def _times(matrices: Tensor, x: Tensor) -> Tensor:
    """Each head's matrix times its vectors. `@` would copy the matrices for every sequence."""
    return torch.einsum("hoi,shti->shto", matrices, x)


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
