"""A loaded checkpoint: the module, its tokenizers and its settings."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from heedful import kernels, limits
from heedful.checkpoints.files import find
from heedful.checkpoints.foreign import describe_foreign, foreign_module
from heedful.checkpoints.kinds import DecodingSettings, Settings, require_kind
from heedful.checkpoints.memory import releasing, trim
from heedful.checkpoints.pictures import load_pictures
from heedful.checkpoints.pooling import Pooling, load_pooling, model_folder
from heedful.checkpoints.saved import Description, is_saved, read_description, read_module
from heedful.checkpoints.tokenizers import load_tokenizers
from heedful.errors import HeedfulError, require_choice
from heedful.model import PRESETS, Config, Transformer, quantize
from heedful.model.layers import device_of
from heedful.text.images import NoText, Pictures
from heedful.text.tokenizer import Tokenizer


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    precision: str
    module: Transformer = field(repr=False)
    tokenizer: Tokenizer = field(repr=False)
    target_tokenizer: Tokenizer = field(repr=False)  # for the decoder; mostly the same object
    settings: dict[str, Any] = field(repr=False)  # config.json
    generation: dict[str, Any] = field(repr=False)  # the checkpoint's decoding settings
    languages: tuple[str | None, str | None] = field(repr=False)  # that a translator names
    pooling: Pooling = field(repr=False, default_factory=Pooling)
    pictures: Pictures | None = field(repr=False, default=None)  # if it reads those and not text

    @property
    def config(self) -> Config:
        return self.module.config

    @property
    def start(self) -> int:
        """The token that a decoder reads first, when it has no prompt."""
        own = self.generation.get("decoder_start_token_id") if self.config.encoder_layers else None
        token: Any = self.generation.get("bos_token_id") if own is None else own
        size = self.config.decoder_vocabulary or self.config.vocabulary
        if not isinstance(token, int) or not 0 <= token < size:
            raise HeedfulError(f"{self.name} names no token to start from.")
        return token

    @property
    def device(self) -> torch.device:
        return device_of(self.module)


def load(
    name: str | os.PathLike[str],
    *,
    precision: str = "float32",
    device: str = "auto",
    threads: int | None = None,
    revision: str | None = None,
) -> Model:
    """Open a checkpoint by its Hugging Face name or its folder.

    `precision` is "float32", "int8" for speed on a CPU, or "bfloat16" for speed on a GPU. `device`
    "auto" takes a CUDA GPU if there is one. `threads` applies to the whole process, as
    `torch.set_num_threads` does.
    """
    if not isinstance(name, str | os.PathLike) or not (name := os.fspath(name)):
        raise HeedfulError(f"A model is named by a Hugging Face name or a folder, not by {name!r}.")
    require_choice("precision", precision, ("float32", "int8", "bfloat16"))
    limits.require_threads(threads)
    if name in PRESETS and not name.startswith("gpt2") and not Path(name).exists():
        raise HeedfulError(f"{name} is a preset: a shape without weights. Name a checkpoint.")
    place = choose_device(device, precision)
    kernels.use_threads(threads)
    top = find(name, revision)
    folder = model_folder(top)
    description = describe(folder)
    if is_saved(folder):
        module = read_module(folder, description.config)
    else:
        module = foreign_module(name, folder, description, precision == "int8")
    module = (
        quantize(module, releasing(module.parameters()))
        if precision == "int8"
        else module.to(place, getattr(torch, precision))
    )
    model = from_description(name, folder, description, module)
    trim()
    return replace(model, precision=precision, pooling=load_pooling(top))


def describe(folder: Path) -> Description:
    """What a checkpoint says of itself, without reading its weights."""
    described = read_description(folder) if is_saved(folder) else describe_foreign(folder)
    require_kind(described, Description, folder)
    require_kind(described.settings, Settings, folder)
    require_kind(described.generation, DecodingSettings, folder)
    return described


def from_description(name: str, folder: Path, described: Description, module: Transformer) -> Model:
    pictures = load_pictures(folder, described.config) if described.config.patch_size else None
    reader, writer = (
        (NoText(name),) * 2 if pictures else load_tokenizers(folder, described.tokenizer)
    )
    writer.limit = described.config.decoder_vocabulary or described.config.vocabulary
    reader.limit = described.config.vocabulary
    settings = described.settings, described.generation, described.languages
    return Model(name, "float32", module, reader, writer, *settings, pictures=pictures)


def choose_device(name: str, precision: str) -> torch.device:
    if name == "auto":
        name = "cuda" if precision != "int8" and torch.cuda.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=name)
        device, _ = probe.device, probe.item()
    except Exception:  # each backend fails in its own way
        raise HeedfulError(f"PyTorch has no device {name!r} here. Try auto or cpu.") from None
    if precision == "int8" and device.type != "cpu":
        raise HeedfulError(f"int8 runs on the CPU, not on {name}. Use bfloat16 there.")
    return device
