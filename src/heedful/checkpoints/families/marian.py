"""Marian (Junczys-Dowmunt et al. 2018), as in OPUS-MT: BART's names, the paper's model."""

from dataclasses import replace
from typing import Any

from heedful.checkpoints.families import bart
from heedful.checkpoints.families.family import Settings
from heedful.model.config import Task


def _config(settings: Settings, task: Task | None) -> dict[str, Any]:
    config = bart.config({"vocab_size": 58_101} | settings, task)
    if not settings.get("share_encoder_decoder_embeddings", True):
        config["decoder_vocabulary"] = settings.get("decoder_vocab_size") or config["vocabulary"]
    return config | {"positions": "sinusoidal", "position_offset": 0, "embedding_norm": False}


FAMILY = replace(
    bart.FAMILY,
    config=_config,
    tokenizer="Marian",
    classes={"generate": "MTModel"},
    heads={"generate": bart.FAMILY.heads["generate"]},
    spare=("*coder.embed_positions.weight",),
)
