"""How likely a language model finds a text, or a translator a target for its source."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from heedful.checkpoints.model import Model
from heedful.decoding.filters import best
from heedful.defaults import MODELS
from heedful.errors import HeedfulError, require_count
from heedful.model import Packed
from heedful.tasks.job import Job, ModelOrName, Text, require_task, resolve, strings_or_pairs
from heedful.tasks.reading import View, read
from heedful.text.tokenizer import Input
from heedful.text.windows import Window

_ROWS = 128  # whose logits are in memory at once


@dataclass(frozen=True)
class Score:
    token_ids: tuple[int, ...]  # those that were predicted: all but a text's first
    logprobs: tuple[float, ...]  # natural logarithms, one for each
    perplexity: float | None  # None if there was nothing to predict


@dataclass(frozen=True)
class _Stretch(View):
    """The input's last rows predict `targets`."""

    targets: list[int]
    source: list[int]


@Job
def score(
    items: Iterable[Text],
    *,
    model: ModelOrName = None,
    stride: int | None = None,
    batch_size: int | None = None,
) -> Iterator[Score]:
    """Score each text, or with an encoder-decoder each (source, target) pair.

    A text longer than the context is read in windows `stride` tokens apart, half a context unless
    given. Every token is scored once.
    """
    loaded = resolve(model, MODELS["score"])
    require_task(loaded, "generate")
    context, paired = loaded.config.context, loaded.config.encoder_layers > 0
    if stride is not None:
        require_count("stride", stride)
        if paired:
            raise HeedfulError("An encoder-decoder reads each pair whole, so stride cannot act.")
        if stride > context:
            raise HeedfulError(f"A stride of {stride} would skip tokens: the context is {context}.")

    def plan(texts: tuple[str, ...]) -> tuple[list[int], list[View]]:
        if len(texts) != 1 + paired:
            wanted = "(source, target) pairs" if paired else "single texts, not pairs"
            raise HeedfulError(f"{loaded.name} scores {wanted}.")
        ids = loaded.tokenizer.wrap(loaded.tokenizer.encode(texts[0])).ids
        if not paired:
            return ids[1:], list(_stretches(ids, context, stride or max(1, context // 2)))
        target = loaded.target_tokenizer.wrap(loaded.target_tokenizer.encode(texts[1])).ids
        if (longest := max(len(ids), len(target))) > context:
            raise HeedfulError(f"A text has {longest} tokens, but {loaded.name} reads {context}.")
        start = loaded.start
        return target, [_Stretch(Input([start, *target[:-1]], [], []), (), target, ids)]

    planned = map(plan, strings_or_pairs(items))
    for ids, found in read(loaded, planned, lambda batch: _logprobs(loaded, batch), batch_size):
        logprobs = [value for part in found for value in part.tolist()]
        perplexity = math.exp(min(700, -fmean(logprobs))) if logprobs else None
        yield Score(tuple(ids), tuple(logprobs), perplexity)


def _stretches(ids: list[int], context: int, stride: int) -> Iterator[_Stretch]:
    start = done = 0  # token `done` is the last that has been predicted
    while done < len(ids) - 1:
        end = min(start + context, len(ids) - 1)
        window = Window(slice(start, end), slice(done, end))
        yield _Stretch(Input(ids[window.read], [], []), (window,), ids[done + 1 : end + 1], [])
        start, done = start + stride, end


def _logprobs(model: Model, views: list[View]) -> tuple[Tensor, ...]:
    batch = [view for view in views if isinstance(view, _Stretch)]
    tokens, source = Packed.of([part.input.ids for part in batch], device=model.device), None
    if model.config.encoder_layers:
        source = Packed.of([part.source for part in batch], device=model.device)
    targets = Packed.of([part.targets for part in batch], device=model.device)
    states = tokens.split(model.module.decode(tokens, source))
    hidden = torch.cat([x[-count:] for x, count in zip(states, targets.lengths, strict=True)])
    logprobs = []
    for x, wanted in zip(hidden.split(_ROWS), targets.ids.split(_ROWS), strict=True):
        logits = model.module.head(x)
        logprobs.append(
            logits.gather(1, wanted[:, None])[:, 0].cpu() - torch.from_numpy(best(logits, 1)[2])
        )
    return targets.split(torch.cat(logprobs).float())
