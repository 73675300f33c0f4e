"""From a step's logits to the tokens that each row may continue with."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from heedful import kernels
from heedful.decoding.rules import Ids, Request, Rules
from heedful.errors import HeedfulError

Row = tuple[Request, Ids]  # and the tokens written so far
Choice = tuple[float, int, float]  # what it adds to the score, the token, its log-probability

_SMALL_K = 128  # the kernel keeps a sorted list, which suits only a few


def top_k(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    count = min(count, x.shape[1])
    if kernels.serves(x) and count <= _SMALL_K:
        return kernels.top_k(x, count)
    values, places = x.topk(count)
    return values, places


def log_sum_exp(x: Tensor) -> Tensor:
    return kernels.log_sum_exp(x) if kernels.serves(x) else x.logsumexp(-1)


def choices(
    logits: Tensor, rows: Sequence[Row], rules: Rules, draws: Sequence[float]
) -> list[list[Choice]]:
    """Each row's best continuations, or the one that its draw from [0, 1) selects.

    The logits [rows, vocabulary] are overwritten.
    """
    totals = log_sum_exp(logits)[:, None]
    if not np.isfinite(totals.sum().item()):
        raise HeedfulError("The model's scores are not finite numbers. Its weights may be damaged.")
    forced = {
        index: [(0.0, token, float(logits[index, token] - totals[index]))]
        for index, row in enumerate(rows)
        if (token := _forced(*row, rules)) is not None
    }
    original = logits
    if rules.repetition_penalty != 1:
        logits = _penalise(logits.clone(), totals, rows, rules)
    bans = [(index, token) for index, row in enumerate(rows) for token in _banned(*row, rules)]
    if bans:
        logits[tuple(torch.tensor(bans).T)] = -torch.inf
    if rules.temperature:
        picked = [sample(row, rules, draw) for row, draw in zip(logits, draws, strict=True)]
        tokens = torch.tensor(picked, device=logits.device)[:, None]
        values = logits.gather(1, tokens)
    else:  # enough to fill the beam even if every end token is among them
        values, tokens = top_k(logits, 1 if rules.beam == 1 else rules.beam + len(rules.ends))
    gains = values - (log_sum_exp(logits)[:, None] if rules.renormalize else totals)
    logprobs = (values if original is logits else original.gather(1, tokens)) - totals
    columns = zip(gains.tolist(), tokens.tolist(), logprobs.tolist(), strict=True)
    return [forced.get(i) or list(zip(*row, strict=True)) for i, row in enumerate(columns)]


def sample(logits: Tensor, rules: Rules, draw: float) -> int:
    """The token at which the cumulative probability passes `draw`, after top-k and then top-p."""
    peak = logits.max().clamp(min=-1e30)  # finite, even if every token is banned
    scaled, tokens = (logits - peak)[None] / max(rules.temperature, 1e-6), None
    if rules.top_k:
        scaled, tokens = top_k(scaled, rules.top_k)
    weights = scaled.exp()
    if rules.top_p is not None and rules.top_p < 1:
        wanted = rules.top_p * float(weights.sum())
        if tokens is None:  # sorting the whole vocabulary is seldom needed
            for count in (64, 2048, weights.shape[1]):
                best, tokens = top_k(weights, count)
                if best.sum() >= wanted:
                    break
            weights = best
        weights = weights[:, : int((weights.cumsum(1) < wanted).sum()) + 1]
    running = weights[0].cpu().cumsum(0, dtype=torch.float64)
    place = min(int(torch.searchsorted(running, draw * running[-1], right=True)), len(running) - 1)
    return place if tokens is None else int(tokens[0, place])


def _forced(request: Request, written: Ids, rules: Rules) -> int | None:
    last = len(written) + 1 == request.max_tokens and rules.forced_last is not None
    if last and (request.may_end is None or request.may_end(written)):
        return rules.forced_last
    return None if written else rules.forced_first


def _banned(request: Request, written: Ids, rules: Rules) -> Iterator[int]:
    if len(written) < request.min_tokens or (request.may_end and not request.may_end(written)):
        yield from rules.ends
    if not written:
        yield from rules.banned_first
    if not rules.banned and not rules.no_repeat_ngram:
        return
    history = (*request.prompt, *written)
    for sequence in rules.banned:
        if len(sequence) == 1 or history[1 - len(sequence) :] == sequence[:-1]:
            yield sequence[-1]
    if size := rules.no_repeat_ngram:
        recent = history[len(history) - size + 1 :]
        for start in range(len(history) - size + 1):
            if history[start : start + size - 1] == recent:
                yield history[start + size - 1]


def _penalise(logits: Tensor, totals: Tensor, rows: Sequence[Row], rules: Rules) -> Tensor:
    """Keskar et al. 2019. As in `transformers`, beams apply it to log-probabilities instead."""
    seen = [
        (i, token) for i, (request, new) in enumerate(rows) for token in {*request.prompt, *new}
    ]
    row, token = torch.tensor(seen).T
    zero = totals[row, 0] if rules.beam > 1 else 0.0
    x = logits[row, token] - zero
    penalty = rules.repetition_penalty
    logits[row, token] = torch.where(x < 0, x * penalty, x / penalty) + zero
    return logits
