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
    """So many for each row, row after row. Lists of lists would busy the garbage collector."""

    each: int
    gains: list[float]  # what it adds to the score; -inf if it is ruled out
    tokens: list[int]
    logprobs: list[float]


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
    bans = [_banned(request, written, rules) for request, written in rows]
    # A beam needs enough to be filled even if every end token is among them.
    greedy = 1 if rules.beam == 1 else rules.beam + len(rules.ends)
    wanted = rules.top_k if rules.temperature else greedy
    plain = wanted and rules.repetition_penalty == 1 and not rules.renormalize
    values, tokens, totals = best(logits, wanted + max(map(len, bans)) if wanted and plain else 1)
    if not math.isfinite(sum(totals.tolist())):
        raise HeedfulError("The model's scores are not finite numbers. Its weights may be damaged.")
    gains = logprobs = values - totals[:, None]
    if not plain:
        changed = _changed(logits, totals, rows, bans, rules)
        if wanted:
            values, tokens, remaining = best(changed, wanted)
        else:
            tokens = np.array([[_draw(x, rules, u)] for x, u in zip(changed, draws, strict=True)])
            values = _gather(changed, tokens)
            remaining = best(changed, 1)[2] if rules.renormalize else totals
        gains = values - (remaining if rules.renormalize else totals)[:, None]
        logprobs = _gather(logits, tokens) - totals[:, None]
    count = tokens.shape[1]
    found = Choices(count, *(x.ravel().tolist() for x in (gains, tokens, logprobs)))
    forcing = rules.forced_first is not None or rules.forced_last is not None
    for row, banned in enumerate(bans):
        places = range(row * count, (row + 1) * count)
        for token in banned:
            if token in (own := found.tokens[places.start : places.stop]):
                found.gains[places[own.index(token)]] = -math.inf
        if forcing and (forced := _forced(*rows[row], rules)) is not None:
            first = places[0]
            found.gains[first], found.tokens[first] = 0.0, forced
            found.logprobs[first] = float(logits[row, forced]) - totals.item(row)
            _leave(found, places, first)
        elif rules.temperature and wanted:
            allowed = [place for place in places if found.gains[place] > -math.inf][:wanted]
            if allowed:
                drawn = _draw_among([found.gains[place] for place in allowed], rules, draws[row])
                _leave(found, places, allowed[drawn])
    return found


def _leave(found: Choices, places: range, only: int) -> None:
    for place in places:
        if place != only:
            found.gains[place] = -math.inf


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


def _draw_among(gains: list[float], rules: Rules, draw: float) -> int:
    weights = np.exp((np.array(gains) - gains[0]) / max(rules.temperature, 1e-6))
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


def _banned(request: Request, written: Ids, rules: Rules) -> Ids:
    banned = rules.banned_tokens if written else rules.banned_tokens + rules.banned_first
    if len(written) < request.min_tokens or (request.may_end and not request.may_end(written)):
        banned += rules.ends
    if len(rules.banned) == len(rules.banned_tokens) and not rules.no_repeat_ngram:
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


def _changed(
    logits: Tensor, totals: Array, rows: Sequence[Row], bans: Sequence[Ids], rules: Rules
) -> Tensor:
    """A copy of the logits with the bans and the repetition penalty (Keskar et al. 2019)."""
    logits, penalty = logits.to(torch.float32, copy=True), rules.repetition_penalty
    if penalty != 1:
        row, token = _pairs({*request.prompt, *written} for request, written in rows)
        # As in `transformers`, beams apply it to log-probabilities instead.
        zero = torch.from_numpy(totals)[row].to(logits) if rules.beam > 1 else 0.0
        x = logits[row, token] - zero
        logits[row, token] = torch.where(x < 0, x * penalty, x / penalty) + zero
    if any(bans):
        logits[_pairs(bans)] = -torch.inf
    return logits


def _pairs(tokens: Iterable[Iterable[int]]) -> tuple[Tensor, ...]:
    return tuple(torch.tensor([(row, token) for row, own in enumerate(tokens) for token in own]).T)
