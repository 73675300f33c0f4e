"""CPU kernels, written in Python and compiled by Numba.

Each public function replaces one PyTorch operation and is tested against it. Kernels index raw
memory, so each checks its arguments' types and shapes first.
"""

from heedful.kernels.attention import Reach, attend
from heedful.kernels.attention_gradient import Attention
from heedful.kernels.launch import serves, serves_training, use_threads
from heedful.kernels.linear import linear, linear_int8
from heedful.kernels.norm import norm
from heedful.kernels.rotary import rotate
from heedful.kernels.rounding import Int8Matrix
from heedful.kernels.select import log_sum_exp, rescore, top_k
from heedful.kernels.vector import ARM, MULTIPLE

__all__ = [
    "ARM",
    "MULTIPLE",
    "Attention",
    "Int8Matrix",
    "Reach",
    "attend",
    "linear",
    "linear_int8",
    "log_sum_exp",
    "norm",
    "rescore",
    "rotate",
    "serves",
    "serves_training",
    "top_k",
    "use_threads",
]
