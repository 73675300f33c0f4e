"""The decoding loop. Finished requests leave the batch at once, and others take their rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from heedful.decoding.beam import Beam, Beams
from heedful.decoding.filters import Array, choices
from heedful.decoding.rules import Hypothesis, Request, Rules

# step(parents, tokens, new): row i continues the last call's row parents[i] with tokens[i], and one
# more row begins each new request. It returns the next token's logits, [rows, vocabulary].
Step = Callable[[Array, Array, Sequence[Request]], Tensor]

_READ_AT_ONCE = 2048  # tokens of new prompts and sources in one step


class _Batch:
    def __init__(self, step: Step, rules: Rules) -> None:
        self.step, self.rules, self.live = step, rules, Beams(rules)
        self.parents = self.tokens = np.zeros(0, np.int64)

    @torch.inference_mode()
    def advance(self, new: Sequence[Beam] = (), until_one_ends: bool = False) -> None:
        if new:
            self.live.begin(new)
        count = len(self.live.beams)
        while len(self.live.beams) == count:
            draws = [beam.random.random() for beam in self.live.beams if beam.random]
            logits = self.step(self.parents, self.tokens, [beam.request for beam in new])
            options = choices(logits, self.live, self.rules, draws)
            self.parents, self.tokens = self.live.extend(options)
            if not until_one_ends:
                break


def search(
    step: Step, requests: Iterable[Request], rules: Rules, batch_size: int, capacity: int = 2**62
) -> Iterator[list[Hypothesis]]:
    """Each request's hypotheses, best first, in the order of the requests.

    At most `batch_size` are searched at once, and no more are begun when those under way may come
    to need `capacity` tokens of cache.
    """

    def claim(request: Request) -> int:
        return len(request.source) + len(request.prompt) + rules.beam * request.max_tokens

    waiting, batch = iter(requests), _Batch(step, rules)
    in_order: deque[Beam] = deque()
    while True:
        new: list[Beam] = []
        free, reading = batch_size - len(batch.live.beams), 0
        if free >= max(1, batch_size // 8):  # several at a time, to give the encoder enough rows
            room = capacity - sum(claim(beam.request) for beam in batch.live.beams)
            while len(new) < free and room > 0 and reading < _READ_AT_ONCE:
                if (request := next(waiting, None)) is None:
                    break
                new.append(Beam(request, rules))
                room -= claim(request)
                reading += len(request.source) + len(request.prompt)
        if not new and not batch.live.beams:
            return
        in_order += new
        batch.advance(new, until_one_ends=not new)  # till then, there will be no room either
        while in_order and in_order[0].over:
            yield in_order.popleft().finished


def follow(step: Step, request: Request, rules: Rules) -> Iterator[Hypothesis]:
    """One request's best hypothesis after each step. The last has a stop reason."""
    batch, beam = _Batch(step, rules), Beam(request, rules)
    batch.advance([beam])
    while not beam.over:
        yield batch.live.hypothesis(0)
        batch.advance()
    yield beam.finished[0]
