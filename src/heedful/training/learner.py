"""From records to a loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.model import Linear, Packed, Transformer
from heedful.training.corpus import Record

# bfloat16 products on the CPU are compiled for each shape, so sizes are rounded up to few of them.
_ROUND = 64
_CHUNK = 512  # rows whose logits are in memory at once on the CPU


def counts(records: Sequence[Record]) -> list[int]:
    """The number of terms in each of the two losses."""
    return [sum(len(r.targets) for r in records), sum(len(r.follows) for r in records)]


class Learner(nn.Module):
    """A model, with what only training needs."""

    def __init__(self, module: Transformer, plan: dict[str, Any]) -> None:
        super().__init__()
        self.module, self.smoothing = module, plan["label_smoothing"]
        self.mixed, self.spread = plan["precision"] == "mixed", plan.get("label_spread")
        if plan.get("next_sentence"):
            width = module.config.width
            self.next_sentence = nn.Sequential(
                Linear(width, width, activation="tanh"), Linear(width, 2)
            )

    def forward(self, records: Sequence[Record]) -> Tensor:
        """The objective's loss and next-sentence prediction's, each summed over its targets."""
        device = self.module.embedding.weight.device

        def joined(field: str) -> Tensor:
            return torch.from_numpy(np.concatenate([getattr(r, field) for r in records])).to(device)

        with torch.autocast(device.type, torch.bfloat16, enabled=self.mixed and self.training):
            second = torch.zeros((), device=device)
            if len(records[0].features):
                x = joined("features").view(torch.float32).view(-1, self.module.config.width)
            else:
                x, firsts = self.features(records)
                if len(records[0].follows):
                    logits = self.next_sentence(firsts).float()
                    second = functional.cross_entropy(
                        logits, joined("follows").long(), reduction="sum"
                    )
            return torch.stack([self._loss(x, joined("targets"), records), second])

    def features(self, records: Sequence[Record]) -> tuple[Tensor, Tensor]:
        """The hidden states that predict targets, and each record's first."""
        device = self.module.embedding.weight.device
        tokens, sources = [r.tokens for r in records], [r.source for r in records if len(r.source)]
        segments = [r.segments for r in records if len(r.segments)]
        if device.type == "cpu" and torch.is_autocast_enabled("cpu"):
            total = sum(map(len, tokens))
            step = min(_ROUND if total > 1024 else _ROUND // 4, self.module.config.context)
            if sources or total % step:
                for side in filter(None, (tokens, sources, segments)):  # a sequence with no targets
                    side.append(np.zeros(step - sum(map(len, side)) % step, np.int32))
        batch = Packed.of(tokens, segments or None, device)
        source = Packed.of(sources, device=device) if sources else None
        rows = [
            start + (np.asarray(r.rows) if len(r.rows) else np.arange(len(r.tokens)))
            for start, r in zip(batch.starts, records, strict=False)
        ]
        chosen = torch.from_numpy(np.concatenate(rows)).to(device)
        if self.module.config.task == "classify":  # the last feed-forward layer can skip the rest
            hidden = self.module.hidden(batch, source, chosen)
            return hidden, hidden
        hidden = self.module.hidden(batch, source)
        return hidden.index_select(0, chosen), hidden[batch.starts[: len(records)]]

    def _loss(self, x: Tensor, targets: Tensor, records: Sequence[Record]) -> Tensor:
        head: Any = self.module.head
        smoothing = self.smoothing if self.training else 0.0
        if self.module.config.predicts_tokens:
            output = head.output
            return TokenLoss.apply(
                head.features(x), output.weight, output.bias, targets.long(), smoothing
            )
        with torch.autocast(
            x.device.type, enabled=False
        ):  # it is small, and a number needs its digits
            scores = head(x.float())
        if self.spread:
            return ((scores[:, 0] - targets.view(torch.float32)) / self.spread).square().sum()
        if self.module.config.task == "answer":  # each softmax is over a record's tokens
            parts = list(scores.split([len(r.tokens) for r in records]))
            scores = nn.utils.rnn.pad_sequence(parts, True, -torch.inf).mT.flatten(0, 1)
        return functional.cross_entropy(
            scores, targets.long(), reduction="sum", label_smoothing=smoothing
        )


class TokenLoss(torch.autograd.Function):
    """The output layer and cross-entropy in one, a few rows at a time.

    The gradient of the logits is the softmax less the target, so it is used at once and the logits
    are never stored. The value is the plain cross-entropy; smoothing acts on the gradient alone.
    """

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        smoothing: float,
    ) -> Tensor:
        mixed, count = torch.is_autocast_enabled(x.device.type), len(x)
        dtype = torch.bfloat16 if mixed else x.dtype
        # Softmax ignores what all logits share, and without it they keep their digits in bfloat16.
        matrix = (weight - weight[::16].mean(0)).to(dtype)
        x = functional.pad(x.to(dtype), (0, 0, 0, -count % _ROUND if mixed else 0))
        learning, size = any(context.needs_input_grad), _CHUNK if x.is_cpu else 8 * _CHUNK
        loss, for_x = weight.new_zeros(()), torch.empty_like(x)
        for_weight, for_bias = (
            torch.zeros_like(p) if needed and p is not None else None
            for p, needed in zip((weight, bias), context.needs_input_grad[1:3], strict=True)
        )
        with torch.autocast(x.device.type, enabled=False):
            for start in range(0, count, size):
                rows, wanted = x[start : start + size], targets[start : start + size]
                places = torch.arange(len(wanted), device=x.device), wanted
                slopes = functional.linear(rows, matrix, None if bias is None else bias.to(dtype))
                torch.softmax(slopes, -1, out=slopes)
                right = slopes[places].to(loss.dtype)
                loss -= right.clamp(min=1e-37).log().sum()
                if not learning:
                    continue
                slopes[places] = (right - (1 - smoothing)).to(dtype)
                if smoothing:
                    slopes -= smoothing / len(weight)
                torch.mm(slopes, matrix, out=for_x[start : start + size])
                if for_weight is not None:
                    for_weight += slopes.T @ rows
                if for_bias is not None:
                    for_bias += slopes[: len(wanted)].sum(0, dtype=for_bias.dtype)
        context.gradients = for_x[:count], for_weight, for_bias
        return loss

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return *(g if g is None else g * upstream for g in context.gradients), None, None
