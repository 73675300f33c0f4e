"""How a sentence-transformers checkpoint turns hidden states into one vector."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from heedful.checkpoints.files import inside, read_json, reading
from heedful.checkpoints.kinds import require_kind
from heedful.checkpoints.weights import read_weights
from heedful.errors import HeedfulError, require_choice
from heedful.model import Linear


def _later_count_more(x: Tensor) -> Tensor:
    weights = torch.arange(1, len(x) + 1, dtype=x.dtype, device=x.device)
    return weights @ x / weights.sum()


MODES: dict[str, Callable[[Tensor], Tensor]] = {  # [tokens, width] to [width]
    "cls": lambda x: x[0],
    "max": lambda x: x.amax(0),
    "mean": lambda x: x.mean(0),
    "mean_sqrt_len_tokens": lambda x: x.sum(0) / len(x) ** 0.5,
    "weightedmean": _later_count_more,
    "lasttoken": lambda x: x[-1],
}
_FLAGS = {"cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens"}
_FLAGS |= {"weightedmean": "weightedmean_tokens"}
_ACTIVATIONS: dict[str, Any] = {"Identity": None, "Tanh": "tanh", "ReLU": "relu", "GELU": "gelu"}


class Normalize(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x, dim=-1)


@dataclass(frozen=True)
class Pooling:
    """The mean of the tokens, unless the checkpoint says otherwise."""

    modes: tuple[str, ...] = ("mean",)  # their results are joined
    then: nn.Sequential = field(default_factory=nn.Sequential)  # on [texts, width], on the CPU
    window: int | None = None  # the longest input that it was trained on
    lower_case: bool = False
    prompt: str = ""  # goes before every text


def model_folder(folder: Path) -> Path:
    """Where the Transformer's own files are: older checkpoints keep them in a subfolder."""
    with reading(folder / "modules.json"):
        modules = read_json(folder / "modules.json", list)
        return inside(folder, modules[0]["path"]) if modules else folder


def load_pooling(folder: Path) -> Pooling:
    modules = read_json(folder / "modules.json", list)
    if not modules:
        return Pooling()
    modes, then = ["mean"], nn.Sequential()
    whole = read_json(folder / "config_sentence_transformers.json")
    with reading(folder / "modules.json"):
        prompt = whole.get("prompts", {}).get(whole.get("default_prompt_name"), "")
        for module in modules[1:]:
            kind, path = module["type"].rpartition(".")[2], inside(folder, module["path"])
            settings = read_json(path / "config.json")
            if kind == "Pooling":
                if not settings:
                    raise HeedfulError(
                        f"{path / 'config.json'} is missing, so the pooling is unknown."
                    )
                if prompt and not settings.get("include_prompt", True):
                    raise HeedfulError(
                        f"{folder} sets include_prompt false, which is not implemented."
                    )
                flagged = [m for m in MODES if settings.get(f"pooling_mode_{_FLAGS.get(m, m)}")]
                chosen = settings.get("pooling_mode") or flagged or "mean"
                modes = [chosen] if isinstance(chosen, str) else chosen
                for mode in modes:
                    require_choice("pooling_mode", mode, MODES)
            elif kind == "Dense" and not settings.get("use_residual"):
                then.append(_dense(path, settings))
            elif kind == "Normalize":
                then.append(Normalize())
            else:
                raise HeedfulError(
                    f"{folder} uses the module {module['type']}, which is not implemented."
                )
    text = read_json(model_folder(folder) / "sentence_bert_config.json")
    limit = read_json(model_folder(folder) / "tokenizer_config.json").get("model_max_length")
    window = text.get("max_seq_length") or limit
    require_kind(window, float | None, folder, "the longest input")
    require_kind(prompt, str, folder, "the prompt")
    return Pooling(
        tuple(modes), then, window and int(window), bool(text.get("do_lower_case")), prompt
    )


def _dense(folder: Path, settings: dict[str, Any]) -> Linear:
    name = settings.get("activation_function", "Tanh").rpartition(".")[2]  # looked up, not imported
    require_choice("activation_function", name, _ACTIVATIONS)
    sizes = settings["in_features"], settings["out_features"]
    with torch.device("meta"):
        layer = Linear(*sizes, settings.get("bias", True), _ACTIVATIONS[name])
    weights = {key.removeprefix("linear."): x.float() for key, x in read_weights(folder).items()}
    layer.load_state_dict(weights, assign=True)
    return layer
