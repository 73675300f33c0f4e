from heedful.kernels.additive import AdditiveScores
from heedful.kernels.attention import Reach, attend
from heedful.kernels.attention_gradient import Attention
from heedful.kernels.elementwise import scatter
from heedful.kernels.float_product import linear
from heedful.kernels.int8_product import linear_int8
from heedful.kernels.launch import COMPACT, is_recording, serves, serves_training
from heedful.kernels.matrices import Int8Matrix, Int8Table, Release
from heedful.kernels.norm import norm
from heedful.kernels.processor import ARM, MULTIPLE
from heedful.kernels.program import NotRecordable, Program
from heedful.kernels.rotary import rotate
from heedful.kernels.select import best, rescore
from heedful.kernels.team import use_threads

__all__ = [
    "ARM",
    "COMPACT",
    "MULTIPLE",
    "AdditiveScores",
    "Attention",
    "Int8Matrix",
    "Int8Table",
    "NotRecordable",
    "Program",
    "Reach",
    "Release",
    "attend",
    "best",
    "is_recording",
    "linear",
    "linear_int8",
    "norm",
    "rescore",
    "rotate",
    "scatter",
    "serves",
    "serves_training",
    "use_threads",
]
