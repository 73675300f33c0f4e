"""The decoding loop. Finished requests leave the batch at once, and others take their rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor

from heedful.decoding.beam import Beam
from heedful.decoding.filters import choices
from heedful.decoding.rules import Hypothesis, Request, Rules

# step(parents, tokens, new): row i continues the last call's row parents[i] with tokens[i], and one
# more row begins each new request. It returns the next token's logits, [rows, vocabulary].
Step = Callable[[Sequence[int], Sequence[int], Sequence[Request]], Tensor]

_READ_AT_ONCE = 2048  # tokens of new prompts and sources in one step


class _Batch:
    def __init__(self, step: Step, rules: Rules) -> None:
        self.step, self.rules = step, rules
        self.beams: list[Beam] = []
        self.parents: list[int] = []

    @torch.inference_mode()
    def advance(self, new: Sequence[Beam] = ()) -> None:
        tokens = [hypothesis.tokens[-1] for beam in self.beams for hypothesis in beam.live]
        logits = self.step(self.parents, tokens, [beam.request for beam in new])
        beams = [*self.beams, *new]
        rows = [(beam.request, hypothesis.tokens) for beam in beams for hypothesis in beam.live]
        draws = [beam.random.random() for beam in beams if beam.random]
        options = choices(logits, rows, self.rules, draws)
        first, self.parents = 0, []
        for beam in beams:
            end = first + len(beam.live)
            self.parents += beam.extend(options, first)
            first = end
        self.beams = [beam for beam in beams if beam.live]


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
        free, reading = batch_size - len(batch.beams), 0
        if free >= max(1, batch_size // 8):  # several at a time, to give the encoder enough rows
            room = capacity - sum(claim(beam.request) for beam in batch.beams)
            while len(new) < free and room > 0 and reading < _READ_AT_ONCE:
                if (request := next(waiting, None)) is None:
                    break
                new.append(Beam(request, rules))
                room -= claim(request)
                reading += len(request.source) + len(request.prompt)
        if not new and not batch.beams:
            return
        in_order += new
        batch.advance(new)
        while in_order and not in_order[0].live:
            yield in_order.popleft().finished


def follow(step: Step, request: Request, rules: Rules) -> Iterator[Hypothesis]:
    """One request's best hypothesis after each step. The last has a stop reason."""
    batch, beam = _Batch(step, rules), Beam(request, rules)
    batch.advance([beam])
    while beam.live:
        yield beam.live[0]
        batch.advance()
    yield beam.finished[0]
