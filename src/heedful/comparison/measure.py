"""Scoring and timing a trained variant."""

import itertools
import json
import math
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Any

import numpy as np

from heedful.checkpoints import saved
from heedful.checkpoints.model import Model
from heedful.comparison.results import Outcome
from heedful.data.lines import read_lines
from heedful.evaluation import judges, metrics
from heedful.evaluation.likelihood import masked_loss, text_loss
from heedful.evaluation.metrics import Report
from heedful.tasks.info import info
from heedful.training.folder import RunFolder
from heedful.training.objectives import Objective


def _judge_text(model: Model, pieces: Sequence[Any]) -> Report:
    """Unlike perplexity, bits per character also compare models with different tokenizers."""
    lines = _lines(pieces)
    report = text_loss(model, lines)
    bits = report["loss"] * report["tokens"] / math.log(2)
    return report | {"bits_per_character": bits / len("\n".join(lines))}


JUDGES: dict[str, tuple[Callable[..., Report], str]] = {  # and the measures to show
    "translate": (judges.judge_pairs, "bleu chrf"),
    "lm": (_judge_text, "bits_per_character perplexity"),
    "mlm": (lambda model, pieces: masked_loss(model, _lines(pieces)), "perplexity"),
    "classify": (judges.judge_labelled, "accuracy macro_f1 pearson spearman"),
    "tag": (judges.judge_tagged, "f1 accuracy"),
    "answer": (judges.judge_questions, "f1 exact_match"),
}
_CUTS = (0.2, 0.4, 0.6, 0.8, 0.95)  # the longest are where models differ, so they get their own
_WARM_UP = 32  # examples that load the kernels and the metrics before the clock starts


@dataclass(frozen=True)
class Exam:
    """The examples that every variant is scored on."""

    task: str
    objective: type[Objective]
    examples: Sequence[Any]

    @cached_property
    def digest(self) -> int:
        own = self.objective
        parts = (part for x in self.examples for part in (*own.texts(x), *own.labels(x)))
        return zlib.crc32("\0".join(parts).encode())

    @property
    def size(self) -> int:
        return sum(map(len, self._texts)) if self.objective.running_text else len(self.examples)

    @cached_property
    def unit(self) -> str:
        """Of length. Chinese and Thai have no spaces to count words by."""
        if self.objective.running_text or self.objective.reads_pictures:
            return ""
        return "words" if median(len(text.split()) for text in self._texts) > 1 else "characters"

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The examples' places, for each range of the length of their first text."""
        if not self.unit:
            return {}
        lengths = np.array([len(x.split() if self.unit == "words" else x) for x in self._texts])
        ranges = np.searchsorted(np.quantile(lengths, _CUTS, method="lower"), lengths)
        found = {}
        for own in (np.flatnonzero(ranges == number) for number in np.unique(ranges)):
            ends = sorted({lengths[own].min(), lengths[own].max()})
            found["–".join(map(str, ends))] = own.tolist()
        return found

    @property
    def _texts(self) -> list[str]:
        return [next(iter(self.objective.texts(example)), "") for example in self.examples]

    def sit(self, model: Model) -> tuple[Report, dict[str, Report], float]:
        """The report on all the examples, that on each group, and the seconds for all."""
        judge, examples = JUDGES[self.task][0], self.examples
        judge(model, examples[:_WARM_UP])
        began = time.perf_counter()
        if self.task != "translate":
            whole, seconds = judge(model, examples), time.perf_counter() - began
            parts = {k: judge(model, [examples[i] for i in own]) for k, own in self.groups.items()}
            return whole, parts, seconds
        outputs, language = judges.written(model, self._texts)  # once, and timed without BLEU
        seconds = time.perf_counter() - began

        references = [reference for _, reference in examples]

        def score(texts: Sequence[str], places: Sequence[int]) -> Report:
            given, wanted = ([side[i] for i in places] for side in (texts, references))
            return metrics.translation(given, wanted, language)

        # Under four words even the references get a BLEU of 0, so such a group has none.
        groups = {k: own for k, own in self.groups.items() if score(references, own)["bleu"]}
        parts = {k: score(outputs, own) for k, own in groups.items()}
        return metrics.translation(outputs, references, language), parts, seconds


def measure(outcome: Outcome, model: Model, run: RunFolder, exam: Exam) -> Outcome:
    whole, parts, seconds = exam.sit(model)
    scores = {k: whole[k] for k in JUDGES[exam.task][1].split() if whole.get(k) is not None}
    main = next(iter(scores), "")
    position, described = saved.read_notes(run.state)["position"], info(model)
    curves = [json.loads(line) for line in read_lines(run.metrics)]
    layers = filter(None, (described.encoder_layers, described.decoder_layers))
    return replace(
        outcome,
        shape=f"{' + '.join(map(str, layers))} × {described.width}",
        parameters=described.parameters,
        vocabulary=described.vocabulary,
        steps=position["step"],
        seconds=position["seconds"],
        valid_loss=saved.read_notes(run.weights).get("measures", {}).get("loss"),
        scores=scores,
        by_length={name: part[main] for name, part in parts.items() if part.get(main) is not None},
        tokens_per_second=training_speed(curves, position),
        examples_per_second=exam.size / seconds,
        curves=curves,
    )


def training_speed(curves: Sequence[dict[str, Any]], position: dict[str, Any]) -> float:
    """Tokens a second, between those entries of a run's log that have no validation between."""
    pairs = [(a, b) for a, b in itertools.pairwise(curves) if a["split"] == b["split"] == "train"]
    steps, seconds = (sum(b[key] - a[key] for a, b in pairs) for key in ("step", "seconds"))
    rate = steps / seconds if seconds else position["step"] / position["seconds"]
    return rate * position["tokens"] / position["step"]


def _lines(pieces: Sequence[Any]) -> list[str]:
    """Training reads running text in pieces. These are the lines that `evaluate` would read."""
    text = "".join("\n\n" if piece.last else piece.text for piece in pieces)
    return text.removesuffix("\n").split("\n")
