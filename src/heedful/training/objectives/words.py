"""Word vectors, by CBOW or skip-gram with negative sampling (Mikolov et al. 2013).

The model has no blocks: the embeddings are the vectors, and the output layer holds a second set.
Negative sampling learns how much likelier a word is in this context than anywhere. The output's
bias is fixed at each word's log-frequency, so the two together give the word's probability.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heedful.checkpoints.model import Model
from heedful.evaluation.records import Record, joined, states
from heedful.training.corpus import Corpus
from heedful.training.learner import Learner
from heedful.training.objectives.pretexts import Puzzles

_SAMPLES = 5  # of noise, for each target
_COMMON = 1e-3  # words with a larger share of the text than this are often passed over


class WordVectors(Puzzles):
    head = "fill"
    stacks = ()
    context = 128
    shape: ClassVar = {"tied": False, "head_activation": None, "positions": "none", "heads": 1}

    def learner(self, corpus: Corpus, base: Model | None) -> Learner:
        counts = corpus.frequencies(self.model.config.vocabulary) + 0.5
        shares = counts / counts.sum()
        self._kept = np.minimum(1, np.sqrt(_COMMON / shares))
        self._noise = np.cumsum(shares * self._kept)  # as the targets that remain
        module: Any = self.model.module
        module.head.output.bias.requires_grad_(False).copy_(torch.from_numpy(np.log(shares)))
        if base is None:
            with torch.no_grad():
                module.head.output.weight.zero_()
                module.embedding.weight.mul_(0.1)[self.tokenizer.unknown] = 0
        return NoiseLearner(module, self.plan)

    def vary(self, puzzle: Record, random: np.random.Generator, training: bool) -> Record:
        if not training:
            return puzzle
        kept = random.random(len(puzzle.targets)) < self._kept[puzzle.targets]
        noise = np.searchsorted(
            self._noise, self._noise[-1] * random.random((kept.sum(), _SAMPLES))
        )
        tokens = puzzle.tokens[np.repeat(kept, puzzle.bags)]
        return Record(tokens, puzzle.targets[kept], bags=puzzle.bags[kept], noise=noise)


class NoiseLearner(Learner):
    """Training tells each target from noise. Validation takes the softmax over all words."""

    def losses(self, records: Sequence[Record]) -> tuple[Tensor, Tensor]:
        if not isinstance(records[0].noise, np.ndarray):
            return super().losses(records)
        targets, noise = (joined(records, field, self.device) for field in ("targets", "noise"))
        words = torch.column_stack([targets, noise])  # [targets, 1 + samples]
        outputs = functional.embedding(words, self.module.get_parameter("head.output.weight"))
        odds = (outputs * states(self.module, records)[0][:, None]).sum(-1) - math.log(_SAMPLES)
        loss = functional.softplus(-odds[:, 0]).sum() + functional.softplus(odds[:, 1:]).sum()
        return loss, loss.new_zeros(())
