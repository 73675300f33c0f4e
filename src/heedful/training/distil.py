"""Distillation (Sanh et al. 2019): a student starts from a teacher's blocks, and imitates it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import tee
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from heedful.checkpoints.families import family_of
from heedful.checkpoints.model import Model
from heedful.checkpoints.saved import Description
from heedful.errors import HeedfulError
from heedful.evaluation.records import Record, states
from heedful.model import Block, Config, Linear, Transformer
from heedful.tasks.languages import direction
from heedful.tasks.translate import translate
from heedful.training.learner import CHUNK, Learner, label_scores
from heedful.training.recipes import Plan

_TEMPERATURE = 2.0
_TARGETS, _STATES = 0.4, 8.0  # the weights of those two losses, beside 1 for the teacher's scores
_DEPTHS = {  # how the families' config.json name the number of blocks
    "encoder_layers": ("encoder_layers", "num_layers", "num_hidden_layers", "n_layers", "n_layer"),
    "decoder_layers": ("decoder_layers", "num_decoder_layers", "num_hidden_layers", "n_layer"),
}


def describe_student(description: Description, teacher: Model, plan: Plan) -> Description:
    """The teacher with half its blocks, or as many as were asked for."""
    config, taught = description.config, teacher.config
    if not isinstance(teacher.module, Transformer) or not _blocks(teacher.module):
        raise HeedfulError(f"{teacher.name} has no Transformer blocks for a student to start from.")
    same_labels = config.labels == taught.labels or len(config.labels) == len(taught.labels) == 1
    if config.task != taught.task or not same_labels:
        raise HeedfulError(
            f"{teacher.name} was not trained for this task and these labels, so it cannot teach "
            f"them. Fine-tune it first, with --base {teacher.name}."
        )
    asked = plan.get("layers"), plan.get("decoder_layers", plan.get("layers"))
    depths = {}
    for side, count in zip(_DEPTHS, asked, strict=True):
        if own := getattr(taught, side):
            depths[side] = count or max(1, own // 2)
            if depths[side] > own:
                raise HeedfulError(
                    f"{teacher.name} has {own} layers, so a student cannot have more."
                )
    settings = description.settings
    if "model_type" in settings:
        settings = with_depths(settings, config, depths)
    return replace(description, config=replace(config, **depths), settings=settings)  # type: ignore[arg-type]


def with_depths(settings: dict[str, Any], config: Config, depths: dict[str, int]) -> dict[str, Any]:
    """The config.json that export writes, and that a new head is built from."""
    family, changed = family_of(settings), dict(settings)
    for side, count in depths.items():
        for key in _DEPTHS[side]:
            tried = family.translate(changed | {key: count + 1}, config.task)
            acts = getattr(tried, side) != getattr(
                family.translate(changed | {key: count}, config.task), side
            )
            if acts or (key in settings and changed[key] == settings[key]):
                changed[key] = count
    return changed


def inherited(student: Config, teacher: Config, side: str) -> list[int]:
    """The teacher's block that each of the student's starts from, in the encoder or the decoder."""
    own, theirs = (getattr(config, f"{side}_layers") for config in (student, teacher))
    # On SST-2's validation data, an encoder's lowest blocks were a better start than every other.
    return [n * theirs // own if teacher.decoder_layers else n for n in range(own)]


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
        self._teachers = [
            teacher.requires_grad_(False).eval()
        ]  # in a list, so that it is not saved
        for layer in (layer for block in _blocks(teacher) for layer in block.modules()):
            if self.mixed and isinstance(layer, Linear):  # or it is converted in every step
                layer.bfloat16()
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
        with _recording([block for pair in self._matched for block in pair[:2]]) as hidden:
            with torch.no_grad():
                taught = states(teacher, records)[0]
            x = states(self.module, records)[0]
        distance = x.new_zeros((), dtype=torch.float32)
        for own, theirs, field in self._matched:
            rows = self._rows(own, field, records)
            alike = torch.cosine_similarity(
                hidden[own][:rows].float(), hidden[theirs][:rows].float()
            )
            distance = distance + (1 - alike).sum()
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


def _blocks(module: nn.Module) -> list[Block]:
    return [layer for layer in module.modules() if isinstance(layer, Block)]


@contextmanager
def _recording(blocks: Sequence[nn.Module]) -> Iterator[dict[nn.Module, Tensor]]:
    """The outputs of these blocks. Unlike `observing`, it leaves attention its fast form."""
    outputs: dict[nn.Module, Tensor] = {}
    hooks = [b.register_forward_hook(lambda b, _, x: outputs.update({b: x})) for b in blocks]
    try:
        yield outputs
    finally:
        for hook in hooks:
            hook.remove()
