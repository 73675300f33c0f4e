"""The format in which Heedful saves the models that it trains. docs/format.md describes it."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from heedful.baselines import PredecessorConfig, build
from heedful.checkpoints.files import read_json, reading
from heedful.errors import HeedfulError
from heedful.model import Config, Transformer

FORMAT = 1
DESCRIPTION, WEIGHTS = "heedful.json", "model.safetensors"


@dataclass(frozen=True)
class Description:
    """All of a model but its weights and its tokenizer's files."""

    config: Config
    tokenizer: str  # the kind to assume if tokenizer_config.json names none
    settings: dict[str, Any]  # for the jobs; a fine-tuned model's include its base's config.json
    generation: dict[str, Any]
    languages: tuple[str | None, str | None] = (None, None)


def is_saved(folder: Path) -> bool:
    return os.path.exists(folder / DESCRIPTION)  # which does not raise on an impossible name


def read_versioned(path: Path) -> dict[str, Any]:
    contents = read_json(path)
    if (version := contents.pop("format", None)) != FORMAT:
        raise HeedfulError(
            f"{path} has format {version}, and this release reads {FORMAT}. Upgrade Heedful."
        )
    return contents


def write_versioned(path: Path, contents: dict[str, Any]) -> None:
    with atomically(path) as partial:
        partial.write_text(json.dumps({"format": FORMAT, **contents}, indent=2) + "\n", "utf-8")


def read_description(folder: Path) -> Description:
    fields = read_versioned(folder / DESCRIPTION)
    with reading(folder / DESCRIPTION):
        kind = PredecessorConfig if "architecture" in fields["config"] else Config
        config = kind(**fields["config"] | {"labels": tuple(fields["config"]["labels"])})
        fields |= {"config": config, "languages": tuple(fields["languages"])}
        return Description(**fields)


def write_description(folder: Path, description: Description) -> None:
    write_versioned(folder / DESCRIPTION, asdict(description))


def read_module(folder: Path, config: Config) -> Transformer:
    if not (folder / WEIGHTS).exists():
        raise HeedfulError(f"{folder} has no weights yet. Go on training it with --resume.")
    with reading(folder / WEIGHTS), torch.device("meta"):
        return with_weights(build(config), safetensors.torch.load_file(folder / WEIGHTS))


def with_weights(module: Transformer, weights: dict[str, Tensor], raw: bool = False) -> Transformer:
    """Give an empty module these tensors, one for each of its distinct parameters.

    `raw` leaves their types and strides as they are, for `quantize` to read them piece by piece.
    """
    names = {id(parameter): name for name, parameter in module.named_parameters()}
    if odd := weights.keys() ^ names.values():
        raise ValueError(f"its weights and its config disagree about {min(odd)}")
    loaded = {
        name: torch.nn.Parameter(x if raw else x.float().contiguous())
        for name, x in weights.items()
    }
    places = module.named_parameters(remove_duplicate=False)  # so that tied ones stay tied
    module.load_state_dict({name: loaded[names[id(empty)]] for name, empty in places}, assign=True)
    return module.eval()


def write_tensors(path: Path, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
    """`notes` travel in the same file, so that the two cannot come apart."""
    with atomically(path) as partial:
        metadata = {"format": "pt", "heedful": json.dumps({"format": FORMAT, **notes})}
        safetensors.torch.save_file(
            {k: x.contiguous() for k, x in tensors.items()}, partial, metadata
        )


def read_notes(path: Path) -> dict[str, Any]:
    with reading(path), safetensors.safe_open(path, "pt") as file:
        return json.loads(file.metadata()["heedful"])


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` only once it is whole and on the disk."""
    folder = path.with_name(f".{path.name}.saving")  # it takes safetensors' own temporary file too
    partial = folder / path.name
    try:
        folder.mkdir(exist_ok=True)
        partial.touch()
        mode = partial.stat().st_mode  # the user's usual permissions, which safetensors narrows
        yield partial
        partial.chmod(mode)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, safetensors.SafetensorError) as error:
        reason = getattr(error, "strerror", None) or error
        raise HeedfulError(
            f"Cannot write {path}: {reason}. What was saved before is intact."
        ) from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)
