"""From a step's logits to the tokens that each row may continue with."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heedful import kernels
from heedful.decoding.rules import Ids, Request, Rules
from heedful.errors import HeedfulError

Row = tuple[Request, Ids]  # and the tokens written so far
Array = NDArray[Any]

_SMALL_K = 128  # the kernel keeps a sorted list, which suits only a few


class Choices(NamedTuple):
    """All three are [rows, so many options]."""

    gains: Array  # what it adds to the score; -inf if it is ruled out
    tokens: Array
    logprobs: Array


def best(x: Tensor, count: int) -> tuple[Array, Array, Array]:
    """Each row's largest values, best first, their places, and its log Σ exp."""
    count = min(count, x.shape[1])
    if kernels.serves(x) and count <= _SMALL_K:
        return kernels.best(x, count)
    x = x.float()
    (values, places), totals = x.topk(count), x.logsumexp(-1)
    return values.cpu().double().numpy(), places.cpu().numpy(), totals.cpu().double().numpy()


def choices(logits: Tensor, rows: Sequence[Row], rules: Rules, draws: Sequence[float]) -> Choices:
    """From logits [rows, vocabulary], each row's best continuations, or the one that it draws."""
    wanted = rules.top_k if rules.temperature else rules.beam
    if wanted and rules.repetition_penalty == 1 and not rules.renormalize:
        found = _best_allowed(logits, rows, rules, wanted)
    else:
        found = _after_changes(logits, rows, rules, wanted, draws)
    for row, gains in enumerate(found.gains if wanted and rules.temperature else ()):
        if len(allowed := np.flatnonzero(gains > -math.inf)[:wanted]):
            drawn = allowed[_draw_among(gains[allowed], rules, draws[row])]
            gains[:drawn] = gains[drawn + 1 :] = -math.inf
    if rules.forced_first is not None or rules.forced_last is not None:
        for row in range(len(rows)):
            if (token := _forced(*rows[row], rules)) is not None:
                found.gains[row], found.tokens[row, 0] = -math.inf, token
                found.gains[row, 0] = 0.0
                found.logprobs[row, 0] = float(logits[row].float().log_softmax(0)[token])
    return found


def _best_allowed(logits: Tensor, rows: Sequence[Row], rules: Rules, wanted: int) -> Choices:
    """Take enough to be left with `wanted`, even if every end and every ban is among them."""
    suspects = {*rules.ends, *rules.banned_tokens, *rules.banned_first}
    bans: dict[int, Ids] = {}
    if rules.bans_depend_on_history:
        bans = {row: _banned(rows[row], rules) for row in range(len(rows))}
    values, tokens, totals = best(
        logits, wanted + len(suspects) + max(map(len, [(), *bans.values()]))
    )
    logprobs = values - _finite(totals)[:, None]
    gains, each = logprobs.copy(), tokens.shape[1]
    for token in suspects.union(*bans.values()):
        for place in (tokens == token).ravel().nonzero()[0].tolist():
            if (row := place // each) not in bans:
                bans[row] = _banned(rows[row], rules)
            if token in bans[row]:
                gains[row, place % each] = -math.inf
    return Choices(gains, tokens, logprobs)


def _after_changes(
    logits: Tensor, rows: Sequence[Row], rules: Rules, wanted: int | None, draws: Sequence[float]
) -> Choices:
    totals = remaining = _finite(best(logits, 1)[2])
    changed = _changed(logits, totals, [rows[row] for row in range(len(rows))], rules)
    if wanted:
        values, tokens, _ = best(changed, wanted + len(rules.ends))
    else:
        tokens = np.array([[_draw(x, rules, u)] for x, u in zip(changed, draws, strict=True)])
        values = _gather(changed, tokens)
    if rules.renormalize:
        remaining = best(changed, 1)[2]
    return Choices(values - remaining[:, None], tokens, _gather(logits, tokens) - totals[:, None])


def _finite(totals: Array) -> Array:
    if not math.isfinite(sum(totals.tolist())):
        raise HeedfulError("The model's scores are not finite numbers. Its weights may be damaged.")
    return totals


def _gather(x: Tensor, places: Array) -> Array:
    return x.gather(1, torch.from_numpy(places).to(x.device)).double().cpu().numpy()


def _draw(logits: Tensor, rules: Rules, draw: float) -> int:
    """Sample from the whole vocabulary, which seldom has to be sorted for top-p."""
    peak = logits.max().clamp(min=-1e30)  # finite, even if every token is banned
    weights = ((logits - peak) / max(rules.temperature, 1e-6)).exp().cpu().numpy()
    if rules.top_p is None or rules.top_p == 1:
        return _passing(weights, draw)
    wanted = rules.top_p * weights.sum(dtype=np.float64)
    for least in (1e-2, 1e-4, 1e-6, 0.0):
        tokens = np.flatnonzero(weights >= least)
        if weights[tokens].sum(dtype=np.float64) >= wanted:
            break
    tokens = tokens[np.argsort(-weights[tokens], kind="stable")]
    return int(tokens[_passing(weights[tokens], draw, wanted)])


def _draw_among(gains: Array, rules: Rules, draw: float) -> int:
    weights = np.exp((gains - gains[0]) / max(rules.temperature, 1e-6))
    return _passing(weights, draw, (rules.top_p or math.inf) * weights.sum())


def _passing(weights: Array, draw: float, enough: float = math.inf) -> int:
    """Where the running sum passes `draw` of the whole, among the first that make up `enough`."""
    running = weights.cumsum(dtype=np.float64)
    running = running[: running.searchsorted(enough) + 1]
    return min(int(running.searchsorted(draw * running[-1], "right")), len(running) - 1)


def _forced(request: Request, written: Ids, rules: Rules) -> int | None:
    last = len(written) + 1 == request.max_tokens and rules.forced_last is not None
    if last and (request.may_end is None or request.may_end(written)):
        return rules.forced_last
    return None if written else rules.forced_first


def _banned(row: Row, rules: Rules) -> Ids:
    request, written = row
    banned = rules.banned_tokens if written else rules.banned_tokens + rules.banned_first
    if len(written) < request.min_tokens or (request.may_end and not request.may_end(written)):
        banned += rules.ends
    if not rules.bans_depend_on_history:
        return banned
    history = (*request.prompt, *written)
    more = [x[-1] for x in rules.banned if len(x) > 1 and history[1 - len(x) :] == x[:-1]]
    if size := rules.no_repeat_ngram:
        recent = history[len(history) - size + 1 :]
        more += [
            history[start + size - 1]
            for start in range(len(history) - size + 1)
            if not recent
            or (history[start] == recent[0] and history[start : start + size - 1] == recent)
        ]
    return (*banned, *more)


def _changed(logits: Tensor, totals: Array, rows: Sequence[Row], rules: Rules) -> Tensor:
    """A copy of the logits with the bans and the repetition penalty (Keskar et al. 2019)."""
    logits, penalty = logits.to(torch.float32, copy=True), rules.repetition_penalty
    if penalty != 1:
        row, token = _pairs({*request.prompt, *written} for request, written in rows)
        # As in `transformers`, beams apply it to log-probabilities instead.
        zero = torch.from_numpy(totals)[row].to(logits) if rules.beam > 1 else 0.0
        x = logits[row, token] - zero
        logits[row, token] = torch.where(x < 0, x * penalty, x / penalty) + zero
    if any(bans := [_banned(row, rules) for row in rows]):
        logits[_pairs(bans)] = -torch.inf
    return logits


def _pairs(tokens: Iterable[Iterable[int]]) -> tuple[Tensor, ...]:
    return tuple(torch.tensor([(row, token) for row, own in enumerate(tokens) for token in own]).T)
