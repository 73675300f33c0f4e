"""The hypotheses of one request. Greedy search and sampling are a beam of one."""

import heapq
import math
import random
from collections.abc import Iterator, Sequence
from operator import attrgetter

from heedful.decoding.filters import Choice
from heedful.decoding.rules import Hypothesis, Request, Rules, StopReason
from heedful.errors import HeedfulError

_NOTHING: Choice = (-math.inf, 0, -math.inf)


class Beam:
    def __init__(self, request: Request, rules: Rules) -> None:
        self.request, self.rules = request, rules
        self.live = [Hypothesis()]  # best first; empty once the search is over
        self.finished: list[Hypothesis] = []  # best first
        # A generator of its own, so that its draws do not depend on the rest of the batch.
        self.random = random.Random(rules.seed) if rules.temperature else None

    def extend(self, choices: Sequence[Iterator[Choice]]) -> list[int]:
        """Keep the best continuations of the live hypotheses, and return whose they are.

        Each one's choices come best first, so only the first that it has left can be the next best.
        """
        width, earlier = self.rules.beam, self.live
        firsts = []
        for parent, hypothesis in enumerate(earlier):
            gain, token, logprob = next(choices[parent], _NOTHING)
            firsts.append((-hypothesis.score - gain, parent, token, logprob))
        heapq.heapify(firsts)
        self.live, parents, rank = [], [], 0
        while len(parents) < width and firsts[0][0] < math.inf:
            cost, parent, token, logprob = firsts[0]
            tokens, logprobs, before, _ = earlier[parent]
            tokens, logprobs = (*tokens, token), (*logprobs, logprob)
            if (reason := self._stop_reason(tokens)) is None:
                self.live.append(Hypothesis(tokens, logprobs, -cost))
                parents.append(parent)
            elif rank < width:
                score = self._penalised(-cost, len(tokens))
                self.finished.append(Hypothesis(tokens, logprobs, score, reason))
                self.finished.sort(key=attrgetter("score"), reverse=True)
                del self.finished[width:]
            gain, token, logprob = next(choices[parent], _NOTHING)
            heapq.heapreplace(firsts, (-before - gain, parent, token, logprob))
            rank += 1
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
