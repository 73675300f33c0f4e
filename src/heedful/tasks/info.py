"""A model's shape, size and cost, from its config alone."""

import os
from dataclasses import dataclass
from pathlib import Path

import torch

from heedful.checkpoints.files import find
from heedful.checkpoints.model import Model, describe
from heedful.checkpoints.pooling import model_folder
from heedful.model import PRESETS, Linear, MultiHeadAttention, Transformer


@dataclass(frozen=True)
class Info:
    name: str
    arrangement: str
    task: str | None
    labels: tuple[str, ...]
    encoder_layers: int
    decoder_layers: int
    width: int
    heads: int
    feed_forward: int
    vocabulary: int
    context: int
    positions: str
    parameters: int
    flops_per_token: int  # two for each weight that one token is multiplied by, in every stack
    attention_flops_per_key: int  # and this many more for each token that it attends to


def info(model: Model | str | os.PathLike[str], *, revision: str | None = None) -> Info:
    """Describe a loaded model, a checkpoint or a preset. No weights are downloaded."""
    name = model.name if isinstance(model, Model) else str(model)
    if isinstance(model, Model):
        config = model.config
    elif name in PRESETS and not Path(name).exists():
        config = PRESETS[name]
    else:
        config = describe(model_folder(find(name, revision, weights=False))).config
    with torch.device("meta"):
        module = Transformer(config)
    layers = list(module.modules())
    attentions = [layer.shape for layer in layers if isinstance(layer, MultiHeadAttention)]
    stacks = [side for side in ("encoder", "decoder") if hasattr(module, side)]
    shape = "task labels encoder_layers decoder_layers width heads feed_forward vocabulary context"
    return Info(
        name=name,
        arrangement="encoder-decoder" if len(stacks) == 2 else f"{stacks[0]}-only",
        **{key: getattr(config, key) for key in shape.split()},
        positions=config.positions,
        parameters=sum(parameter.numel() for parameter in module.parameters()),
        flops_per_token=sum(
            2 * layer.weight.numel() for layer in layers if isinstance(layer, Linear)
        ),
        attention_flops_per_key=sum(4 * heads * size for heads, size in attentions),
    )
