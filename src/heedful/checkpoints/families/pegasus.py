"""PEGASUS (Zhang et al. 2020): BART's names, with sinusoids and the norms before the sublayers."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from heedful.checkpoints.families import bart
from heedful.checkpoints.families.family import Settings
from heedful.model import sinusoids
from heedful.model.config import Config, Task

_SIDES = ("encoder", "decoder")


def _config(settings: Settings, task: Task | None) -> dict[str, Any]:
    own = dict(positions="sinusoidal", position_offset=0, embedding_norm=False, pre_norm=True)
    return bart.config(settings, task) | own


def _position_tables(config: Config) -> dict[str, Tensor]:
    positions = torch.arange(config.context)
    return {f"{side}.embed_positions.weight": sinusoids(positions, config.width) for side in _SIDES}


FAMILY = replace(
    bart.FAMILY,
    config=_config,
    tokenizer="Pegasus",
    only={},
    body=bart.FAMILY.body | {f"{side}.final_norm": f"{side}.layer_norm" for side in _SIDES},
    heads={"generate": bart.FAMILY.heads["generate"]},
    spare=("*coder.embed_positions.weight",),
    computed=_position_tables,
)
