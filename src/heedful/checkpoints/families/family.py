"""What describes a family of checkpoints, and what the families have in common."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from heedful.errors import HeedfulError
from heedful.model.config import Activation, Config, Task

Settings = dict[str, Any]  # a config.json
Names = dict[str, str | tuple[str, ...]]  # ours to theirs; several of theirs are joined by rows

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
    only: Settings = field(default_factory=dict)  # options of which one value is implemented
    copies: dict[str, str] = field(default_factory=dict)  # second names of tied weights
    spare: tuple[str, ...] = ()  # patterns for buffers, and for heads that no task reads
    zero_if_absent: tuple[str, ...] = ()
    transposed: bool = False  # the blocks' matrices are stored [inputs, outputs]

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
            shared["labels"] = tuple(
                numbered[i] if numbered else f"LABEL_{i}" for i in range(count)
            )
        shared["output_bias"] = task != "generate"
        return Config(**shared | self.config(settings, task))

    def _declared_task(self, settings: Settings) -> Task | None:
        name = (settings.get("architectures") or ["Model"])[0]
        task = next((task for end, task in _TASKS.items() if name.endswith(end)), self.default_task)
        known = name.endswith(("Model", *_TASKS))
        if not known or (task is not None and task not in self.heads):
            raise HeedfulError(f"The architecture {name} is not implemented.")
        return task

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
