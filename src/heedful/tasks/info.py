"""A model's shape, size and cost, from its config alone."""

import os
from dataclasses import dataclass
from pathlib import Path

import torch

from heedful.baselines import PredecessorConfig, SourceAttention, build
from heedful.checkpoints.files import find
from heedful.checkpoints.model import Model, describe
from heedful.checkpoints.pooling import model_folder
from heedful.model import PRESETS, Linear, MultiHeadAttention


@dataclass(frozen=True)
class Info:
    name: str
    architecture: str  # transformer, or one of its predecessors
    arrangement: str
    task: str | None
    labels: tuple[str, ...]
    encoder_layers: int
    decoder_layers: int
    width: int
    heads: int
    feed_forward: int | None
    cell: str | None
    kernel: int | None
    vocabulary: int
    context: int
    positions: str
    score: str | None
    window: int | None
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
        module = build(config)
    layers = list(module.modules())
    attentions = [x.shape for x in layers if isinstance(x, MultiHeadAttention | SourceAttention)]
    stacks = [side for side in ("encoder", "decoder") if hasattr(module, side)]
    shape = "task labels encoder_layers decoder_layers width vocabulary context window"
    older = config if isinstance(config, PredecessorConfig) else None
    scaled = "scaled-" * (config.score == "dot" and config.scale_scores)
    return Info(
        name=name,
        architecture=older.architecture if older else "transformer",
        arrangement="-".join(stacks or ["embeddings"]) + "-only" * (len(stacks) < 2),
        **{key: getattr(config, key) for key in shape.split()},
        heads=config.heads if attentions else 0,
        feed_forward=None if older else config.feed_forward,
        cell=older.cell if older and older.architecture != "conv" else None,
        kernel=older.kernel if older and older.architecture == "conv" else None,
        positions=config.positions,
        score=scaled + config.score if attentions else None,
        parameters=sum(parameter.numel() for parameter in module.parameters()),
        flops_per_token=sum(
            2 * layer.weight.numel() for layer in layers if isinstance(layer, Linear)
        ),
        attention_flops_per_key=sum(4 * heads * size for heads, size in attentions),
    )
