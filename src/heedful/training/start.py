"""Describing the model to be trained: its labels, its head, its shape and its languages."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import langcodes
import torch

from heedful.baselines import PredecessorConfig
from heedful.checkpoints.families import family_of
from heedful.checkpoints.model import Model
from heedful.checkpoints.saved import Description
from heedful.data.labels import as_numbers, folded, match_labels
from heedful.errors import HeedfulError
from heedful.model import PRESETS, Config
from heedful.text.sentences import has_words, sentences
from heedful.text.tokenizer import Tokenizer
from heedful.training.objectives import Objective
from heedful.training.recipes import Plan
from heedful.training.survey import Survey
from heedful.training.vocabulary import END, START

_MOST_LABELS = 10_000


def choose_labels(
    survey: Survey, objective: type[Objective], base: Model | None
) -> tuple[tuple[str, ...], Plan]:
    """The model's labels: the base's own if the data uses them. A number's mean and spread too."""
    found = list(survey.labels)
    if objective.head == "classify" and (numbers := as_numbers(found)):
        values = torch.tensor(numbers, dtype=torch.float64)
        shares = torch.tensor([*survey.labels.values()], dtype=torch.float64)
        mean = values @ shares / shares.sum()
        spread = ((values - mean).square() @ shares / shares.sum()).sqrt()
        return ("score",), {"label_mean": float(mean), "label_spread": float(spread) or 1.0}
    if len(found) == 1 or len(found) > _MOST_LABELS:
        raise HeedfulError(
            f"The data has {len(found)} different labels. Choose their column with --label."
        )
    if found and base and base.config.task == objective.head and len(base.config.labels) > 1:
        try:
            matched = match_labels(found, base.config.labels)
        except HeedfulError:
            matched = {}
        named = all(a.casefold() == b.casefold() for a, b in matched.items())
        if matched and (named or len(found) == len(base.config.labels)):
            return base.config.labels, {}
    labels = sorted(found, key=lambda x: (len(x) if x.isdigit() else 0, x))
    checked = {label for example in survey.valid for label in objective.labels(example)}
    if objective.head == "tag":  # a rare tag may occur only there
        labels += sorted(x for x in checked if folded(x) not in map(folded, found))
    match_labels(checked, labels)
    return tuple(labels), {}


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
        tied=plan["tokenizer"] != "char",
        **_head(objective, labels),
    )
    start, end = tokenizer.controls[START], tokenizer.controls[END]
    generation = {"bos_token_id": tokenizer.encode("\n")[-1], "eos_token_id": end}
    if config.encoder_layers and config.decoder_layers:
        generation |= {"decoder_start_token_id": start, "num_beams": 4}
    return Description(config, "PreTrainedTokenizerFast", {}, generation)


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
    if plan["architecture"] == "transformer":
        return replace(config, **shape)
    own = {name: plan[name] for name in ("architecture", "cell", "kernel") if name in plan}
    return PredecessorConfig.like(config, **shape, **own)


def _head(objective: type[Objective], labels: tuple[str, ...]) -> dict[str, Any]:
    hidden = {"fill": "gelu", "classify": "tanh"}.get(objective.head)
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
    stacks = tuple(side for side in ("encoder", "decoder") if getattr(config, f"{side}_layers"))
    if head in ("generate", "fill") and stacks != objective.stacks:
        raise HeedfulError(
            f"This task needs an {'-'.join(objective.stacks)} model, but {base.name} is an "
            f"{'-'.join(stacks)} model.".replace("an decoder", "a decoder")
        )
    if config.task != head and "model_type" in base.settings:
        family = family_of(base.settings)
        if head not in family.heads:
            raise HeedfulError(f"Models of {base.name}'s family cannot be trained to {head}.")
        config = family.translate(base.settings, head)
    elif config.task != head:
        config = replace(config, **_head(objective, labels))
    config = replace(config, labels=labels, dropout=plan.get("dropout", config.dropout))
    if (context or 0) > config.context:
        if config.positions == "learned" or config.score == "location":
            raise HeedfulError(f"{base.name} reads at most {config.context} tokens.")
        config = replace(config, context=plan["context"])
    stale = ("problem_type", "whole_texts", "_name_or_path")
    settings = {key: value for key, value in base.settings.items() if key not in stale}
    generation = dict(base.generation)
    if base.settings.get("whole_texts"):  # its limit came from other data
        generation.pop("max_new_tokens", None)
    return Description(config, kind, settings, generation, base.languages)


def describe_translator(
    description: Description,
    survey: Survey,
    files: Sequence[Path],
    valid: Sequence[Path],
    source: str | None,
    to: str | None,
) -> Description:
    """Its languages, from the options or the files' names, and whether it works by the sentence."""
    named, checked = _languages_in(files), _languages_in(valid)
    for asked, own in zip((source, to), named, strict=True):
        if asked and own and asked != own and asked in named:
            raise HeedfulError(
                f"The files go from {named[0]} to {named[1]}. Name the source first."
            )
    if all(named) and checked == named[::-1]:
        raise HeedfulError("The files of --valid are in the other order than the training files.")
    source = source or named[0] or description.languages[0]
    to = to or named[1] or description.languages[1]
    settings = dict(description.settings)
    for key, task in (settings.pop("task_specific_params", None) or {}).items():
        if match := re.fullmatch(
            f"translation_({source or '[a-z]+'})_to_{re.escape(to or '')}", key
        ):
            # T5 goes on being told what it was told in pre-training.
            source, settings["task_specific_params"] = match[1], {key: task}
    pairs = list(islice(survey.sample(), 2000))
    plain = sum(
        has_words(a)
        and len(list(sentences(a, source or "en"))) == 1
        and len(b.encode()) < 3 * len(a.encode()) + 20
        for a, b in pairs
    )
    settings["whole_texts"] = plain < 0.6 * len(pairs)
    return replace(description, settings=settings, languages=(source, to))


def _languages_in(files: Sequence[Path]) -> list[str | None]:
    """As in train.en and train.de.gz"""
    found = [re.search(r"\.([a-z]{2})(\.txt)?(\.gz)?$", path.name) for path in files]
    codes = [m[1] for m in found if m and m[1] not in ("gz", "in") and langcodes.tag_is_valid(m[1])]
    return [*codes] if len(set(codes)) == len(files) == 2 else [None, None]
