"""The Transformer: one attention, one block, one stack.

Shapes, here and throughout the package:

    tokens      all the tokens of a batch, sequence after sequence, with no padding
    width       the size of a token's vector (d_model in the paper)
    heads       the number of attention heads (h)
    head_width  the size of one head's queries, keys and values (d_k)
    slots       the places that keys and values are kept in: a batch's tokens, or a cache
"""

from heedful.model.attention import MultiHeadAttention, attend, attention
from heedful.model.block import Block, FeedForward
from heedful.model.cache import Cache
from heedful.model.config import PRESETS, Config
from heedful.model.heads import Head
from heedful.model.int8 import quantize
from heedful.model.layers import Linear, Norm
from heedful.model.packing import Layout, Order, Packed
from heedful.model.positions import RelativeBias, rotate, sinusoids
from heedful.model.probe import look, observing
from heedful.model.scope import Scope
from heedful.model.scores import score_function
from heedful.model.stack import Stack
from heedful.model.transformer import Transformer

__all__ = [
    "PRESETS",
    "Block",
    "Cache",
    "Config",
    "FeedForward",
    "Head",
    "Layout",
    "Linear",
    "MultiHeadAttention",
    "Norm",
    "Order",
    "Packed",
    "RelativeBias",
    "Scope",
    "Stack",
    "Transformer",
    "attend",
    "attention",
    "look",
    "observing",
    "quantize",
    "rotate",
    "score_function",
    "sinusoids",
]
