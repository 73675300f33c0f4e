"""One label for each word, and the spans that those labels mark."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import torch

from heedful.defaults import MODELS
from heedful.tasks.job import Job, ModelOrName, require_task, resolve, strings
from heedful.tasks.reading import View, head_scores, read, views
from heedful.text.sentences import Slice, first_tokens, words

_OUTSIDE = "O"


@dataclass(frozen=True)
class Span:
    text: str  # the original[start:end]
    label: str
    start: int
    end: int
    score: float


@dataclass(frozen=True)
class Tagging:
    spans: tuple[Span, ...]  # entities, or every word if the labels have no B- and I-
    words: tuple[Span, ...]  # every word, with the model's own label


@Job
def tag(
    texts: Iterable[str],
    *,
    model: ModelOrName = None,
    pretokenized: bool = False,
    batch_size: int | None = None,
) -> Iterator[Tagging]:
    """Tag each text. With `pretokenized`, a word is whatever lies between spaces."""
    loaded = resolve(model, MODELS["tag"])
    require_task(loaded, "tag")
    labels = loaded.config.labels
    chunked = any(re.match("[BI]-", label) for label in labels)

    def plan(text: str) -> tuple[tuple[str, list[Slice]], list[View]]:
        ids, offsets = loaded.tokenizer.locate(text)
        return (text, offsets), views(loaded, [ids]) if ids else []

    def owned(view: View) -> slice:
        return view.rows(view.windows[0].owned)

    planned = map(plan, strings(texts))
    for (text, offsets), logits in read(
        loaded, planned, lambda batch: head_scores(loaded, batch, owned), batch_size
    ):
        best = torch.cat(logits).softmax(-1).max(-1) if logits else (torch.zeros(0),) * 2
        scores, classes = (column.tolist() for column in best)
        places, tagged = words(text, spaced=pretokenized), []
        for (start, end), token in zip(places, first_tokens(places, offsets), strict=True):
            label, score = (
                (_OUTSIDE, 0.0) if token is None else (labels[classes[token]], scores[token])
            )
            tagged.append(Span(text[start:end], label, start, end, score))
        seen = [word for word in tagged if word.score]  # an invisible word does not part a name
        yield Tagging(tuple(_spans(text, seen, chunked)), tuple(tagged))


def _spans(text: str, tagged: Sequence[Span], chunked: bool) -> Iterator[Span]:
    for first, stop, label in chunks([word.label for word in tagged], chunked):
        start, end = tagged[first].start, tagged[stop - 1].end
        yield Span(text[start:end], label, start, end, fmean(w.score for w in tagged[first:stop]))


def chunks(labels: Sequence[str], chunked: bool = True) -> list[tuple[int, int, str]]:
    """The (first word, word after the last, kind) of each entity in BIO, BIOES or BILOU labels."""
    found: list[tuple[int, int, str]] = []
    is_open = False
    for index, label in enumerate(labels):
        prefix, kind = (
            label.split("-", 1) if chunked and re.match("[BIESLU]-", label) else ("I", label)
        )
        if label == _OUTSIDE:
            is_open = False
            continue
        if is_open and prefix in "IEL" and found[-1][2] == kind:
            found[-1] = (found[-1][0], index + 1, kind)
        else:
            found.append((index, index + 1, kind))
        is_open = chunked and prefix in "BI"
    return found
