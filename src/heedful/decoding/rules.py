"""What a search is asked for, and what it finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

Ids = Sequence[int]
StopReason = Literal["end", "stop", "length"]  # the end token, a stop string, the limit


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The settings that all the requests of one search share."""

    ends: tuple[int, ...] = ()
    beam: int = 1
    length_penalty: float = 1.0  # a hypothesis scores its log-probability / length^this
    # With `beam` hypotheses finished: True stops, False goes on while a live one would be better
    # if it ended now, and "never" while one still could become better.
    early_stopping: bool | Literal["never"] = False
    temperature: float = 0.0  # 0 takes the best token
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    repetition_penalty: float = 1.0
    no_repeat_ngram: int = 0
    banned: tuple[tuple[int, ...], ...] = ()  # sequences that are never completed
    banned_first: tuple[int, ...] = ()
    forced_first: int | None = None
    forced_last: int | None = None  # when the limit is reached
    renormalize: bool = False  # beams score by the probabilities that are left after all this

    @cached_property
    def banned_tokens(self) -> tuple[int, ...]:
        return tuple(sequence[0] for sequence in self.banned if len(sequence) == 1)

    @cached_property
    def bans_depend_on_history(self) -> bool:
        return len(self.banned) > len(self.banned_tokens) or self.no_repeat_ngram > 0


@dataclass(frozen=True)
class Request:
    prompt: Ids  # what the decoder starts from
    max_tokens: int
    source: Ids = ()  # what the encoder reads
    min_tokens: int = 0
    may_end: Callable[[Ids], bool] | None = None  # is the end token allowed after these tokens?
    stops: Callable[[Ids], bool] | None = None  # do these tokens complete a stop string?


class Hypothesis(NamedTuple):
    tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()  # the model's own, before any penalty or temperature
    score: float = 0.0  # a sum while it grows, divided by the length penalty once it has stopped
    stop_reason: StopReason | None = None
