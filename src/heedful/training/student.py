"""The shape of a student, and which of its teacher's blocks it starts from."""

from dataclasses import replace
from typing import Any

from heedful.checkpoints.families import family_of
from heedful.checkpoints.model import Model
from heedful.checkpoints.saved import Description
from heedful.errors import HeedfulError
from heedful.model import Config, Transformer
from heedful.training.recipes import Plan

_DEPTHS = {  # how the families' config.json name the number of blocks
    "encoder_layers": ("encoder_layers", "num_layers", "num_hidden_layers", "n_layers", "n_layer"),
    "decoder_layers": ("decoder_layers", "num_decoder_layers", "num_hidden_layers", "n_layer"),
}


def describe_student(description: Description, teacher: Model, plan: Plan) -> Description:
    """The teacher with half its blocks, or as many as were asked for."""
    config, taught = description.config, teacher.config
    if not isinstance(teacher.module, Transformer):
        raise HeedfulError(f"{teacher.name} has no Transformer blocks for a student to start from.")
    same_labels = config.labels == taught.labels or len(config.labels) == len(taught.labels) == 1
    if config.task != taught.task or not same_labels or "pretext" in teacher.settings:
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
            tried = (family.translate(changed | {key: n}, config.task) for n in (1, 2))
            acts = len({getattr(each, side) for each in tried}) > 1
            if acts or (key in settings and changed[key] == settings[key]):
                changed[key] = count
    return changed


def inherited(student: Config, teacher: Config, side: str) -> list[int]:
    """The teacher's block that each of the student's starts from, in the encoder or the decoder."""
    own, theirs = (getattr(config, f"{side}_layers") for config in (student, teacher))
    # On SST-2's validation data, an encoder's lowest blocks were a better start than every other.
    return [n * theirs // own if teacher.decoder_layers else n for n in range(own)]
