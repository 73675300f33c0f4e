"""The result of translating or summarising, put together from a text's parts."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

from heedful.decoding import Hypothesis
from heedful.decoding.rules import StopReason
from heedful.tasks.writing import Writer

_SEVERITY: tuple[StopReason, ...] = ("end", "stop", "length")


@dataclass(frozen=True)
class Rewrite:
    text: str
    score: float = 0.0  # log-probability over length^length_penalty; the mean, for several parts
    stop_reason: StopReason = "end"  # "length" if any part ran into its limit, as a loop does
    candidates: tuple["Rewrite", ...] = ()  # with n_best: all of them, best first


def rewrites(writer: Writer, found: Sequence[Hypothesis], original: str) -> Iterator[Rewrite]:
    """A part's hypotheses as text. If the model wrote nothing at all, the part stays as it was."""
    silent = True
    for tokens, _, score, why in found:
        if (text := writer.text(tokens).strip()) or why == "stop":
            silent = False
            yield Rewrite(text, score, why or "end")
    if silent:
        yield Rewrite(original, found[0].score, "length")


def combine(parts: Sequence[str | Sequence[Rewrite]], n_best: int) -> Rewrite:
    """Join fixed strings and parts with alternatives, in the `n_best` ways that score highest."""
    best: list[tuple[float, Any]] = [(0.0, None)]  # a total, and its choices as a linked list
    scored = 0
    for part in parts:
        if not part:
            continue
        scored += not isinstance(part, str)
        options = [Rewrite(part)] if isinstance(part, str) else part
        longer = [(total + o.score, (o, chain)) for total, chain in best for o in options]
        best = heapq.nlargest(n_best, longer, key=itemgetter(0))
    results = []
    for total, chain in best:
        chosen = []
        while chain:
            option, chain = chain
            chosen.append(option)
        reason = max(
            (option.stop_reason for option in chosen), key=_SEVERITY.index, default=_SEVERITY[0]
        )
        text = "".join(option.text for option in reversed(chosen))
        results.append(Rewrite(text, total / max(1, scored), reason))
    return replace(results[0], candidates=tuple(results)) if n_best > 1 else results[0]
