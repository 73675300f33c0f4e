"""Continuing a prompt, or answering it with a chat model or an encoder-decoder."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

from heedful.checkpoints.model import Model
from heedful.decoding import Hypothesis, ModelStep, Request, follow
from heedful.decoding.rules import StopReason
from heedful.defaults import CHAT_MODEL, MODELS
from heedful.errors import HeedfulError, require_choice
from heedful.tasks.job import Job, ModelOrName, Options, Result, checked, resolve
from heedful.tasks.options import Decoding
from heedful.tasks.writing import Writer
from heedful.text.batches import regroup
from heedful.text.chat import ROLES, Message
from heedful.text.tokenizer import UNKNOWN

Prompt = str | Sequence[Message]
_MAX_TOKENS, _MAX_REPLY = 128, 1024  # when neither the user nor the checkpoint gives a limit


@dataclass(frozen=True)
class Generation:
    text: str  # the new text only
    token_ids: tuple[int, ...]  # with the end token, or those of the stop string
    logprobs: tuple[float, ...]
    score: float
    stop_reason: StopReason
    candidates: tuple["Generation", ...] = ()  # with n_best: all of them, best first


class _PromptJob(Job[Options, Result]):
    def is_single(self, item: object) -> bool:
        return isinstance(item, str) or _is_conversation(item)


@_PromptJob
def generate(
    prompts: Iterable[Prompt],
    *,
    model: ModelOrName = None,
    chat: bool = False,
    system: str | None = None,
    control_tokens: bool = False,
    **options: Unpack[Decoding],
) -> Iterator[Generation]:
    """Continue each prompt. With `control_tokens`, spellings such as <|endoftext|> are obeyed.

    With `chat`, reply to it instead, after the `system` message if there is one. A prompt may then
    be a whole conversation: a list of {"role": ..., "content": ...}.
    """
    writer = Prompter(model, chat, system, control_tokens, options)
    requests = (writer.ask(prompt, f"Item {n}") for n, prompt in enumerate(prompts, 1))
    for request, (found,) in regroup(((request, [request]) for request in requests), writer.search):
        results = [writer.result(request, hypothesis) for hypothesis in found[: writer.n_best]]
        yield replace(results[0], candidates=tuple(results)) if writer.n_best > 1 else results[0]


def stream(
    prompt: Prompt,
    *,
    model: ModelOrName = None,
    chat: bool = False,
    system: str | None = None,
    control_tokens: bool = False,
    **options: Unpack[Decoding],
) -> Iterator[str]:
    """The text of `generate` in pieces, each as soon as no later token can change it."""
    writer = Prompter(model, chat, system, control_tokens, options)
    if max(writer.given.get("beam", 1), writer.n_best) > 1:
        raise HeedfulError("Beam search cannot stream: it revises its first words until the end.")
    return writer.pieces(writer.ask(prompt, "The prompt"))


class Prompter(Writer):
    """From a prompt or a conversation to a request for the search, and from its end to text."""

    def __init__(
        self,
        model: ModelOrName,
        chat: bool,
        system: str | None,
        control_tokens: bool,
        options: Decoding,
    ) -> None:
        if system is not None and not chat:
            raise HeedfulError("Without chat, a system message cannot act. Add --chat.")
        if chat and control_tokens:
            raise HeedfulError(
                "In a chat, the template writes the control tokens, so control_tokens cannot act."
            )
        loaded = resolve(model, CHAT_MODEL if chat else MODELS["generate"])
        super().__init__(loaded, options, _chat_settings(loaded) if chat else {})
        self.chat, self.control_tokens = chat, control_tokens
        self.system = None if system is None else checked(system, "The system message")

    def ask(self, prompt: Prompt, name: str) -> Request:
        tokenizer = self.model.tokenizer
        if self.chat:
            whole = opened = tokenizer.encode_chat(_conversation(prompt, self.system, name))
        elif _is_conversation(prompt):
            raise HeedfulError(f"{name} is a conversation, which needs chat=True.")
        else:
            encode = tokenizer.encode_controls if self.control_tokens else tokenizer.encode
            ids = encode(checked(prompt, name))
            wrapped = tokenizer.wrap(ids)
            whole, opened = wrapped.ids, wrapped.ids[: wrapped.starts[0] + len(ids)]
        usual = _MAX_REPLY if self.chat else _MAX_TOKENS
        if self.model.config.encoder_layers:
            return self.request((), whole, self.setting("max") or usual, nonempty=False)
        return self.request(opened, (), self.setting("max", len(opened)) or usual, nonempty=False)

    def result(self, request: Request, hypothesis: Hypothesis) -> Generation:
        tokens, logprobs, score, reason = hypothesis
        assert reason is not None
        return Generation(self._new_text(request, hypothesis), tokens, logprobs, score, reason)

    def pieces(self, request: Request) -> Iterator[str]:
        sent = 0
        for hypothesis in follow(ModelStep(self.model.module), request, self.rules):
            if hypothesis.stop_reason is None and self.rules.beam > 1:
                continue  # the checkpoint itself asks for beams
            text = self._new_text(request, hypothesis)
            if hypothesis.stop_reason is None:
                text = text.rstrip(UNKNOWN)  # perhaps the first bytes of a character
                begun = [n for s in self.stop for n in range(len(s)) if text.endswith(s[:n])]
                text = text[: len(text) - max(begun, default=0)]
            if len(text) > sent:
                yield text[sent:]
                sent = len(text)

    def _new_text(self, request: Request, hypothesis: Hypothesis) -> str:
        """A reply is a text of its own, and not the rest of the prompt's."""
        return self.text(hypothesis.tokens, () if self.chat else request.prompt)


def _chat_settings(model: Model) -> dict[str, Any]:
    """A reply also ends at the tokenizer's end token, which config.json often leaves out."""
    if (template := model.tokenizer.chat) is None:
        raise HeedfulError(
            f"{model.name} has no chat template. Leave out --chat, or choose a model that was "
            f"trained to converse, such as {CHAT_MODEL}."
        )
    own = model.generation.get("eos_token_id")
    turn_end = model.tokenizer.controls.get(template.tokens.get("eos_token", ""))
    ends = [*(own if isinstance(own, list) else [own]), turn_end]
    return {"eos_token_id": list(dict.fromkeys(ends))}


def _is_conversation(item: object) -> bool:
    return isinstance(item, list | tuple) and any(isinstance(part, Mapping) for part in item)


def _conversation(prompt: Any, system: str | None, name: str) -> list[Message]:
    if not _is_conversation(prompt):
        prompt = [{"role": "user", "content": checked(prompt, name)}]
    for number, message in enumerate(prompt, 1):
        if not isinstance(message, Mapping) or message.keys() != {"role", "content"}:
            raise HeedfulError(
                f'{name}: message {number} must have a "role" and a "content", and nothing else.'
            )
        require_choice(f"{name}: the role of message {number}", message["role"], ROLES)
        checked(message["content"], f"{name}: the content of message {number}")
    if prompt[-1]["role"] != "user":
        raise HeedfulError(f"{name} must end with a message from the user, to reply to.")
    if system is None:
        return list(prompt)
    if prompt[0]["role"] == "system":
        raise HeedfulError(f"{name} has a system message already. Leave out one of the two.")
    return [{"role": "system", "content": system}, *prompt]
