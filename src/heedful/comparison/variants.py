"""From what a user says should vary to the options of each run."""

import itertools
import os
import re
import shlex
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, get_args

from heedful.errors import HeedfulError, listing
from heedful.training.choices import BUDGET, Choices

Options = dict[str, Any]
Variants = str | Iterable[str] | Mapping[str, Mapping[str, Any]]

ARCHITECTURES = ("lstm", "lstm-attention", "conv", "transformer")
_KINDS = {field.name: get_args(field.type)[0] for field in fields(Choices)}
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}


def read_variants(variants: Variants) -> dict[str, Options]:
    """Each variant's own options, by its name.

    A string is `default`, an architecture, or settings such as `conv score=dot window=4`.
    `heads=1,4` stands for one variant with each value, and `a name: ` may come first.
    """
    if isinstance(variants, Mapping):
        named = [(str(name), plain(options)) for name, options in variants.items()]
    else:
        texts = [variants] if isinstance(variants, str) else variants
        named = [variant for text in texts for variant in _expand(text)]
    found: dict[str, Options] = {}
    for name, options in named:
        if not name.strip() or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
            raise HeedfulError(f"A variant's name must be one line of text, not {name!r}.")
        if name in found:
            raise HeedfulError(f"Two variants are called {name}.")
        if unequal := options.keys() & BUDGET:
            raise HeedfulError(f"All variants get one budget, so {name} cannot set {min(unequal)}.")
        found[name] = options
    if len(found) < 2:
        raise HeedfulError("Name at least two variants, as in --variant heads=1,4.")
    return found


def plain(options: Mapping[str, Any]) -> Options:
    """Fields of `Choices`, as JSON keeps them."""
    if not isinstance(options, Mapping):
        raise HeedfulError(f"A variant's options are a dictionary, not {options!r}.")
    if unknown := options.keys() - _KINDS.keys():
        raise HeedfulError(
            f"There is no choice {listing(map(str, unknown))}. See `heedful train --help`."
        )
    return {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in options.items()
        if value is not None
    }


def _expand(text: str) -> list[tuple[str, Options]]:
    if not isinstance(text, str):
        raise HeedfulError(f"A variant is a string such as 'heads=1', not {text!r}.")
    title, colon, settings = text.partition(":")
    if not colon or "=" in title:  # the colon is a value's
        title, settings = "", text
    lexer = shlex.shlex(re.sub(r",\s+", ",", settings), posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""  # as in Windows' paths
    try:
        words = [word for word in lexer if word != "default"]
    except ValueError:
        raise HeedfulError(f"The variant {text!r} leaves a quotation mark open.") from None
    values: dict[str, list[str]] = {}
    for word in words:
        setting = f"architecture={word}" if word.split(",")[0] in ARCHITECTURES else word
        key, _, value = setting.removeprefix("--").partition("=")
        key = key.replace("-", "_")
        if key in values or not all(value.split(",")):
            raise HeedfulError(
                f"Cannot read {word!r} in the variant {text!r}. Write each choice once, as in "
                "'score=dot pre-norm=false' or 'heads=1,4'."
            )
        values[key] = value.split(",")
    found = []
    for chosen in itertools.product(*values.values()):
        pairs = plain(dict(zip(values, chosen, strict=True))).items()
        said = [
            value if key == "architecture" else f"{key.replace('_', '-')}={value}"
            for key, value in pairs
            if not title or len(values[key]) > 1
        ]
        name = " ".join([title.strip(), *said] if title else said) or "default"
        found.append((name, {key: _value(key, value) for key, value in pairs}))
    return found


def _value(key: str, text: str) -> Any:
    kind = _KINDS[key]
    try:
        if kind is bool:
            return _TRUTH[text.lower()]
        return kind(text) if kind in (int, float) else text
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
        raise HeedfulError(f"{key} must be {wanted}, not {text!r}.") from None
