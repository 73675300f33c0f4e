"""Which model translates between two languages, and how a model is told which to write."""

import re
from dataclasses import dataclass, field
from typing import Any

from heedful.checkpoints.model import Model
from heedful.defaults import MODELS
from heedful.errors import HeedfulError, listing


@dataclass(frozen=True)
class Direction:
    source: str | None
    target: str | None
    settings: dict[str, Any] = field(default_factory=dict)  # for decoding, and T5's prefix
    marker: tuple[int, ...] = ()  # goes first, for Marian models with several targets


def default_translator(to: str | None, source: str | None) -> str:
    if to is None:
        raise HeedfulError("Name the language to translate into, as in --to de, or a model.")
    to, source = language_code(to), language_code(source or "en")
    if to == source:
        raise HeedfulError(f"Both languages are {to}. Name the text's language, as in --from fr.")
    if source == "en" and to in ("de", "fr", "ro"):
        return MODELS["translate"]
    return f"Helsinki-NLP/opus-mt-{source}-{to}"


def direction(model: Model, to: str | None, source: str | None) -> Direction:
    """Refuses languages that the model says it does not translate."""
    to, source = to and language_code(to), source and language_code(source)
    tasks = model.settings.get("task_specific_params") or {}
    pairs = {
        match.groups(): settings
        for name, settings in tasks.items()
        if (match := re.fullmatch(r"translation_(\w+)_to_(\w+)", name))
    }
    if pairs:
        fitting = [(s, t) for s, t in pairs if source in (None, s) and to in (None, t)]
        if len(fitting) != 1:
            known = listing(f"{s} to {t}" for s, t in pairs)
            raise HeedfulError(f"{model.name} translates {known}. Choose one with --from and --to.")
        return Direction(*fitting[0], pairs[fitting[0]])
    markers = {c[2:-2]: i for c, i in model.tokenizer.controls.items() if c.startswith(">>")}
    own_source, own_target = model.languages
    if to in markers:
        return Direction(source or own_source, to, marker=(markers[to],))
    if to and model.name.endswith(f"-{source or own_source or 'en'}-{to}"):
        return Direction(source or own_source, to)  # any markers are for dialects
    if len(markers) > 1:
        raise HeedfulError(f"{model.name} needs --to with one of: {', '.join(sorted(markers))}.")
    if to and not own_target:
        raise HeedfulError(f"{model.name} does not name its languages. Leave out --to.")
    for asked, own in ((source, own_source), (to, own_target)):
        if asked and own and len(asked) == len(own) == 2 and asked != own:  # longer: other systems
            raise HeedfulError(
                f"{model.name} translates {own_source} to {own_target}, not {asked}."
            )
    return Direction(source or own_source, to or own_target)


def language_code(language: object) -> str:
    if not isinstance(language, str) or not re.fullmatch(r"[A-Za-z]{2,3}([_-]\w+)?", language):
        raise HeedfulError(f"Name a language by its code, such as de or fr, not as {language!r}.")
    return language.lower() if language.isalpha() else language
