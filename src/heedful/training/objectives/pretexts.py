"""Learning from puzzles that are made of plain text. `evaluation.puzzles` makes them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from heedful.checkpoints.model import Model
from heedful.data.documents import read_documents
from heedful.data.examples import Columns
from heedful.errors import HeedfulError
from heedful.evaluation.pretexts import judge_pretext
from heedful.evaluation.puzzles import ORDERS, PRETEXTS
from heedful.evaluation.records import Record, states
from heedful.model import Head
from heedful.training.corpus import Corpus
from heedful.training.learner import Learner
from heedful.training.objectives.language import Line, Text, masked
from heedful.training.objectives.objective import Seed


class Puzzles(Text):
    """Its examples are sentences, and an empty one ends a document."""

    context = 256

    @staticmethod
    def read(paths: Sequence[Path], columns: Columns) -> Iterator[Line]:
        return map(Line, read_documents(paths, columns))

    def records(self, examples: Iterable[Line]) -> Iterator[Record]:
        pretext, sentences = PRETEXTS[self.plan["task"]], (line.text for line in examples)
        for index, record in enumerate(pretext.records(self.model, sentences, self.window)):
            if not index:  # a base that lacks a token for it is refused before the run begins
                self._pose(record, 0, None)
            yield record

    def unusable(self) -> str:
        return "a blank line ends a document, and each has too few sentences or known words."

    def draw(self, corpus: Corpus, index: int, seed: Seed | None) -> Record:
        return self._pose(corpus[index], index, seed)

    def _pose(self, record: Record, index: int, seed: Seed | None) -> Record:
        random = np.random.default_rng(seed or index)
        puzzle = PRETEXTS[self.plan["task"]].pose(self.model, record, random)
        return self.vary(puzzle, random, training=seed is not None)

    def vary(self, puzzle: Record, random: np.random.Generator, training: bool) -> Record:
        """What training adds to the puzzle that is evaluated."""
        return puzzle


class Permutation(Puzzles):
    head = "fill"
    context = 128

    def records(self, examples: Iterable[Line]) -> Iterator[Record]:
        """A row of attention with every key hidden is uniform, so it would see the answer too."""
        if self.plan.get("window") or self.model.config.window:  # its own, or that of its base
            raise HeedfulError(
                "permutation cannot learn with a window of attention, which may hold no token that "
                "is known yet. Leave out --window, or choose a base without one."
            )
        return super().records(examples)


class GapSentences(Puzzles):
    head = "generate"
    stacks = ("encoder", "decoder")


class Neighbours(GapSentences):
    """The decoder sees one vector for the whole sentence, the one that `embed` gives."""

    shape: ClassVar = {"bottleneck": True}


class SentenceOrder(Puzzles):
    """As in ALBERT, masked words are predicted too. The head that is saved tells the order."""

    head = "classify"
    fixed_labels = ORDERS

    def vary(self, puzzle: Record, random: np.random.Generator, training: bool) -> Record:
        controls = [token for token, _ in self.tokenizer.pair.parts if token is not None]
        words = np.flatnonzero(~np.isin(puzzle.tokens, controls))
        return masked(self.model, puzzle._replace(follows=puzzle.targets), words, random)

    def learner(self, corpus: Corpus, base: Model | None) -> Learner:
        return _OrderLearner(self.model, self.plan, base)

    def judge(self, examples: Sequence[Line]) -> dict[str, Any]:
        return {"accuracy": judge_pretext(self.model, (line.text for line in examples))["accuracy"]}

    def rank(self, measures: dict[str, Any]) -> tuple[float, float]:
        return -measures["loss"] - measures["masked_loss"], 0.0


class _OrderLearner(Learner):
    names = ("loss", "masked_loss")

    def __init__(self, model: Model, plan: dict[str, Any], base: Model | None) -> None:
        super().__init__(model.module, plan)
        self.words = Head(replace(model.config, task="fill", head_activation="gelu"))
        if base and base.module.head.state_dict().keys() == self.words.state_dict().keys():
            self.words.load_state_dict(base.module.head.state_dict())
        self.words.output.weight = model.module.embedding.weight

    def counts(self, records: Sequence[Record]) -> list[int]:
        return super().counts(records)[::-1]

    def losses(self, records: Sequence[Record]) -> tuple[Tensor, Tensor]:
        x, firsts = states(self.module, records)
        order = self.pair_loss(self.module.head(firsts), records)
        return order, self.token_loss(self.words, x, records)
