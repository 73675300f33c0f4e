"""Whether what a checkpoint's JSON says has the type that the code will use it as.

The annotations are the schema, so a wrong value is named when the model opens, not met in a job.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypedDict, Union, get_args, get_origin, get_type_hints

from heedful.errors import HeedfulError

_hints: Any = functools.cache(functools.partial(get_type_hints, include_extras=True))
_Tokens = int | list[int] | None


class DecodingSettings(TypedDict, total=False):
    """The decoding settings that jobs compute with. An annotation gives the least and the most."""

    prefix: str | None
    num_beams: int
    min_length: int
    max_length: int
    min_new_tokens: int | None
    max_new_tokens: Annotated[int, 0, math.inf] | None
    no_repeat_ngram_size: Annotated[int, 0, math.inf]
    top_k: Annotated[int, 0, math.inf] | None
    top_p: Annotated[float, 0, 1] | None
    temperature: Annotated[float, 0, math.inf]
    length_penalty: Annotated[float, -20, 20]
    repetition_penalty: Annotated[float, 0, math.inf]
    bad_words_ids: list[list[Annotated[int, 0, math.inf]]] | None
    stop_strings: str | list[str] | None
    bos_token_id: _Tokens
    eos_token_id: _Tokens
    decoder_start_token_id: _Tokens
    forced_bos_token_id: _Tokens
    forced_eos_token_id: _Tokens
    suppress_tokens: _Tokens
    begin_suppress_tokens: _Tokens


class Settings(TypedDict, total=False):
    """What jobs read from config.json, beside the model's shape."""

    problem_type: str | None
    task_specific_params: dict[str, DecodingSettings] | None


def require_kind(value: object, kind: Any, folder: Path, name: str = "a setting") -> None:
    for place, odd in _misfits(value, kind, name):
        raise HeedfulError(
            f"In the model {folder}, {place} cannot be {odd!r:.60}. Mend it, or fetch it again."
        )


def _misfits(value: Any, kind: Any, name: str) -> Iterator[tuple[str, object]]:
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        if all(any(_misfits(value, part, name)) for part in parts):
            yield from _misfits(value, parts[0], name)
    elif origin is Annotated:
        if not _is_a(value, parts[0]) or not parts[1] <= value <= parts[2]:
            yield name, value
    elif not _is_a(value, origin):
        yield name, value
    elif is_dataclass(kind):
        for key, part in _hints(type(value)).items():
            yield from _misfits(getattr(value, key), part, key)
    elif isinstance(value, dict) and origin not in (Any, Literal):
        for key, item in value.items():
            yield from _misfits(item, parts[1] if parts else _hints(kind).get(key, Any), key)
    elif origin in (list, tuple):
        each = parts if origin is tuple and ... not in parts else parts[:1] * len(value)
        if len(each) != len(value):
            yield name, value
        for item, part in zip(value, each, strict=False):
            yield from _misfits(item, part, name)


def _is_a(value: object, kind: Any) -> bool:
    if kind in (Any, Literal):  # `Config` checks its own choices
        return True
    if kind is float:
        return isinstance(value, int | float) and abs(value) < math.inf
    if kind is bool:  # published configs also write 0, 1 and null
        return isinstance(value, int | NoneType)
    wanted = dict if issubclass(kind, dict) else kind
    return isinstance(value, wanted) and not isinstance(value, bool)
