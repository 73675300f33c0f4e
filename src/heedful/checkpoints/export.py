"""Writing a fine-tuned model back in its family's own layout, for `transformers` and others."""

import json
import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torch import Tensor

from heedful.checkpoints import saved
from heedful.checkpoints.families import family_of
from heedful.checkpoints.families.family import Family
from heedful.checkpoints.files import TOKENIZER_FILES
from heedful.errors import HeedfulError
from heedful.model import Config, Transformer

_GENERATION = re.compile(  # what config.json held before there was a generation_config.json
    r".*_token_id|num_beams|(min|max)_(length|new_tokens)|.*_penalty|early_stopping|do_sample|top_[kp]"
    r"|temperature|no_repeat_ngram_size|bad_words_ids|.*suppress_tokens|renormalize_logits"
)


def export(model: str | os.PathLike[str], *, out: str | os.PathLike[str]) -> Path:
    """Write the model in the folder `model` as a Hugging Face checkpoint, in a new folder."""
    folder, target = Path(os.path.expanduser(model)), Path(os.path.expanduser(out))
    if not saved.is_saved(folder):
        raise HeedfulError(f"{folder} is not a folder that `heedful train` wrote.")
    description = saved.read_description(folder)
    if "model_type" not in description.settings:
        raise HeedfulError(
            f"{folder} was trained from nothing, in a shape that `transformers` has no class for. "
            "Only a model that was fine-tuned from one of its checkpoints can be exported."
        )
    config, family = description.config, family_of(description.settings)
    weights = _their_weights(saved.read_module(folder, config), family)
    files = {"config.json": _their_config(description.settings, config, family)}
    if config.task == "generate":
        files["generation_config.json"] = {
            k: v
            for k, v in description.generation.items()
            if _GENERATION.fullmatch(k) and v is not None
        }
    _write(target, weights, [folder / name for name in TOKENIZER_FILES], files)
    return target


def _write(
    target: Path, weights: dict[str, Tensor], copied: list[Path], files: dict[str, Any]
) -> None:
    """All or nothing, so that the same command can be given again."""
    with ExitStack() as undo:

        def new(name: str) -> Path:
            undo.callback((target / name).unlink, missing_ok=True)
            return target / name

        try:
            target.mkdir(parents=True, exist_ok=True)
            if any(target.iterdir()):
                raise HeedfulError(f"{target} is not empty. Choose another --out.")
            saved.write_tensors(new(saved.WEIGHTS), weights, {})
            for path in filter(Path.exists, copied):
                shutil.copyfile(path, new(path.name))
            for name, contents in files.items():
                new(name).write_text(json.dumps(contents, indent=2) + "\n", "utf-8")
        except OSError as error:
            raise HeedfulError(f"Cannot write {target}: {error.strerror}.") from None
        undo.pop_all()


def _their_weights(module: Transformer, family: Family) -> dict[str, Tensor]:
    """The family's table of names, read the other way."""
    weights, config = {}, module.config
    bare = config.task == "generate" and not config.scale_scores  # T5 has no prefix in that class
    for ours, parameter in module.named_parameters():
        for name, part in family.split(ours, parameter.detach(), config).items():
            inner = not bare and (not ours.startswith("head.") or name.startswith("pooler."))
            weights[family.prefix * inner + name] = part.clone()
    weights |= {family.prefix + name: tensor for name, tensor in family.computed(config).items()}
    for copy, original in family.copies.items():
        if original in weights and original.endswith(".bias"):  # the copy is the one that is read
            weights[copy] = weights[original].clone()
    return weights


def _their_config(base: dict[str, Any], config: Config, family: Family) -> dict[str, Any]:
    stale = ("num_labels", "_num_labels", "id2label", "label2id", "torch_dtype")
    settings = {
        key: value
        for key, value in base.items()
        if key not in stale
        and (not _GENERATION.fullmatch(key) or re.fullmatch("(?!forced).*_id", key))
    }
    settings |= {"architectures": [family.architecture(base, config.task)], "dtype": "float32"}
    if config.predicts_tokens and not config.tied:
        settings["tie_word_embeddings"] = False
    if config.labels:
        settings["id2label"] = dict(enumerate(config.labels))
        settings["label2id"] = {label: index for index, label in enumerate(config.labels)}
    return settings
