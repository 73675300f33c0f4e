"""What describes a family of checkpoints, and what the families have in common."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Any, Literal

import torch
from torch import Tensor

from heedful import limits
from heedful.errors import HeedfulError
from heedful.model.config import Activation, Config, Task

Settings = dict[str, Any]  # a config.json
Names = dict[str, str | tuple[str, ...]]  # ours to theirs; several of theirs are joined by rows
Shapes = dict[str, tuple[int, ...]]  # by patterns for their names

_TASKS: dict[str, Task | None] = {  # by how the class in "architectures" ends
    "ForSequenceClassification": "classify",
    "ForTokenClassification": "tag",
    "ForQuestionAnswering": "answer",
    "ForMaskedLM": "fill",
    "ForPreTraining": "fill",
    "ForConditionalGeneration": "generate",
    "WithLMHeadModel": "generate",
    "EncoderModel": None,
}
_CLASSES = {task: end for end, task in reversed(_TASKS.items())}  # the first of each task
_ACTIVATIONS: dict[str, Activation] = {
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_accurate"), "gelu_tanh"),
    **dict.fromkeys(("silu", "swish"), "silu"),
    "relu": "relu",
    "tanh": "tanh",
}
_NEVER = ("auto_map", "quantization_config", "pruned_heads", "is_decoder", "add_cross_attention")


@dataclass(frozen=True, kw_only=True)
class Family:
    config: Callable[[Settings, Task | None], dict[str, Any]]  # arguments for Config
    tokenizer: str  # the kind to use when the checkpoint names none
    prefix: str  # that its weights' names may start with
    body: Names  # of modules or parameters; {n} is the number of a block
    heads: dict[Task, Names]
    default_task: Task | None = None  # for a class that names no head
    classes: dict[Task, str] = field(default_factory=dict)  # endings of its own, as in _TASKS
    only: Settings = field(default_factory=dict)  # options of which one value is implemented
    copies: dict[str, str] = field(default_factory=dict)  # second names of tied weights
    spare: tuple[str, ...] = ()  # patterns for buffers, and for heads that no task reads
    zero_if_absent: tuple[str, ...] = ()
    transposed: tuple[str, ...] = ()  # patterns for matrices that are stored [inputs, outputs]
    shapes: Callable[[Config], Shapes] = lambda config: {}  # of those stored with other axes
    computed: Callable[[Config], dict[str, Tensor]] = lambda config: {}  # only export needs these

    def translate(
        self, settings: Settings, task: Task | Literal["declared"] | None = "declared"
    ) -> Config:
        for key, value in settings.items():
            if (key in _NEVER and value) or (
                value is not None and value != self.only.get(key, value)
            ):
                raise HeedfulError(
                    f"config.json sets {key} to {value!r}, which is not implemented."
                )
        task = self._declared_task(settings) if task == "declared" else task
        shared: dict[str, Any] = {"task": task, "tied": settings.get("tie_word_embeddings", True)}
        if task in ("classify", "tag"):
            numbered = {int(i): str(name) for i, name in (settings.get("id2label") or {}).items()}
            count = len(numbered) or settings.get("num_labels") or settings.get("_num_labels", 2)
            limits.require_within(
                "The number of labels in config.json", count, limits.CONFIG["labels"]
            )
            shared["labels"] = tuple(
                numbered[i] if numbered else f"LABEL_{i}" for i in range(count)
            )
        shared["output_bias"] = task != "generate"
        return Config(**shared | self.config(settings, task))

    def _declared_task(self, settings: Settings) -> Task | None:
        name = (settings.get("architectures") or ["Model"])[0]
        tasks = {end: task for task, end in self.classes.items()} | _TASKS
        task = next((task for end, task in tasks.items() if name.endswith(end)), self.default_task)
        known = name.endswith(("Model", *tasks))
        if not known or (task is not None and task not in self.heads):
            raise HeedfulError(f"The architecture {name} is not implemented.")
        return task

    def architecture(self, settings: Settings, task: Task | None) -> str:
        """The class that opens a checkpoint with these settings, once it has this head."""
        name = (settings.get("architectures") or [settings["model_type"].title()])[0]
        stem = re.split("For|With|LMHead|DoubleHeads|MT|Encoder|Model", name)[0]
        return stem + (self.classes.get(task, _CLASSES[task]) if task else "Model")

    def sources(self, parameter: str, config: Config) -> tuple[str, ...]:
        """The names in a checkpoint of the weights that make up one of our parameters."""
        names = self.body | (self.heads[config.task] if config.task else {})
        if not config.decoder_vocabulary:
            parameter = parameter.replace("decoder_embedding", "embedding")
        elif parameter == "embedding.weight":
            parameter = "encoder_embedding.weight"
        number = re.search(r"(?<=blocks\.)\d+", parameter)
        pattern = re.sub(r"(?<=blocks\.)\d+", "{n}", parameter)
        module, _, leaf = pattern.rpartition(".")
        if config.gated and f"{module} when gated" in names:
            module += " when gated"
        theirs, suffix = (names[pattern], "") if pattern in names else (names[module], f".{leaf}")
        parts = (theirs,) if isinstance(theirs, str) else theirs
        return tuple(part.format(n=number and number.group()) + suffix for part in parts)

    def split(self, parameter: str, tensor: Tensor, config: Config) -> dict[str, Tensor]:
        """One of our parameters as the weights that a checkpoint stores."""
        weights = {}
        for name, part in self._parts(parameter, tensor, config).items():
            part = part.t() if matches(name, self.transposed) else part
            stored = (s for pattern, s in self.shapes(config).items() if fnmatch(name, pattern))
            weights[name] = part.reshape(next(stored, part.shape))
        return weights

    def join(
        self, parameter: str, shape: torch.Size, weights: dict[str, Tensor], config: Config, of: str
    ) -> Tensor:
        """The reverse of `split`, for the weights `of` some checkpoint."""
        empty, parts = torch.empty(shape, device="meta"), []
        stored = self.split(parameter, empty, config)
        for name, ours in self._parts(parameter, empty, config).items():
            part = weights[name] if name in weights else torch.zeros(stored[name].shape)
            if part.shape != stored[name].shape or not part.is_floating_point():
                raise HeedfulError(
                    f"In {of}, {name} is {part.dtype} {tuple(part.shape)}, but config.json "
                    f"calls for floats {tuple(stored[name].shape)}."
                )
            turned = matches(name, self.transposed)
            parts.append(part.reshape(ours.t().shape).t() if turned else part.reshape(ours.shape))
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _parts(self, parameter: str, tensor: Tensor, config: Config) -> dict[str, Tensor]:
        names = self.sources(parameter, config)
        sizes = [len(tensor) // len(names)] * len(names)
        if config.key_heads and len(names) == 3:  # fewer keys and values than queries
            sizes = [n * config.head_size for n in (config.heads, *[config.key_heads] * 2)]
        return dict(zip(names, tensor.split(sizes), strict=True))


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def within(ours: str, theirs: str, names: Names) -> Names:
    """A table of names, each side under a prefix."""
    return {
        ours + key: theirs + value if isinstance(value, str) else tuple(theirs + v for v in value)
        for key, value in names.items()
    }


def activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise HeedfulError(f"config.json names the activation {name!r}, which is not implemented.")
    return _ACTIVATIONS[name]
