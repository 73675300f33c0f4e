"""Which model translates between two languages, and how a model is told which to write."""

import re
from dataclasses import dataclass, field
from typing import Any

import langcodes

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
    marker = _marker(to or own_target, list(markers))
    if len(markers) > 1 and marker is None:
        raise HeedfulError(f"{model.name} needs --to with one of: {', '.join(sorted(markers))}.")
    if to and not own_target and not marker:
        raise HeedfulError(f"{model.name} does not name its languages. Leave out --to.")
    for asked, own in ((source, own_source), (None if marker else to, own_target)):
        single = len(_language(own) or "") == 2  # not a group, such as "mul" or "roa"
        if asked and single and _language(asked) != _language(own):
            raise HeedfulError(
                f"{model.name} translates {own_source} to {own_target}, not {asked}."
            )
    codes = _language(source or own_source), _language(to or own_target)
    prefix = tasks.get("summarization", {}).get("prefix")  # T5, fine-tuned to summarise only
    settings = {"prefix": prefix} if prefix else {}
    return Direction(*codes, settings, (markers[marker],) if marker else ())


def _language(code: str | None) -> str | None:
    """One spelling for each language: zh for zho and cmn_Hans too."""
    if code and langcodes.tag_is_valid(code):
        return langcodes.get(code).prefer_macrolanguage().language
    return code


def _marker(wanted: str | None, markers: list[str]) -> str | None:
    """The marker of that spelling, or else that language's in its usual script."""
    if wanted is None or wanted in markers:
        return wanted
    fitting = [code for code in markers if _language(code) == _language(wanted)]

    def script(code: str) -> str | None:
        return langcodes.get(code).prefer_macrolanguage().maximize().script

    def fit(code: str) -> tuple[bool, bool, int]:
        return script(code) == script(wanted), bool(langcodes.get(code).script), -len(code)

    return max(fitting, key=fit, default=None)


def language_code(language: object) -> str:
    if not isinstance(language, str) or not re.fullmatch(r"[A-Za-z]{2,3}([_-]\w+)?", language):
        raise HeedfulError(f"Name a language by its code, such as de or fr, not as {language!r}.")
    return language.lower() if language.isalpha() else language
