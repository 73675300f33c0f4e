"""The hypotheses of all the requests under way. Greedy search and sampling are a beam of one."""

import math
import random
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from heedful.decoding.filters import Array, Choices, Row
from heedful.decoding.rules import Hypothesis, Request, Rules, StopReason
from heedful.errors import HeedfulError


class Beam:
    """What the search has found for one request."""

    def __init__(self, request: Request, rules: Rules) -> None:
        self.request, self.over = request, False
        self.finished: list[Hypothesis] = []  # best first
        # A generator of its own, so that its draws do not depend on the rest of the batch.
        self.random = random.Random(rules.seed) if rules.temperature else None


class Beams(Sequence[Row]):
    """The live hypotheses, a row each: beam after beam, and the best of each beam first."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.beams: list[Beam] = []
        self.limits = self.lengths = self.owners = np.zeros(0, np.int64)  # [beams] twice, [rows]
        self.scores = np.zeros(0)  # [rows]
        self.history = np.zeros((0, 0, 2))  # [rows, longest]: each token, and its log-probability

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, row: int) -> Row:  # type: ignore[override]
        owner = self.owners.item(row)
        written = self.history[row, : self.lengths.item(owner), 0]
        return self.beams[owner].request, tuple(written.astype(np.int64).tolist())

    def hypothesis(self, row: int) -> Hypothesis:
        tokens = tuple(self[row][1])
        logprobs = tuple(self.history[row, : len(tokens), 1].tolist())
        return Hypothesis(tokens, logprobs, self.scores.item(row))

    def begin(self, new: Sequence[Beam]) -> None:
        def longer(x: Array) -> Array:
            return np.concatenate([x, np.zeros((len(new), *x.shape[1:]), x.dtype)])

        self.owners = np.concatenate([self.owners, len(self.beams) + np.arange(len(new))])
        self.limits = np.concatenate([self.limits, [beam.request.max_tokens for beam in new]])
        self.lengths, self.scores = longer(self.lengths), longer(self.scores)
        self.history, self.beams = longer(self.history), [*self.beams, *new]

    def extend(self, choices: Choices) -> tuple[Array, Array]:
        """Keep each beam's best continuations. Returns the rows that go on, and their tokens."""
        width, each = self.rules.beam, choices.tokens.shape[1]
        # All the options in one line: beam after beam, and the best of each beam first.
        owners, scores = self.owners.repeat(each), (self.scores[:, None] + choices.gains).ravel()
        order, firsts = np.lexsort((-scores, owners)), owners.searchsorted(owners)
        parents, scores = order // each, scores[order]
        tokens, logprobs = choices.tokens.take(order), choices.logprobs.take(order)
        ending = (self.lengths + 1 == self.limits)[owners]
        for end in self.rules.ends:
            ending |= tokens == end
        stopped = self._stopped(owners, parents, tokens, ending)
        ending[stopped] = True
        possible = scores > -math.inf
        going = possible & ~ending
        before = going.cumsum() - going
        going &= before - before[firsts] < width
        for option in (ending & possible).nonzero()[0].tolist():
            if option - firsts.item(option) < width:
                last = tokens.item(option), logprobs.item(option), scores.item(option)
                self._finish(parents.item(option), *last, option in stopped)
        kept = self._settle(going.nonzero()[0], owners, scores)
        parents, tokens, self.scores = parents[kept], tokens[kept], scores[kept]
        self._write(parents, tokens, logprobs[kept])
        return parents, tokens

    def _stopped(self, owners: Array, parents: Array, tokens: Array, ending: Array) -> list[int]:
        """The options that complete a stop string, among those that a beam has room for."""
        found = []
        for owner, beam in enumerate(self.beams):
            if beam.request.stops:
                room = self.rules.beam
                for option in range(*owners.searchsorted([owner, owner + 1])):
                    written = (*self[parents[option]][1], tokens.item(option))
                    if written[-1] not in self.rules.ends and beam.request.stops(written):
                        found.append(option)
                    elif not ending[option] and not (room := room - 1):
                        break
        return found

    def _finish(self, row: int, token: int, logprob: float, score: float, stopped: bool) -> None:
        beam, (tokens, logprobs, *_) = self.beams[self.owners.item(row)], self.hypothesis(row)
        forced = len(tokens) + 1 == beam.request.max_tokens and self.rules.forced_last is not None
        reason: StopReason = "stop" if stopped else "length"
        if token in self.rules.ends and not forced:
            reason = "end"
        score = self._penalised(score, len(tokens) + 1)
        beam.finished.append(Hypothesis((*tokens, token), (*logprobs, logprob), score, reason))
        beam.finished.sort(key=attrgetter("score"), reverse=True)
        del beam.finished[self.rules.beam :]

    def _settle(self, going: Array, owners: Array, scores: Array) -> Array:
        """End the beams that have no hope of a better result, and return the others' options."""
        owners = owners[going]
        starts, over = owners.searchsorted(np.arange(len(self.beams) + 1)).tolist(), False
        for owner, beam in enumerate(self.beams):
            if starts[owner] == starts[owner + 1]:
                if not beam.finished:
                    raise HeedfulError(
                        "The decoding options leave no token that the model may write."
                    )
                beam.over = over = True
            elif len(beam.finished) == self.rules.beam:
                best, length = scores.item(going[starts[owner]]), self.lengths.item(owner) + 1
                if not self._worth_continuing(beam, best, length):
                    beam.over = over = True
        if over:
            left = np.array([not beam.over for beam in self.beams])
            going, owners = going[left[owners]], (left.cumsum() - 1)[owners[left[owners]]]
            self.limits, self.lengths = self.limits[left], self.lengths[left]
            self.beams = [beam for beam in self.beams if not beam.over]
        self.owners = owners
        return going

    def _write(self, parents: Array, tokens: Array, logprobs: Array) -> None:
        places, history = self.lengths[self.owners], self.history[parents]
        if max(self.lengths.tolist(), default=0) >= history.shape[1]:
            history = np.concatenate([history, np.zeros((len(parents), 16, 2))], axis=1)
        rows = np.arange(len(parents))
        history[rows, places, 0], history[rows, places, 1] = tokens, logprobs
        self.history, self.lengths = history, self.lengths + 1

    def _penalised(self, score: float, length: int) -> float:
        return score / length**self.rules.length_penalty

    def _worth_continuing(self, beam: Beam, best: float, length: int) -> bool:
        rules = self.rules
        if rules.early_stopping is True:
            return False
        patient = rules.early_stopping == "never" and rules.length_penalty > 0
        length = beam.request.max_tokens if patient else length
        return self._penalised(best, length) > beam.finished[-1].score
