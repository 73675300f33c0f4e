"""Examples as token ids, and the hidden states that predict their targets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from heedful.model import Packed, Transformer
from heedful.model.layers import device_of
from heedful.model.packing import Order

ROUND = 64  # bfloat16 products on the CPU are compiled for each shape, so sizes are kept few


class Record(NamedTuple):
    """One example. A stored field is a sequence of int32; floats are kept as their bits."""

    tokens: Any  # what the last stack reads
    targets: Any = ()
    rows: Any = ()  # the tokens that predict the targets; all of them if empty
    source: Any = ()  # what a translator's encoder reads
    segments: Any = ()
    follows: Any = ()  # does the second passage follow the first?
    features: Any = ()  # the hidden states of `rows`, when only the head is trained

    # These are made when an example is drawn, and never stored.
    order: Any = ()  # [3, tokens]: the fields of `Order`
    bags: Any = ()  # for word vectors: how many of the tokens are averaged for each target
    noise: Any = ()  # and [targets, samples] words to tell each target from
    image: Any = ()  # [channels, height, width], read in place of the tokens

    def size(self) -> int:
        return len(self.tokens) + len(self.source)


def joined(records: Sequence[Record], field: str, device: torch.device) -> Tensor:
    return torch.from_numpy(np.concatenate([getattr(r, field) for r in records])).to(device)


def states(module: Transformer, records: Sequence[Record]) -> tuple[Tensor, Tensor]:
    """The hidden states that predict targets, and the one that speaks for each whole record."""
    device = device_of(module)
    if not module.config.encoder_layers and not module.config.decoder_layers:
        sizes = np.concatenate([record.bags for record in records])
        bags = Packed(joined(records, "tokens", device).long(), sizes)
        means = bags.means(module.hidden(bags))
        return means, means
    batch, source = _pack([*records, *_filler(module, records)], device)
    rows = [
        start + (np.asarray(r.rows) if len(r.rows) else np.arange(len(r.tokens)))
        for start, r in zip(batch.starts, records, strict=False)
    ]
    chosen = torch.from_numpy(np.concatenate(rows)).to(device)
    if module.config.task == "classify" and not len(records[0].follows):
        hidden = module.hidden(batch, source, chosen)  # the last feed-forward layer skips the rest
        return hidden, hidden
    hidden = module.hidden(batch, source)
    summaries = batch.lasts if module.config.summary_row else batch.starts
    return hidden.index_select(0, chosen), hidden[summaries[: len(records)]]


def _filler(module: Transformer, records: Sequence[Record]) -> list[Record]:
    """A sequence with no targets, which rounds up the size of a batch in bfloat16."""
    first, total = records[0], sum(len(r.tokens) for r in records)
    step = min(ROUND if total > 1024 else ROUND // 4, module.config.context)
    rounded = device_of(module).type == "cpu" and torch.is_autocast_enabled("cpu")
    if not rounded or len(first.image) or not (len(first.source) or total % step):
        return []
    zeros = np.zeros(step - total % step, np.int32)
    source = np.zeros(step - sum(len(r.source) for r in records) % step, np.int32)
    return [Record(zeros, source=source, segments=zeros, order=np.stack([zeros] * 3))]


def _pack(records: Sequence[Record], device: torch.device) -> tuple[Packed, Packed | None]:
    first = records[0]
    segments = [r.segments for r in records] if len(first.segments) else None
    batch = Packed.of([r.tokens for r in records], segments, device)
    if len(first.order):
        positions, ranks, asking = np.concatenate([r.order for r in records], axis=1)
        batch = Packed(batch.ids, batch.lengths, order=Order(positions, ranks, asking > 0))
    if len(first.image):
        batch = Packed(torch.stack([r.image for r in records]).to(device), batch.lengths)
    sources = [r.source for r in records]
    return batch, Packed.of(sources, device=device) if len(first.source) else None
