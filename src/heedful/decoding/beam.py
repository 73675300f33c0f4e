"""The hypotheses of one request. Greedy search and sampling are a beam of one."""

import math
import random
from operator import attrgetter

from heedful.decoding.filters import Choices
from heedful.decoding.rules import Hypothesis, Request, Rules, StopReason
from heedful.errors import HeedfulError


class Beam:
    def __init__(self, request: Request, rules: Rules) -> None:
        self.request, self.rules = request, rules
        self.live = [Hypothesis()]  # best first; empty once the search is over
        self.finished: list[Hypothesis] = []  # best first
        # A generator of its own, so that its draws do not depend on the rest of the batch.
        self.random = random.Random(rules.seed) if rules.temperature else None

    def extend(self, choices: Choices, first: int) -> list[int]:
        """Keep the best continuations of the live hypotheses, which are the rows from `first` on.

        Returns the rows that they continue.
        """
        count, gains, tokens, logprobs = choices
        width, earlier, start = self.rules.beam, self.live, first * count
        scores = [
            hypothesis.score + gain
            for row, hypothesis in enumerate(earlier, first)
            for gain in gains[row * count : (row + 1) * count]
        ]
        parents: list[int] = []
        self.live = []
        ranking = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
        for rank, option in enumerate(ranking):
            if len(parents) == width or (score := scores[option]) == -math.inf:
                break
            parent = earlier[option // count]
            written = (*parent.tokens, tokens[start + option])
            likelihoods = (*parent.logprobs, logprobs[start + option])
            if (reason := self._stop_reason(written)) is None:
                self.live.append(Hypothesis(written, likelihoods, score))
                parents.append(first + option // count)
            elif rank < width:
                score = self._penalised(score, len(written))
                self.finished.append(Hypothesis(written, likelihoods, score, reason))
                self.finished.sort(key=attrgetter("score"), reverse=True)
                del self.finished[width:]
        if not self.live and not self.finished:
            raise HeedfulError("The decoding options leave no token that the model may write.")
        if self.live and len(self.finished) == width and not self._worth_continuing():
            self.live, parents = [], []
        return parents

    def _stop_reason(self, tokens: tuple[int, ...]) -> StopReason | None:
        request, at_limit = self.request, len(tokens) == self.request.max_tokens
        if tokens[-1] in self.rules.ends:
            return "length" if at_limit and self.rules.forced_last is not None else "end"
        if request.stops and request.stops(tokens):
            return "stop"
        return "length" if at_limit else None

    def _penalised(self, score: float, length: int) -> float:
        return score / length**self.rules.length_penalty

    def _worth_continuing(self) -> bool:
        rules, best = self.rules, self.live[0]
        if rules.early_stopping is True:
            return False
        patient = rules.early_stopping == "never" and rules.length_penalty > 0
        length = self.request.max_tokens if patient else len(best.tokens)
        return self._penalised(best.score, length) > self.finished[-1].score
