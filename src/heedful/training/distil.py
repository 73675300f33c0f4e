"""Distillation (Sanh et al. 2019): a student learns by imitating a teacher."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import tee

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from heedful.checkpoints.model import Model
from heedful.checkpoints.saved import Description
from heedful.evaluation.records import Record, states
from heedful.model import Linear, Transformer
from heedful.tasks.languages import direction
from heedful.tasks.translate import translate
from heedful.training.learner import CHUNK, Learner, label_scores, outputs_of
from heedful.training.recipes import Plan

_TEMPERATURE = 2.0
_TARGETS, _STATES = 0.4, 8.0  # the weights of those two losses, beside 1 for the teacher's scores


def teachers_pairs(
    teacher: Model, pairs: Iterable[tuple[str, str]], student: Description
) -> Iterator[tuple[str, str]]:
    """Each source with the teacher's own translation (Kim and Rush 2016)."""
    source, to = student.languages
    summarises = "summarization" in student.settings.get("task_specific_params", {})
    if (any(teacher.languages) or teacher.settings.get("task_specific_params")) and not summarises:
        direction(teacher, to, source)  # refuses languages that it does not translate
    teacher = replace(teacher, settings=student.settings, languages=student.languages)
    sources, again = tee(source for source, _ in pairs)
    outputs = translate.each(again, model=teacher, to=to)
    for source, output in zip(sources, outputs, strict=True):
        looped = output.stop_reason == "length"
        yield source, "" if looped else output.text  # a pair with an empty side is left out


class Student(Learner):
    """It learns from the teacher's softened scores, from the targets, and from the teacher's
    hidden states. Validation is by the targets alone."""

    def __init__(self, module: Transformer, plan: Plan, teacher: Transformer) -> None:
        super().__init__(module, plan)
        for table in (module.embedding, module.decoder_embedding):  # they are right already
            table.requires_grad_(False)
        self._teachers = [teacher.requires_grad_(False).eval()]  # a list keeps it from being saved
        for name, layer in teacher.named_modules():
            if self.mixed and isinstance(layer, Linear) and ".blocks." in name:
                layer.bfloat16()  # once, and not in every step
        self._matched: list[tuple[nn.Module, nn.Module, str]] = []
        for side in ("encoder", "decoder"):
            if hasattr(module, side):
                own, theirs = getattr(module, side).blocks, getattr(teacher, side).blocks
                field = "source" if side == "encoder" and hasattr(module, "decoder") else "tokens"
                # Each block does the work of an equal share of the teacher's.
                ends = [(n + 1) * len(theirs) // len(own) for n in range(len(own))]
                self._matched += [(a, theirs[n - 1], field) for a, n in zip(own, ends, strict=True)]

    def counts(self, records: Sequence[Record]) -> list[int]:
        terms = sum(self._rows(block, field, records) for block, _, field in self._matched)
        return [super().counts(records)[0], terms if self.training else 0]

    def losses(self, records: Sequence[Record]) -> tuple[Tensor, Tensor]:
        if not self.training:
            return super().losses(records)
        (teacher,) = self._teachers
        with outputs_of([block for pair in self._matched for block in pair[:2]]) as hidden:
            with torch.no_grad():
                taught = states(teacher, records)[0]
            x = states(self.module, records)[0]
        distance = x.new_zeros((), dtype=torch.float32)
        for own, theirs, field in self._matched:
            rows = self._rows(own, field, records)
            found, wanted = (hidden[block][0][:rows].float() for block in (own, theirs))
            distance = distance + (1 - torch.cosine_similarity(found, wanted)).sum()
        loss = self._imitation(x, taught, records) + _TARGETS * self.head_loss(x, records)
        return loss, _STATES * distance

    def _rows(self, block: nn.Module, field: str, records: Sequence[Record]) -> int:
        """A block's rows without the filler. An encoder that classifies ends with one a record."""
        config = self.module.config
        short = config.task == "classify" and not config.decoder_layers
        if short and block is self._matched[-1][0]:
            return len(records)
        return sum(len(getattr(record, field)) for record in records)

    def _imitation(self, x: Tensor, taught: Tensor, records: Sequence[Record]) -> Tensor:
        (teacher,) = self._teachers
        if self.module.config.predicts_tokens:  # a few rows' logits at a time, and never stored
            parts = zip(x.split(CHUNK), taught.split(CHUNK), strict=True)
            losses = (checkpoint(self._on_tokens, *part, use_reentrant=False) for part in parts)
            return torch.stack(list(losses)).sum()
        own, theirs = label_scores(self.module, x, records), label_scores(teacher, taught, records)
        if self.spread:
            return ((own - theirs) / self.spread).square().sum()
        return divergence(own, theirs)

    def _on_tokens(self, x: Tensor, taught: Tensor) -> Tensor:
        return divergence(self.module.head(x).float(), self._teachers[0].head(taught).float())


def divergence(scores: Tensor, taught: Tensor) -> Tensor:
    """Kullback-Leibler, summed over rows. With T², its gradient does not shrink as T grows."""
    own, theirs = (
        functional.log_softmax(x.clamp(min=-1e9) / _TEMPERATURE, -1) for x in (scores, taught)
    )
    return _TEMPERATURE**2 * functional.kl_div(own, theirs, reduction="sum", log_target=True)
