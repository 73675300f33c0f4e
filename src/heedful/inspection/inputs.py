"""What the model reads in the recorded pass: a text, a pair, a picture, or its own output."""

import os
from dataclasses import dataclass
from typing import Any

from PIL import Image

from heedful import limits
from heedful.checkpoints.model import Model
from heedful.decoding import Request
from heedful.errors import HeedfulError, listing
from heedful.inspection.tokens import Line, Token, spell
from heedful.model import Packed
from heedful.tasks.fill import GAP, find_gaps, gaps_as_queries, has_query_stream
from heedful.tasks.generate import Prompter
from heedful.tasks.job import checked
from heedful.tasks.languages import direction
from heedful.tasks.translate import Translator
from heedful.tasks.writing import Writer
from heedful.text.images import Pictures, open_picture
from heedful.text.tokenizer import Ids


@dataclass(frozen=True)
class Inputs:
    text: str  # to show
    tokens: Packed  # for the last stack
    source: Packed | None  # for an encoder-decoder's encoder
    # What the "encoder" and the "decoder" read. Cross-attention goes from "written" to "memory".
    lines: dict[str, Line]
    output: str | None = None  # the target, or what the model wrote
    picture: Image.Image | None = None
    following: Ids = ()  # for a model that writes, the token that comes after each of `tokens`
    repeatable: bool = False  # whether the model wrote `output` itself, and would again


def prepare(
    model: Model, item: Any, target: str | None, generate: bool, options: dict[str, Any]
) -> Inputs:
    """`options` holds those of `inspect` that were given: for the prompt, and for decoding."""
    if model.config.task != "generate":
        idle = [*options, *["target"] * (target is not None), *["generate"] * generate]
        _refuse(idle, f"{model.name} does not write")
    if model.pictures:
        return _picture(model, model.pictures, item)
    if isinstance(item, os.PathLike | Image.Image):
        raise HeedfulError(f"{model.name} reads text, not pictures or paths.")
    texts = item if isinstance(item, tuple | list) and len(item) == 2 else [item]
    for text in [*texts, *([] if target is None else [target])]:
        if not checked(text, "The text to inspect").strip():
            raise HeedfulError("There is no text to inspect.")
    if generate and target is not None:
        raise HeedfulError("Give a target, or let the model generate one, not both.")
    if len(texts) == 1 and model.config.task == "generate":
        return _writing(model, texts[0], target, generate, options)
    if model.config.task == "generate":
        raise HeedfulError(f"{model.name} reads one text. Give what follows it as the target.")
    return _reading(model, texts)


def _refuse(idle: list[str], reason: str) -> None:
    if idle:
        raise HeedfulError(f"{reason}, so {listing(idle)} cannot act.")


def _require_room(model: Model, ids: Ids) -> None:
    advice = "Inspect a shorter passage."
    limits.require_within("The number of tokens to inspect", len(ids), limits.INSPECTED, advice)
    if len(ids) > model.config.context:
        raise HeedfulError(
            f"There are {len(ids)} tokens, but {model.name} reads at most {model.config.context}. "
            + advice
        )


def _reading(model: Model, texts: list[str] | tuple[str, ...]) -> Inputs:
    tokenizer = model.tokenizer
    wrapped = tokenizer.wrap(*(_encode(model, text) for text in texts))
    ids, shown = wrapped.ids, "  |  ".join(texts)
    if not ids:
        raise HeedfulError(f"The tokenizer of {model.name} finds no token in the text.")
    _require_room(model, ids)
    line = spell(tokenizer, ids, wrapped.starts[1] if len(texts) == 2 else None, shown)
    tokens = Packed.of([ids], [wrapped.segments], model.device)
    if not model.config.decoder_layers:
        tokens = gaps_as_queries(model, tokens) if GAP in ids else tokens
        return Inputs(shown, tokens, None, {"encoder": line})
    if not model.config.encoder_layers:
        return Inputs(shown, tokens, None, {"decoder": line})
    behind = [model.start, *ids[:-1]]  # as when classifying: the decoder rereads the text
    lines = _both_stacks(model, line, spell(tokenizer, [model.start, *ids]))
    return Inputs(shown, Packed.of([behind], device=model.device), tokens, lines)


def _encode(model: Model, text: str) -> list[int]:
    """As in `fill`, [MASK] is the mask of any model that has learned to fill one."""
    tokenizer = model.tokenizer
    mask = GAP if has_query_stream(model) else tokenizer.mask
    if model.config.task != "fill" or mask is None or mask >= model.config.vocabulary:
        return tokenizer.encode(text)
    return [mask if index == GAP else index for index in find_gaps(tokenizer, text)[1]]


def _both_stacks(model: Model, source: Line, target: Line) -> dict[str, Line]:
    """`target` begins with the start token."""
    mean = Line((Token("(mean)"),), ("(mean)",))
    return {
        "encoder": source,
        "decoder": Line(target.tokens[:-1], target.words),
        "written": Line(target.tokens[1:], target.words),
        "memory": mean if model.config.bottleneck else source,
    }


def _writing(
    model: Model, text: str, target: str | None, generate: bool, options: dict[str, Any]
) -> Inputs:
    tokenizer, translates = model.target_tokenizer, bool(model.config.encoder_layers)
    _require_room(model, model.tokenizer.encode(text))
    decoding = dict(options)
    writer, request = _request(model, text, decoding)
    written: Ids = ()
    repeatable = False
    if target is None and (generate or translates):
        repeatable = not writer.rules.temperature or writer.rules.seed is not None
        _require_room(model, request.source or request.prompt)
        ((best, *_),) = writer.search([request])
        written = best.tokens
        target = writer.text(written, () if "chat" in options else request.prompt)
        target = target.strip() if translates else target
    else:
        reason = "The model writes only with generate" if target is None else "The target is given"
        _refuse(list(decoding), reason)
        if target is not None:
            written = tokenizer.encode(target)
            written = _as_written(model, writer, written) if translates else written
    whole = [*request.prompt, *written]
    # The last token is written, but need not be read.
    ids = whole[:-1] if translates or (generate and len(whole) > model.config.context) else whole
    _require_room(model, ids)
    _require_room(model, request.source)
    tokens = Packed.of([ids], device=model.device)
    if not translates:
        line = spell(tokenizer, ids, len(request.prompt), f"{text}{target or ''}")
        return Inputs(text, tokens, None, {"decoder": line}, target, None, ids[1:], repeatable)
    read = spell(model.tokenizer, request.source, None, text)
    lines = _both_stacks(model, read, spell(tokenizer, whole))
    source = Packed.of([request.source], device=model.device)
    return Inputs(text, tokens, source, lines, target, None, whole[1:], repeatable)


def _request(model: Model, text: str, options: dict[str, Any]) -> tuple[Writer, Request]:
    """The request that `translate` or `generate` would make. Leaves the decoding options."""
    to, source = options.pop("to", None), options.pop("source", None)
    prompting = {
        key: options.pop(key) for key in ("chat", "system", "control_tokens") if key in options
    }
    _refuse([key for key in ("n_best", "batch_size") if key in options], "A trace is of one text")
    if not model.config.encoder_layers:
        _refuse(["to"] * bool(to) + ["source"] * bool(source), f"{model.name} does not translate")
    elif to or source or any(model.languages) or "whole_texts" in model.settings:
        _refuse(list(prompting), f"{model.name} translates")
        translator = Translator(model, direction(model, to, source), options)  # type: ignore[arg-type]
        return translator.writer, translator.request(text.strip())
    chat, controls = prompting.get("chat", False), prompting.get("control_tokens", False)
    prompter = Prompter(model, chat, prompting.get("system"), controls, options)  # type: ignore[arg-type]
    return prompter, prompter.ask(text, "The text")


def _as_written(model: Model, writer: Writer, ids: Ids) -> list[int]:
    """A target with the control tokens that the decoder would write around it."""
    wrapped = model.target_tokenizer.wrap(ids).ids
    return wrapped if wrapped[-1:] != list(ids[-1:]) else [*wrapped, *writer.rules.ends[:1]]


def _picture(model: Model, pictures: Pictures, item: Any) -> Inputs:
    if not isinstance(item, str | os.PathLike | Image.Image):
        raise HeedfulError(f"{model.name} reads one picture: a path or a PIL image.")
    assert model.config.patch_size
    picture, side = open_picture(item), model.config.image_size // model.config.patch_size
    labels = ["[CLS]", *(f"{row},{column}" for row in range(side) for column in range(side))]
    _require_room(model, range(len(labels)))
    tokens = tuple(Token(label, index, control=not index) for index, label in enumerate(labels))
    name = getattr(item, "filename", "") if isinstance(item, Image.Image) else item
    return Inputs(
        os.path.basename(name) or "A picture",
        pictures.batch([pictures.pixels(picture)], model.device),
        None,
        {"encoder": Line(tokens, tuple(labels), side)},
        picture=pictures.fit(picture),
    )
