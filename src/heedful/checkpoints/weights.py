"""Reading a checkpoint's tensors, and giving each its place in the model."""

import pickle
import re
import zipfile
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from heedful.checkpoints.families.family import Family, matches
from heedful.checkpoints.files import WEIGHTS, inside, read_json, reading
from heedful.checkpoints.memory import releasing
from heedful.checkpoints.repack import repack
from heedful.checkpoints.saved import with_weights
from heedful.errors import HeedfulError, listing
from heedful.model import Config, Transformer

Weights = dict[str, Tensor]


def read_weights(folder: Path) -> Weights:
    """All the tensors, memory-mapped where the format allows it."""
    path = next((folder / name for name, _ in WEIGHTS if (folder / name).exists()), None)
    if path is None:
        raise HeedfulError(f"{folder} has no weights: no model.safetensors or pytorch_model.bin.")
    if path.suffix != ".json":
        return _read_file(path)
    with reading(path):
        shards = sorted(set(read_json(path)["weight_map"].values()))
        return {k: v for shard in shards for k, v in _read_file(inside(folder, shard)).items()}


def _read_file(path: Path) -> Weights:
    with reading(path):
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        zipped = zipfile.is_zipfile(path)
        try:
            weights = torch.load(
                path if zipped else repack(path), "cpu", weights_only=True, mmap=zipped
            )
        except pickle.UnpicklingError:
            weights = None
        if not isinstance(weights, dict) or not all(map(torch.is_tensor, weights.values())):
            raise HeedfulError(f"{path} holds something other than tensors, so it is not opened.")
        return weights


def standardise(weights: Weights, family: Family, config: Config) -> Weights:
    """One name for each weight: no prefix, no old spelling, no copies."""
    named = {}
    for name, tensor in weights.items():
        name = name.removeprefix(family.prefix)
        named[re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))] = tensor
    if config.decoder_vocabulary:  # each stack has its own embeddings, even if they are saved once
        own = {copy: named[name] for copy, name in family.copies.items() if name in named}
        return own | {k: v for k, v in named.items() if k not in family.copies.values()}
    for copy, original in family.copies.items():
        if copy in named and torch.equal(named.setdefault(original, named[copy]), named[copy]):
            del named[copy]
    return named


def assemble(
    config: Config, weights: Weights, family: Family, name: str, raw: bool = False
) -> Transformer:
    """A model in which every parameter comes from `weights`, and every weight is accounted for."""
    if config.encoder_layers + config.decoder_layers > len(weights):
        raise HeedfulError(f"The config.json of {name} claims more layers than it has weights.")
    with torch.device("meta"):
        module = Transformer(config)
    shapes = {ours: parameter.shape for ours, parameter in module.named_parameters()}
    needed = {source for ours in shapes for source in family.sources(ours, config)}
    missing = {source for source in needed - set(weights) if source not in family.zero_if_absent}
    extra = {source for source in set(weights) - needed if not matches(source, family.spare)}
    if missing or extra:
        problems = [
            ("lacks the weights", missing),
            ("has weights with no place in the model:", extra),
        ]
        found = " and ".join(f"{text} {listing(names)}" for text, names in problems if names)
        raise HeedfulError(f"{name} {found}. Check that config.json belongs to these weights.")
    loaded, release = {}, releasing(weights.values())
    for ours, shape in shapes.items():
        loaded[ours] = family.join(ours, shape, weights, config, name)
        loaded[ours] = loaded[ours] if raw else loaded[ours].float().contiguous()
        for source in weights.keys() & family.sources(ours, config):
            if weights[source].data_ptr() != loaded[ours].data_ptr():  # it has been copied
                release(weights[source])
    return with_weights(module, loaded, raw)
