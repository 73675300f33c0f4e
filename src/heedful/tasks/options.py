"""The options of the jobs that write text, and the rules of search that follow from them."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, TypedDict

from heedful import limits
from heedful.checkpoints.model import Model
from heedful.decoding import Rules
from heedful.errors import HeedfulError, listing, require_count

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


def given_options(options: Decoding) -> dict[str, Any]:
    """Those that were given, once each is known to make sense by itself."""
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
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
    return given


def rules_for(model: Model, given: dict[str, Any], settings: dict[str, Any]) -> Rules:
    """Asking for beams turns off the checkpoint's sampling, and the other way round."""
    for key, idle in _NOT_IMPLEMENTED.items():
        if (settings.get(key) or idle) != idle:
            raise HeedfulError(f"{model.name} decodes with {key}, which is not implemented.")
    outputs = model.config.outputs
    wants_beams = max(given.get("beam", 1), given.get("n_best", 1)) > 1
    samples = settings.get("do_sample") and not wants_beams
    temperature = given.get("temperature", settings.get("temperature", 1.0) if samples else 0.0)
    usual = 1 if temperature else settings.get("num_beams", 1)
    beam = given.get("beam", max(usual, given.get("n_best", 1)))
    require_count("beam", beam)
    limits.require_within("The beam", beam, limits.BEAM)
    if temperature and beam > 1:
        raise HeedfulError("Beam search does not sample. Give a temperature or beams, not both.")
    if not temperature and (unused := given.keys() & _SAMPLING):
        raise HeedfulError(
            f"Without sampling, {listing(unused)} cannot act. Give a temperature above 0."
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
