"""What the jobs that write text share: their options, and the way from text to search and back."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import Any, TypedDict

from heedful import limits
from heedful.checkpoints.model import Model
from heedful.decoding import Hypothesis, ModelStep, Request, Rules, search
from heedful.errors import HeedfulError, listing, require_count
from heedful.tasks.job import checked, require_task
from heedful.text.tokenizer import Ids

_ROWS = 192  # in a decoding step: enough to keep the processor busy, few enough for its caches
_SAMPLING = ("top_k", "top_p", "seed")
_NOT_IMPLEMENTED = {  # decoding settings, with the values at which they do nothing
    **dict.fromkeys(("typical_p", "num_beam_groups"), 1),
    **dict.fromkeys(("encoder_repetition_penalty", "guidance_scale"), 1),
    **dict.fromkeys(("encoder_no_repeat_ngram_size", "epsilon_cutoff", "eta_cutoff"), 0),
    **dict.fromkeys(("penalty_alpha", "min_p", "sequence_bias", "force_words_ids"), 0),
    **dict.fromkeys(("forced_decoder_ids", "exponential_decay_length_penalty"), 0),
}


class Decoding(TypedDict, total=False):
    """Options of translate, summarize and generate. None leaves one to the checkpoint."""

    max_tokens: int | None
    min_tokens: int | None
    beam: int | None
    n_best: int | None
    length_penalty: float | None
    temperature: float | None  # 0 is greedy
    top_k: int | None
    top_p: float | None
    seed: int | None
    repetition_penalty: float | None
    no_repeat_ngram: int | None
    stop: str | Sequence[str] | None
    batch_size: int | None


class Writer:
    """A model with the user's options laid over the checkpoint's settings."""

    def __init__(self, model: Model, options: Decoding, task_settings: dict[str, Any]) -> None:
        require_task(model, "generate")
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        _check(given)
        self.model, self.given = model, given
        self.settings = settings = model.generation | task_settings
        for key, idle in _NOT_IMPLEMENTED.items():
            if (settings.get(key) or idle) != idle:
                raise HeedfulError(f"{model.name} decodes with {key}, which is not implemented.")
        self.rules = _rules(given, settings, model.config.outputs)
        self.n_best = given.get("n_best", 1)
        stop = given.get("stop", settings.get("stop_strings") or ())
        self.stop = [checked(text, "stop") for text in ([stop] if isinstance(stop, str) else stop)]
        if not all(self.stop):
            raise HeedfulError("A stop string cannot be empty.")
        self._is_blank = functools.cache(lambda token: not self._decode([token]).strip())

    def request(self, prompt: Ids, source: Ids, default_max: int, nonempty: bool) -> Request:
        """With `nonempty`, the model may not end before it has written something."""
        prompt, context = prompt or [self.model.start], self.model.config.context
        if (longest := max(len(source), len(prompt))) > context:
            raise HeedfulError(
                f"The prompt has {longest} tokens, but {self.model.name} reads at most {context}."
            )
        room = context + 1 - len(prompt)  # the last token is written but never read
        asked = self.given.get("max_tokens", self.given.get("min_tokens", 0))
        if asked > room:
            raise HeedfulError(
                f"A prompt of {len(prompt)} tokens and {asked} new ones do not fit the context of "
                f"{context}. There is room for {room}."
            )
        most = self.given.get("max_tokens", min(room, max(default_max, asked)))
        return Request(
            prompt,
            most,
            source,
            self.given.get("min_tokens", self.setting("min", len(prompt)) or 0),
            may_end=self._has_content if nonempty else None,
            stops=functools.partial(self._stops, prompt) if self.stop else None,
        )

    def setting(self, bound: str, prompt_length: int = 1) -> int | None:
        """The checkpoint's "min" or "max" number of new tokens."""
        left = self.settings.get(f"{bound}_length", 0) - prompt_length
        return self.settings.get(f"{bound}_new_tokens") or (left if left > 0 else None)

    def search(self, requests: Iterable[Request]) -> Iterator[list[Hypothesis]]:
        step = ModelStep(self.model.module)
        batch_size = self.given.get("batch_size", max(1, _ROWS // self.rules.beam))
        return search(step, requests, self.rules, batch_size, step.capacity)

    def text(self, tokens: Ids, prompt: Ids = ()) -> str:
        """The text that `tokens` add to the prompt, up to the first stop string."""
        text = self._after(prompt, tokens)
        return text[: min((text.index(s) for s in self.stop if s in text), default=len(text))]

    def _decode(self, tokens: Ids) -> str:
        return self.model.target_tokenizer.decode(tokens)

    def _after(self, before: Ids, tokens: Ids) -> str:
        """Tokens are decoded behind their forerunners, which decide whether a space comes first."""
        before = before[-8:]
        return self._decode([*before, *tokens])[len(self._decode(before)) if before else 0 :]

    def _has_content(self, tokens: Ids) -> bool:
        return not all(map(self._is_blank, tokens))

    def _stops(self, prompt: Ids, tokens: Ids) -> bool:
        cut = max(0, len(tokens) - 4 * max(map(len, self.stop)))  # a character is at most 4 tokens
        recent = self._after(tokens[:cut] or prompt, tokens[cut:])
        return any(text in recent for text in self.stop)


def _check(given: dict[str, Any]) -> None:
    if unknown := given.keys() - Decoding.__annotations__.keys():
        known = ", ".join(Decoding.__annotations__)
        raise HeedfulError(f"There is no option {listing(unknown)}. Decoding takes {known}.")
    for key in given.keys() & {"max_tokens", "beam", "n_best", "top_k", "batch_size"}:
        require_count(key, given[key])
    for key in given.keys() & {"min_tokens", "no_repeat_ngram", "seed"}:
        require_count(key, given[key], least=0)
    ranges = {
        "temperature": ("0 or more", lambda x: 0 <= x < math.inf),
        "top_p": ("above 0 and at most 1", lambda x: 0 < x <= 1),
        "repetition_penalty": ("above 0", lambda x: 0 < x < math.inf),
        "length_penalty": ("between -20 and 20", lambda x: -20 <= x <= 20),
    }
    for key, (words, holds) in ranges.items():
        if key in given and not (isinstance(given[key], Real) and holds(given[key])):
            raise HeedfulError(f"{key} must be a number {words}, not {given[key]!r}.")
    if given.get("min_tokens", 0) > given.get("max_tokens", math.inf):
        raise HeedfulError("min_tokens cannot be more than max_tokens.")
    if not isinstance(given.get("stop", ""), Sequence):
        raise HeedfulError("stop must be a string or a list of strings.")


def _rules(given: dict[str, Any], settings: dict[str, Any], outputs: int) -> Rules:
    """Asking for beams turns off the checkpoint's sampling, and the other way round."""
    wants_beams = max(given.get("beam", 1), given.get("n_best", 1)) > 1
    samples = settings.get("do_sample") and not wants_beams
    temperature = given.get("temperature", settings.get("temperature", 1.0) if samples else 0.0)
    usual = 1 if temperature else settings.get("num_beams", 1)
    beam = given.get("beam", max(usual, given.get("n_best", 1)))
    require_count("beam", beam)
    limits.require_within("The beam", beam, limits.BEAM)
    if temperature and beam > 1:
        raise HeedfulError("Beam search does not sample. Give a temperature or beams, not both.")
    if not temperature and (idle := given.keys() & _SAMPLING):
        raise HeedfulError(
            f"Without sampling, {listing(idle)} cannot act. Give a temperature above 0."
        )
    if beam == 1 and "length_penalty" in given:
        raise HeedfulError("Without beam search, length_penalty cannot act. Give a beam above 1.")
    if given.get("n_best", 1) > beam:
        raise HeedfulError(f"n_best={given['n_best']} needs a beam at least as wide, not {beam}.")

    def tokens(key: str) -> tuple[int, ...]:
        """Small models often keep their family's ids, beyond their own vocabulary."""
        value: Any = settings.get(key)
        ids = value if isinstance(value, list) else [value]
        return tuple(i for i in ids if isinstance(i, int) and 0 <= i < outputs)

    ends = tokens("eos_token_id")
    banned = [*map(tuple, settings.get("bad_words_ids") or ()), *zip(tokens("suppress_tokens"))]
    return Rules(
        ends=ends,
        beam=beam,
        length_penalty=given.get("length_penalty", settings.get("length_penalty", 1.0)),
        early_stopping=settings.get("early_stopping", False),
        temperature=temperature,
        top_k=given.get("top_k", settings.get("top_k", 50 if samples else None)),
        top_p=given.get("top_p", settings.get("top_p")),
        seed=int(given["seed"]) if "seed" in given else None,
        repetition_penalty=given.get("repetition_penalty", settings.get("repetition_penalty", 1.0)),
        no_repeat_ngram=given.get("no_repeat_ngram", settings.get("no_repeat_ngram_size", 0)),
        banned=tuple(
            words
            for words in banned
            if words and words[-1] < outputs and (len(words) > 1 or words[0] not in ends)
        ),
        banned_first=tokens("begin_suppress_tokens"),
        forced_first=next(iter(tokens("forced_bos_token_id")), None),
        forced_last=next(iter(tokens("forced_eos_token_id")), None),
        renormalize=bool(settings.get("renormalize_logits")),
    )
