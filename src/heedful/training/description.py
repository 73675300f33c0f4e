"""Describing the model to be trained: its head, its shape and its settings."""

from dataclasses import replace
from typing import Any

from heedful.baselines import PredecessorConfig
from heedful.checkpoints.families import family_of
from heedful.checkpoints.model import Model
from heedful.checkpoints.saved import Description
from heedful.errors import HeedfulError
from heedful.evaluation.puzzles import PRETEXTS
from heedful.model import PRESETS, Config
from heedful.text.tokenizer import Tokenizer
from heedful.training.choices import WORD_TASKS
from heedful.training.objectives import Objective
from heedful.training.recipes import Plan
from heedful.training.vocabulary import END, START

_HIDDEN = {"fill": "gelu", "classify": "tanh"}  # the activation of a new head's hidden layer


def describe_fresh(
    objective: type[Objective],
    plan: Plan,
    labels: tuple[str, ...],
    tokenizer: Tokenizer,
    vocabulary: int,
) -> Description:
    """All but its shape, which depends on the size of the tokenised data."""
    usual = (
        PRESETS[plan["preset"]]
        if "preset" in plan
        else Config(bias=plan.get("recipe") == "classic")
    )
    config = replace(
        usual,
        vocabulary=vocabulary,
        encoder_layers=int("encoder" in objective.stacks),
        decoder_layers=int("decoder" in objective.stacks),
        context=plan["context"],
        segments=2 if objective.stacks == ("encoder",) else 0,
        tied=plan.get("tokenizer") != "char",
        **_head(objective, labels),
    )
    config = replace(config, **objective.shape)
    generation = {"eos_token_id": tokenizer.controls.get(END, tokenizer.unknown)}
    if objective.stacks:
        generation["bos_token_id"] = tokenizer.encode("\n")[-1]
    if config.encoder_layers and config.decoder_layers:
        generation |= {"decoder_start_token_id": tokenizer.controls[START], "num_beams": 4}
    return Description(config, "PreTrainedTokenizerFast", _pretext(plan, config), generation)


def _pretext(plan: Plan, config: Config) -> dict[str, Any]:
    """The settings from which `evaluate` poses the same puzzles."""
    if plan["task"] not in PRETEXTS:
        return {}
    posed = {"task": plan["task"], "context": min(plan["context"], config.context)}
    return {"pretext": posed | ({"window": plan["window"]} if plan["task"] in WORD_TASKS else {})}


def with_shape(config: Config, plan: Plan) -> Config:
    names = ("width", "heads", "feed_forward", "positions", "pre_norm", "dropout", "context")
    shape = {name: plan[name] for name in (*names, "residual") if name in plan}
    if score := plan.get("score"):
        shape |= {"score": score.removeprefix("scaled-"), "window": plan.get("window")}
        shape["scale_scores"] = score == "scaled-dot"
    if config.encoder_layers:
        shape["encoder_layers"] = plan["layers"]
    if config.decoder_layers:
        shape["decoder_layers"] = plan.get("decoder_layers", plan["layers"])
    if plan.get("architecture", "transformer") == "transformer":
        return replace(config, **shape)
    own = {name: plan[name] for name in ("architecture", "cell", "kernel") if name in plan}
    return PredecessorConfig.like(config, **shape, **own)


def _head(objective: type[Objective], labels: tuple[str, ...]) -> dict[str, Any]:
    # The order of sentences is learnt late. By then noise would have saturated a tanh for good.
    hidden = None if objective.fixed_labels else _HIDDEN.get(objective.head)
    return dict(
        task=objective.head,
        labels=labels,
        head_activation=hidden,
        output_bias=objective.head != "generate",
    )


def describe_tuned(
    objective: type[Objective],
    plan: Plan,
    labels: tuple[str, ...],
    base: Model,
    kind: str,
    context: int | None,
) -> Description:
    config, head = base.config, objective.head
    _require_fit(objective, base)
    if "pretext" in base.settings and head != "generate":  # its decoder served only the pretext
        config = replace(config, decoder_layers=0)
    if config.task != head and "model_type" in base.settings:
        family = family_of(base.settings)
        if head not in family.heads:
            raise HeedfulError(f"Models of {base.name}'s family cannot be trained to {head}.")
        config = family.translate(base.settings, head)
    elif config.task != head:
        config = replace(config, **_head(objective, labels))
    config = replace(config, labels=labels, dropout=plan.get("dropout", config.dropout))
    config = replace(replace(config, bottleneck=False), **objective.shape)
    if (context or 0) > config.context:
        if config.positions == "learned" or config.score == "location":
            raise HeedfulError(f"{base.name} reads at most {config.context} tokens.")
        config = replace(config, context=plan["context"])
    stale = ("problem_type", "whole_texts", "_name_or_path", "pretext")
    settings = {key: value for key, value in base.settings.items() if key not in stale}
    generation = dict(base.generation)
    if base.settings.get("whole_texts"):  # its limit came from other data
        generation.pop("max_new_tokens", None)
    return Description(config, kind, settings | _pretext(plan, config), generation, base.languages)


def _require_fit(objective: type[Objective], base: Model) -> None:
    if objective.reads_pictures != bool(base.config.patch_size):
        raise HeedfulError(
            f"{base.name} reads pictures. Train it to classify, on a folder for each class."
            if base.config.patch_size
            else f"{base.name} reads text, but the data is a folder. For text, name its files."
        )
    own = tuple(side for side in ("encoder", "decoder") if getattr(base.config, f"{side}_layers"))
    if (objective.running_text or objective.head == "generate") and own != objective.stacks:
        raise HeedfulError(f"This task needs {_a(objective.stacks)}, but {base.name} is {_a(own)}.")
    if objective.shape and "model_type" in base.settings:
        raise HeedfulError(f"Models of {base.name}'s family have no form for this task.")


def _a(stacks: tuple[str, ...]) -> str:
    kind = "-".join(stacks) or "word-vector"
    return f"{'an' if kind.startswith('e') else 'a'} {kind} model"
