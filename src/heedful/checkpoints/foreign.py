"""A checkpoint in the layout of `transformers`, read through its family."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from heedful.checkpoints.families import family_of
from heedful.checkpoints.families.family import Family
from heedful.checkpoints.files import read_json, reading
from heedful.checkpoints.saved import Description
from heedful.checkpoints.weights import Weights, assemble, read_weights, standardise
from heedful.errors import HeedfulError
from heedful.model import Config, Transformer


def describe_foreign(folder: Path) -> Description:
    path = folder / "config.json"
    if not path.exists():
        raise HeedfulError(f"{folder} is not a checkpoint: it has no config.json.")
    settings, spoken = read_json(path), read_json(folder / "tokenizer_config.json")
    with reading(path):
        family = family_of(settings)
        return Description(
            family.translate(settings),
            settings.get("tokenizer_class") or family.tokenizer,
            settings,
            _generation(folder, settings),
            (spoken.get("source_lang"), spoken.get("target_lang")),
        )


def foreign_module(name: str, folder: Path, description: Description, raw: bool) -> Transformer:
    settings, family = description.settings, family_of(description.settings)
    weights = standardise(read_weights(folder), family, description.config)
    return assemble(
        _match_head(description.config, settings, weights, family), weights, family, name, raw
    )


def _match_head(
    config: Config, settings: dict[str, Any], weights: Weights, family: Family
) -> Config:
    """Configs often name the class that pre-trained an encoder, even if its head was dropped."""
    if config.task in ("fill", None) and "fill" in family.heads:
        names = [
            f"{n}.{leaf}" for n in family.heads["fill"].values() for leaf in ("weight", "bias")
        ]
        config = family.translate(settings, "fill" if weights.keys() & names else None)
    if config.predicts_tokens:
        (output,) = family.sources("head.output.weight", config)
        (embedding,) = family.sources("decoder_embedding.weight", config)
        if output in weights and config.tied:
            shared = torch.equal(weights.setdefault(embedding, weights[output]), weights[output])
            if not shared:
                return replace(config, tied=False)
            del weights[output]
    return config


def _generation(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Older checkpoints keep their decoding settings in config.json."""
    own = read_json(folder / "generation_config.json")
    tokens = ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")
    merged = {key: settings.get(key) for key in tokens}
    return merged | {key: value for key, value in (own or settings).items() if value is not None}
