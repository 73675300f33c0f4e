"""What the products in float32 and in 8 bits share: y = activation(x Wᵀ + b)"""

from typing import Any

from torch import Tensor

from heedful.kernels.activations import NAMES
from heedful.kernels.compiling import FLOATS, INT, helper, inlined
from heedful.kernels.launch import address, share
from heedful.kernels.pointers import shifted
from heedful.kernels.processor import LANES
from heedful.kernels.team import MOST_CUTS
from heedful.kernels.tiles import PANEL
from heedful.kernels.vector import splat, store

WIDE = 8192  # outputs, as over a vocabulary: each part takes its own columns of many rows
BAND = 400  # rows that repay a pass of their own over the weights
PRODUCT = {
    "x": FLOATS,
    "x_stride": INT,
    "rows": INT,
    "depth": INT,
    "width": INT,
    "out": FLOATS,
    "out_stride": INT,
    "bias": FLOATS,
    "has_bias": INT,
    "activation": INT,
}


def launch_product(
    product: Any,
    x: Tensor,
    depth: int,
    width: int,
    bias: Tensor | None,
    activation: str | None,
    *weights: int,
    cuts: int,
) -> Tensor:
    rows, padded = x.shape[0], -(-width // PANEL) * PANEL
    out = x.new_empty((rows, padded))
    product(
        *(address(x, rows, depth), x.stride(0), rows, depth, width, out.data_ptr(), padded),
        *(address(bias, width), bias is not None, NAMES.index(activation), *weights),
        work=rows * depth * width,
        cuts=MOST_CUTS if width >= WIDE else cuts,
    )
    return out if padded == width else out[:, :width]


@helper
def portion(job: Any, part: int, parts: int, least: int) -> tuple[int, int, int, int]:
    """A part's rows and columns. The rows are divided only as far as `least` at a time."""
    bands, least = parts, max(least, BAND) if job.width >= WIDE else least
    while bands > 1 and (job.rows < least * bands or parts % bands):
        bands -= 1
    spans = parts // bands
    rows, panels = (
        share(job.rows, part // spans, bands),
        share(job.out_stride // PANEL, part % spans, spans),
    )
    end = rows.stop if len(panels) else rows.start
    return rows.start, end, panels.start * PANEL, panels.stop * PANEL


@inlined
def panel_bias(job: Any, panel: int, space: Any) -> Any:
    """One panel's biases. They are copied if the panel is the last and partial, or has none."""
    if job.has_bias and panel + PANEL <= job.width:
        return shifted(job.bias, panel)
    for k in range(0, PANEL, LANES):
        store(space, k, splat(0.0))
    for k in range(job.width - panel if job.has_bias else 0):
        space[k] = job.bias[panel + k]
    return space
