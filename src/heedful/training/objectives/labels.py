"""Learning from labels: for a text, for each word, or for where an answer starts and ends."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from heedful.data.examples import (
    Labelled,
    Question,
    Tagged,
    match_labels,
    read_labelled,
    read_questions,
    read_tagged,
)
from heedful.data.labels import scores
from heedful.evaluation.judges import judge_labelled, judge_questions, judge_tagged, rate_labels
from heedful.evaluation.records import Record
from heedful.tasks.answer import WINDOW, no_answer_row
from heedful.tasks.classify import classify, problem
from heedful.tasks.reading import View, views
from heedful.text.sentences import first_tokens
from heedful.training.corpus import bits
from heedful.training.objectives.objective import Objective


class _Labels(Objective):
    """Long texts are cut into the same windows as when the model is run."""

    def record(self, view: View, targets: Any, rows: Sequence[int] = ()) -> Record:
        ids, config = view.input.ids, self.model.config
        if config.encoder_layers and config.decoder_layers:
            behind = [self.model.start, *ids[:-1]]
            return Record(behind, targets, rows, source=ids)
        return Record(ids, targets, rows, segments=view.input.segments)

    @functools.cached_property
    def number(self) -> Any:
        """From a label in the data to the model's output."""
        known = self.model.config.labels
        return functools.cache(lambda label: known.index(match_labels([label], known)[label]))


class Classify(_Labels):
    head = "classify"
    ranking = ("accuracy", "pearson")
    read = staticmethod(read_labelled)

    @staticmethod
    def texts(example: Labelled) -> Sequence[str]:
        return example.texts

    @staticmethod
    def labels(example: Labelled) -> Sequence[str]:
        return [example.label]

    def records(self, examples: Iterable[Labelled]) -> Iterator[Record]:
        numeric, row = problem(self.model) == "regression", self.model.config.summary_row
        for example in examples:
            target = bits(scores([example.label])) if numeric else [self.number(example.label)]
            for view in views(
                self.model, [*map(self.tokenizer.encode, example.texts)], self.window
            ):
                yield self.record(view, target, [row % len(view.input.ids)])

    def judge(self, examples: Sequence[Labelled]) -> dict[str, Any]:
        return judge_labelled(self.model, examples)

    def judge_scored(
        self, examples: Sequence[Labelled], logits: Sequence[Tensor]
    ) -> dict[str, Any]:
        rows, known = torch.cat(list(logits)), self.model.config.labels
        if len(rows) > len(examples):  # the job joins a long text's windows
            return self.judge(examples)
        if problem(self.model) == "regression":
            return rate_labels(self.model, examples, rows[:, 0].tolist())
        return rate_labels(self.model, examples, [known[i] for i in rows.argmax(1).tolist()])

    def samples(self, examples: Sequence[Labelled]) -> list[tuple[str, str]]:
        items = [e.texts if len(e.texts) == 2 else e.texts[0] for e in examples[:2]]
        found = classify(items, model=self.model)
        shown = [f"{result.label} {result.scores[result.label]:.2f}" for result in found]
        return [(" | ".join(e.texts), text) for e, text in zip(examples, shown, strict=False)]


class Tag(_Labels):
    head = "tag"
    ranking = ("f1", "accuracy")
    read = staticmethod(read_tagged)

    @staticmethod
    def texts(example: Tagged) -> Sequence[str]:
        return [" ".join(example.words)]

    @staticmethod
    def labels(example: Tagged) -> Sequence[str]:
        return example.labels

    def records(self, examples: Iterable[Tagged]) -> Iterator[Record]:
        """A word's first token carries its label."""
        for example in examples:
            ids, offsets = self.tokenizer.locate(" ".join(example.words))
            ends = accumulate(len(word) + 1 for word in example.words)
            places = [
                (end - 1 - len(w), end - 1) for w, end in zip(example.words, ends, strict=True)
            ]
            labelled = list(zip(first_tokens(places, offsets), example.labels, strict=True))
            for view in views(self.model, [ids], self.window):
                owned, shift = view.windows[0].owned, view.rows(slice(0, 0)).start
                own = [
                    (t, label)
                    for t, label in labelled
                    if t is not None and owned.start <= t < owned.stop
                ]
                if own:
                    yield self.record(
                        view, [self.number(x) for _, x in own], [t + shift for t, _ in own]
                    )

    def judge(self, examples: Sequence[Tagged]) -> dict[str, Any]:
        """An undefined F1 counts as 0, so that all validations are ranked by one measure."""
        report = judge_tagged(self.model, examples)
        return report | {"f1": report["f1"] or 0.0} if "f1" in report else report


class Answer(_Labels):
    head = "answer"
    ranking = ("f1",)
    context = WINDOW
    read = staticmethod(read_questions)

    @staticmethod
    def texts(example: Question) -> Sequence[str]:
        return [example.context, example.question]

    def records(self, examples: Iterable[Question]) -> Iterator[Record]:
        """A window that does not hold the whole answer points at [CLS] instead."""
        locate = functools.lru_cache(maxsize=1)(self.tokenizer.locate)
        for example in examples:
            ids, offsets = locate(example.context)
            text, start = example.answers[0] if example.answers else ("", 0)
            inside = [i for i, (a, b) in enumerate(offsets) if a < start + len(text) and b > start]
            if text and not inside:
                self.skipped += 1
                continue
            for view in views(
                self.model, [self.tokenizer.encode(example.question), ids], self.window
            ):
                row = no_answer_row(self.model.config) % len(view.input.ids)
                read, span = view.windows[1].read, slice(row, row)
                if inside and read.start <= inside[0] and inside[-1] < read.stop:
                    span = view.rows(slice(inside[0], inside[-1]), text=1)
                yield self.record(view, [span.start, span.stop])

    def judge(self, examples: Sequence[Question]) -> dict[str, Any]:
        return judge_questions(self.model, examples)
