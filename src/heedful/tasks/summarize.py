"""Summaries. A text longer than the context is summarised in parts, so that all of it is read."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Unpack

from heedful.decoding import Request
from heedful.defaults import MODELS
from heedful.errors import HeedfulError
from heedful.tasks.job import Job, ModelOrName, resolve, strings
from heedful.tasks.options import Decoding
from heedful.tasks.rewriting import Rewrite, combine, rewrites
from heedful.tasks.writing import Writer
from heedful.text.batches import regroup
from heedful.text.sentences import has_words, passages

_MAX_TOKENS = 256  # when neither the user nor the checkpoint gives a limit


@Job
def summarize(
    texts: Iterable[str], *, model: ModelOrName = None, **options: Unpack[Decoding]
) -> Iterator[Rewrite]:
    """Summarise each text. For a text in several parts, the token limits apply to each part."""
    loaded = resolve(model, MODELS["summarize"])
    settings = (loaded.settings.get("task_specific_params") or {}).get("summarization", {})
    writer, tokenizer = Writer(loaded, options, settings), loaded.tokenizer
    if not loaded.config.encoder_layers:
        raise HeedfulError(f"{loaded.name} has no encoder. Give it a prompt through `generate`.")
    prefix = settings.get("prefix") or ""
    room = loaded.config.context - len(tokenizer.wrap(tokenizer.encode(prefix)).ids)

    def request(passage: str) -> Request:
        source = tokenizer.wrap(tokenizer.encode(prefix + passage)).ids
        limit = writer.setting("max") or _MAX_TOKENS
        wanted = writer.request((), source, limit, nonempty=True)
        padded = wanted.min_tokens > len(source) and "min_tokens" not in writer.given
        return replace(wanted, min_tokens=0) if padded else wanted  # or it would have to invent

    def plan(text: str) -> tuple[tuple[str, list[str]], list[Request]]:
        parts = passages(text, lambda s: len(tokenizer.encode(s)), room) if has_words(text) else []
        return (text, parts), [request(part) for part in parts]

    for (text, parts), found in regroup(map(plan, strings(texts)), writer.search):
        summaries = [[*rewrites(writer, *pair)] for pair in zip(found, parts, strict=True)]
        spaced: list[str | list[Rewrite]] = [x for summary in summaries for x in (" ", summary)]
        yield combine(spaced[1:] or [text], writer.n_best)
