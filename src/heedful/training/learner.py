"""From records to a loss."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from heedful.evaluation.records import ROUND, Record, joined, states
from heedful.model import Linear, Transformer
from heedful.model.layers import device_of

CHUNK = 512  # rows whose logits are in memory at once on the CPU


class Learner(nn.Module):
    """A model, with what only training needs. Of its two losses, the second may be idle."""

    names = ("loss", "next_sentence_loss")

    def __init__(self, module: Transformer, plan: dict[str, Any]) -> None:
        super().__init__()
        self.module, self.smoothing = module, plan["label_smoothing"]
        self.mixed, self.spread = plan["precision"] == "mixed", plan.get("label_spread")
        if plan.get("next_sentence"):
            width = module.config.width
            self.next_sentence = nn.Sequential(
                Linear(width, width, activation="tanh"), Linear(width, 2)
            )

    @property
    def device(self) -> torch.device:
        return device_of(self.module)

    def counts(self, records: Sequence[Record]) -> list[int]:
        """The number of terms in each loss."""
        return [sum(len(r.targets) for r in records), sum(len(r.follows) for r in records)]

    def forward(self, records: Sequence[Record]) -> Tensor:
        """The two losses, each summed over its terms."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed and self.training):
            return torch.stack(self.losses(records))

    def losses(self, records: Sequence[Record]) -> tuple[Tensor, Tensor]:
        second = torch.zeros((), device=self.device)
        if len(records[0].features):
            features = joined(records, "features", self.device).view(torch.float32)
            return self.head_loss(features.view(-1, self.module.config.width), records), second
        x, firsts = states(self.module, records)
        if len(records[0].follows):
            second = self.pair_loss(self.next_sentence(firsts), records)
        return self.head_loss(x, records), second

    def pair_loss(self, logits: Tensor, records: Sequence[Record]) -> Tensor:
        follows = joined(records, "follows", self.device).long()
        return functional.cross_entropy(logits.float(), follows, reduction="sum")

    def head_loss(self, x: Tensor, records: Sequence[Record]) -> Tensor:
        if self.module.config.predicts_tokens:
            return self.token_loss(self.module.head, x, records)
        scores = label_scores(self.module, x, records)
        targets = joined(records, "targets", self.device)
        if self.spread:
            return ((scores[:, 0] - targets.view(torch.float32)) / self.spread).square().sum()
        return functional.cross_entropy(
            scores, targets.long(), reduction="sum", label_smoothing=self.smoothing * self.training
        )

    def token_loss(self, head: Any, x: Tensor, records: Sequence[Record]) -> Tensor:
        output, targets = head.output, joined(records, "targets", self.device).long()
        smoothing = self.smoothing * self.training
        return TokenLoss.apply(head.features(x), output.weight, output.bias, targets, smoothing)


def label_scores(module: Transformer, x: Tensor, records: Sequence[Record]) -> Tensor:
    """A row for each target, from a head that does not predict tokens."""
    with torch.autocast(x.device.type, enabled=False):  # it is small, and a number needs its digits
        scores = module.head(x.float())
    if module.config.task != "answer":
        return scores
    parts = list(scores.split([len(r.tokens) for r in records]))  # each softmax is over a record
    return nn.utils.rnn.pad_sequence(parts, True, -torch.inf).mT.flatten(0, 1)


@contextmanager
def outputs_of(layers: Sequence[nn.Module]) -> Iterator[dict[nn.Module, list[Tensor]]]:
    """What each layer returns, call by call. Unlike `observing`, it leaves attention fast."""
    outputs: dict[nn.Module, list[Tensor]] = {layer: [] for layer in layers}
    hooks = [
        each.register_forward_hook(lambda own, _, x: outputs[own].append(x)) for each in layers
    ]
    try:
        yield outputs
    finally:
        for hook in hooks:
            hook.remove()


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
        x = functional.pad(x.to(dtype), (0, 0, 0, -count % ROUND if mixed else 0))
        learning, size = any(context.needs_input_grad), CHUNK if x.is_cpu else 8 * CHUNK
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
