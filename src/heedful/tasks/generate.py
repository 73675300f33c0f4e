"""Continuing a prompt, or answering it with an encoder-decoder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Unpack

from heedful.decoding import Hypothesis, ModelStep, Request, follow
from heedful.decoding.rules import StopReason
from heedful.defaults import MODELS
from heedful.errors import HeedfulError
from heedful.tasks.job import Job, ModelOrName, checked, resolve, strings
from heedful.tasks.writing import Decoding, Writer
from heedful.text.batches import regroup
from heedful.text.tokenizer import UNKNOWN

_MAX_TOKENS = 128  # when neither the user nor the checkpoint gives a limit


@dataclass(frozen=True)
class Generation:
    text: str  # the new text only
    token_ids: tuple[int, ...]  # with the end token, or those of the stop string
    logprobs: tuple[float, ...]
    score: float
    stop_reason: StopReason
    candidates: tuple["Generation", ...] = ()  # with n_best: all of them, best first


@Job
def generate(
    prompts: Iterable[str],
    *,
    model: ModelOrName = None,
    control_tokens: bool = False,
    **options: Unpack[Decoding],
) -> Iterator[Generation]:
    """Continue each prompt. With `control_tokens`, spellings such as <|endoftext|> are obeyed."""
    writer = Writer(resolve(model, MODELS["generate"]), options, {})
    requests = (_request(writer, prompt, control_tokens) for prompt in strings(prompts))
    for request, (found,) in regroup(((request, [request]) for request in requests), writer.search):
        results = [_result(writer, request, hypothesis) for hypothesis in found[: writer.n_best]]
        yield replace(results[0], candidates=tuple(results)) if writer.n_best > 1 else results[0]


def stream(
    prompt: str,
    *,
    model: ModelOrName = None,
    control_tokens: bool = False,
    **options: Unpack[Decoding],
) -> Iterator[str]:
    """The text of `generate` in pieces, each as soon as no later token can change it."""
    writer = Writer(resolve(model, MODELS["generate"]), options, {})
    if max(writer.given.get("beam", 1), writer.n_best) > 1:
        raise HeedfulError("Beam search cannot stream: it revises its first words until the end.")
    return _pieces(writer, _request(writer, checked(prompt, "The prompt"), control_tokens))


def _pieces(writer: Writer, request: Request) -> Iterator[str]:
    sent = 0
    for hypothesis in follow(ModelStep(writer.model.module), request, writer.rules):
        if hypothesis.stop_reason is None and writer.rules.beam > 1:
            continue  # the checkpoint itself asks for beams
        text = writer.text(hypothesis.tokens, request.prompt)
        if hypothesis.stop_reason is None:
            text = text.rstrip(UNKNOWN)  # perhaps the first bytes of a character
            begun = [n for stop in writer.stop for n in range(len(stop)) if text.endswith(stop[:n])]
            text = text[: len(text) - max(begun, default=0)]
        if len(text) > sent:
            yield text[sent:]
            sent = len(text)


def _request(writer: Writer, text: str, control_tokens: bool) -> Request:
    tokenizer = writer.model.tokenizer
    ids = tokenizer.encode_controls(text) if control_tokens else tokenizer.encode(text)
    wrapped = tokenizer.wrap(ids)
    if writer.model.config.encoder_layers:
        return writer.request((), wrapped.ids, writer.setting("max") or _MAX_TOKENS, nonempty=False)
    prompt = wrapped.ids[: wrapped.starts[0] + len(ids)]  # left open at the end
    limit = writer.setting("max", len(prompt)) or _MAX_TOKENS
    return writer.request(prompt, (), limit, nonempty=False)


def _result(writer: Writer, request: Request, hypothesis: Hypothesis) -> Generation:
    tokens, logprobs, score, reason = hypothesis
    assert reason is not None
    return Generation(writer.text(tokens, request.prompt), tokens, logprobs, score, reason)
