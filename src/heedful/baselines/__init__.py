"""The translators that came before the Transformer: recurrent ones, and a convolutional one.

Shapes are named as in `heedful.model`. `rows` are the sequences of a batch, and `keys` the tokens
of its longest source.
"""

from typing import cast

from heedful.baselines.config import PredecessorConfig
from heedful.baselines.memory import SourceAttention
from heedful.baselines.predecessor import Predecessor
from heedful.model import Config, Transformer

__all__ = ["Predecessor", "PredecessorConfig", "SourceAttention", "build"]


def build(config: Config) -> Transformer:
    """The module that `config` describes. A predecessor stands in wherever a translator can."""
    if isinstance(config, PredecessorConfig):
        return cast(Transformer, Predecessor(config))
    return Transformer(config)
