"""The stretch of a context that answers a question."""

import functools
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from heedful.defaults import MODELS
from heedful.errors import HeedfulError, require_count
from heedful.model import Config
from heedful.tasks.job import (
    Job,
    ModelOrName,
    Text,
    checked,
    require_task,
    resolve,
    strings_or_pairs,
)
from heedful.tasks.reading import View, head_scores, read, views
from heedful.text.sentences import Slice, words

WINDOW = 384  # tokens; SQuAD models are fine-tuned on this many, and overlook answers further on


@dataclass(frozen=True)
class Answer:
    text: str  # context[start:end]; empty if the model finds no answer there
    start: int
    end: int
    score: float  # the probability of this start times that of this end


@Job
def answer(
    questions: Iterable[Text],
    *,
    context: str | None = None,
    model: ModelOrName = None,
    max_tokens: int = 30,
    always: bool = False,
    batch_size: int | None = None,
) -> Iterator[Answer]:
    """Answer each question from `context`, or each (question, context) pair from its own.

    The answer is empty if the model ranks "no answer" above every span, as those that were trained
    on SQuAD 2.0 can. With `always`, it is the best span even so.
    """
    require_count("max_tokens", max_tokens)
    shared = () if context is None else (checked(context, "context"),)
    loaded = resolve(model, MODELS["answer"])
    require_task(loaded, "answer")
    window = min(WINDOW, loaded.config.context)

    @functools.lru_cache(maxsize=1)
    def prepare(passage: str) -> tuple[list[int], list[Slice], list[Slice]]:
        return *loaded.tokenizer.locate(passage), words(passage)

    def plan(texts: tuple[str, ...]) -> tuple[tuple[str, list[Slice], list[Slice]], list[View]]:
        if len(texts + shared) != 2:
            raise HeedfulError("Give either one context, or (question, context) pairs.")
        question, passage = texts + shared
        asked, (ids, offsets, places) = loaded.tokenizer.encode(question), prepare(passage)
        if not ids:
            raise HeedfulError("The context is empty, so it holds no answer.")
        parts = views(loaded, [asked, ids], window) if question.strip() else []
        if parts and parts[0].windows[0].read.stop < len(asked):
            raise HeedfulError(
                f"The question has {len(asked)} tokens, more than half of the "
                f"{window} that are read at once. Is it the context?"
            )
        return (passage, offsets, places), parts

    def compute(batch: list[View]) -> list[Tensor]:
        logits = head_scores(loaded, batch, lambda _: slice(None))
        row = no_answer_row(loaded.config)
        return [_choices(*pair, row, max_tokens) for pair in zip(batch, logits, strict=True)]

    planned = map(plan, strings_or_pairs(questions))
    for (passage, offsets, places), found in read(loaded, planned, compute, batch_size):
        if not found:
            yield Answer("", 0, 0, 0.0)
            continue
        spans, nothings = torch.stack(found).unbind(1)
        best, score, first, last = max(spans.tolist())
        against, doubt, *_ = min(nothings.tolist())  # windows without the answer all favour none
        if against > best and not always:
            yield Answer("", 0, 0, doubt)
            continue
        start, end = _whole_words(offsets[int(first)][0], offsets[int(last)][1], places)
        yield Answer(passage[start:end], start, end, score)


def no_answer_row(config: Config) -> int:
    """Where a model points if its window holds no answer: at [CLS], which XLNet puts last."""
    return -1 if config.summary == "last" else 0


def _choices(view: View, logits: Tensor, no_answer: int, longest: int) -> Tensor:
    """A row for the window's best span, and one for no answer.

    Each holds the summed logits, which windows compete on, the probability, and the first and the
    last token.
    """
    tokens = view.windows[1].read
    inside, nothing = logits[view.rows(tokens, text=1)].double(), logits[no_answer].double()
    totals = torch.cat([nothing[None], inside]).logsumexp(0).sum()
    lengths = torch.arange(len(inside)) - torch.arange(len(inside))[:, None]
    sums = (inside[:, :1] + inside[:, 1]).masked_fill(
        (lengths < 0) | (lengths >= longest), -torch.inf
    )
    first, last = divmod(int(sums.argmax()), len(inside))
    scores = torch.stack([sums[first, last], nothing.sum()])
    places = torch.tensor([[first, last], [0, 0]]) + tokens.start
    return torch.column_stack([scores, (scores - totals).exp(), places])


def _whole_words(start: int, end: int, places: list[Slice]) -> Slice:
    first = bisect_right(places, start, key=lambda place: place[1])
    last = bisect_right(places, end - 1, key=lambda place: place[0]) - 1
    return (places[first][0], places[last][1]) if first <= last else (start, start)
