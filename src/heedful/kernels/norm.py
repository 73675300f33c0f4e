"""Layer normalisation and its root-mean-square form."""

from typing import Any

import numpy as np
from torch import Tensor

from heedful.kernels.compiling import FLOATS, INT, REAL
from heedful.kernels.launch import address, kernel, share
from heedful.kernels.pointers import shifted
from heedful.kernels.processor import LANES, MULTIPLE
from heedful.kernels.vector import load, splat, store, total


def norm(x: Tensor, gain: Tensor, bias: Tensor | None, epsilon: float, centre: bool) -> Tensor:
    """Normalise each row of x [rows, width], for a width that is a multiple of 16."""
    rows, width = x.shape
    if width % MULTIPLE:
        raise ValueError(f"the width must be a multiple of {MULTIPLE}")
    out = x.new_empty((rows, width))
    _norm(
        *(address(x, rows, width), x.stride(0), rows, width, out.data_ptr()),
        *(address(gain, width), address(bias, width), bias is not None, epsilon, centre),
        work=2 * rows * width,
    )
    return out


@kernel(
    x=FLOATS,
    stride=INT,
    rows=INT,
    width=INT,
    out=FLOATS,
    gain=FLOATS,
    bias=FLOATS,
    has_bias=INT,
    epsilon=REAL,
    centre=INT,
)
def _norm(job: Any, part: int, parts: int) -> None:
    width, gain, bias, has_bias = job.width, job.gain, job.bias, job.has_bias
    for row in share(job.rows, part, parts):
        x, out = shifted(job.x, row * job.stride), shifted(job.out, row * width)
        sums = squares = splat(0.0)
        for k in range(0, width if job.centre else 0, LANES):
            sums += load(x, k)
        mean = splat(total(sums) / width)
        for k in range(0, width, LANES):
            deviation = load(x, k) - mean
            squares += deviation * deviation
        scale = splat(1 / np.sqrt(total(squares) / width + job.epsilon))
        for k in range(0, width, LANES):
            y = (load(x, k) - mean) * scale * load(gain, k)
            store(out, k, y + load(bias, k) if has_bias else y)
