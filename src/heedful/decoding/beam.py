"""The hypotheses of one request. Greedy search and sampling are a beam of one."""

import math
import random
from collections.abc import Sequence
from operator import attrgetter, itemgetter

from heedful.decoding.filters import Choice
from heedful.decoding.rules import Hypothesis, Request, Rules, StopReason
from heedful.errors import HeedfulError


class Beam:
    def __init__(self, request: Request, rules: Rules) -> None:
        self.request, self.rules = request, rules
        self.live = [Hypothesis()]  # best first; empty once the search is over
        self.finished: list[Hypothesis] = []  # best first
        # A generator of its own, so that its draws do not depend on the rest of the batch.
        self.random = random.Random(rules.seed) if rules.temperature else None

    def extend(self, choices: Sequence[Sequence[Choice]]) -> list[int]:
        """Keep the best continuations of the live hypotheses, and return whose they are."""
        width, earlier = self.rules.beam, self.live
        options = [
            (hypothesis.score + gain, parent, token, logprob)
            for parent, hypothesis in enumerate(earlier)
            for gain, token, logprob in choices[parent]
            if gain > -math.inf
        ]
        options.sort(key=itemgetter(0), reverse=True)
        self.live, parents = [], []
        for rank, (score, parent, token, logprob) in enumerate(options):
            tokens, logprobs = (
                (*earlier[parent].tokens, token),
                (*earlier[parent].logprobs, logprob),
            )
            reason = self._stop_reason(tokens)
            if reason is None:
                self.live.append(Hypothesis(tokens, logprobs, score))
                parents.append(parent)
                if len(parents) == width:
                    break
            elif rank < width:
                score = self._penalised(score, len(tokens))
                self.finished.append(Hypothesis(tokens, logprobs, score, reason))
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
