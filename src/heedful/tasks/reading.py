"""What the jobs that read text share: windows in, packed batches through the model, rows out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from heedful.checkpoints.model import Model
from heedful.errors import HeedfulError, require_count
from heedful.model import Packed
from heedful.text.batches import batches, regroup
from heedful.text.tokenizer import Ids, Input
from heedful.text.windows import Window, paired_windows, windows

Item = TypeVar("Item")
_TOKENS = 1024  # in a batch on the CPU; a GPU takes sixteen times as many


@dataclass(frozen=True)
class View:
    """One window on a text, or on each text of a pair, as the model reads it."""

    input: Input
    windows: tuple[Window, ...]

    @property
    def weight(self) -> int:
        """The tokens that this window speaks for, so that each token counts once."""
        return max(1, sum(window.owned.stop - window.owned.start for window in self.windows))

    def rows(self, tokens: slice, text: int = 0) -> slice:
        """Where these tokens of a text are in the input."""
        shift = self.input.starts[text] - self.windows[text].read.start
        return slice(tokens.start + shift, tokens.stop + shift)


def views(model: Model, texts: Sequence[Ids], context: int | None = None) -> list[View]:
    """Windows that together cover one encoded text or a pair."""
    tokenizer, context = model.tokenizer, min(context or model.config.context, model.config.context)
    room = context - (tokenizer.single if len(texts) == 1 else tokenizer.pair).overhead
    if room < len(texts):
        raise HeedfulError(f"The context of {model.name}, {context} tokens, has no room for text.")
    found: Sequence[tuple[Window, ...]]
    if len(texts) == 1:
        found = [(window,) for window in windows(len(texts[0]), room)]
    else:
        found = paired_windows(len(texts[0]), len(texts[1]), room)
    result = []
    for together in found:
        wrapped = tokenizer.wrap(*(ids[w.read] for ids, w in zip(texts, together, strict=True)))
        empty = Input([model.generation["eos_token_id"]], [0], wrapped.starts)  # as GPT-2's can be
        result.append(View(wrapped if wrapped.ids else empty, together))
    return result


def hidden_states(model: Model, inputs: Sequence[Input], decode: bool = True) -> list[Tensor]:
    """[length, width] for each input."""
    return list(_hidden(model, inputs, decode).split([len(one.ids) for one in inputs]))


def head_scores(
    model: Model, batch: Sequence[View], rows: Callable[[View], slice | list[int]]
) -> Sequence[Tensor]:
    """The head's scores for the chosen rows of each view."""
    starts = accumulate((len(view.input.ids) for view in batch), initial=0)
    chosen = [
        np.arange(*ends)[rows(view)] for view, ends in zip(batch, pairwise(starts), strict=True)
    ]
    wanted = torch.from_numpy(np.concatenate(chosen)).to(model.device)
    states = _hidden(model, [view.input for view in batch], True, wanted)
    return model.module.head(states).float().cpu().split([len(x) for x in chosen])


def _hidden(
    model: Model, inputs: Sequence[Input], decode: bool, rows: Tensor | None = None
) -> Tensor:
    """An encoder-decoder's decoder rereads the input, one token behind."""
    module, ids = model.module, [one.ids for one in inputs]
    batch = Packed.of(ids, [one.segments for one in inputs], model.device)
    if not (model.config.encoder_layers and model.config.decoder_layers):
        return module.hidden(batch, rows=rows)
    if not decode:
        return module.encode(batch)
    behind = Packed.of([[model.start, *row[:-1]] for row in ids], device=model.device)
    return module.hidden(behind, batch, rows)


def read(
    model: Model,
    items: Iterable[tuple[Item, list[View]]],
    compute: Callable[[list[View]], Sequence[Tensor]],
    batch_size: int | None,
) -> Iterator[tuple[Item, list[Tensor]]]:
    """Each item with what `compute` gives for each of its views."""
    if batch_size is not None:
        require_count("batch_size", batch_size)
    tokens = _TOKENS if model.device.type == "cpu" else 16 * _TOKENS

    def run(parts: Iterable[View]) -> Iterator[Tensor]:
        for batch in batches(parts, lambda view: len(view.input.ids), tokens, batch_size):
            with torch.inference_mode():
                results = compute(batch)
                if torch.cat([result.flatten() for result in results]).isnan().any():
                    raise HeedfulError(f"{model.name} computes NaN. Its weights may be damaged.")
            yield from results

    return regroup(items, run)


def weighted_mean(parts: Sequence[View], values: Sequence[Tensor]) -> Tensor:
    if len(values) == 1:
        return values[0]
    weights = torch.tensor([view.weight for view in parts], dtype=values[0].dtype)
    return weights @ torch.stack(list(values)) / weights.sum()
