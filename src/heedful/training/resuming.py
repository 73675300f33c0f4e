"""Checking that a command goes on with the run in its folder, and taking over what may change."""

from heedful.checkpoints import saved
from heedful.checkpoints.model import Model, load
from heedful.errors import HeedfulError
from heedful.training.choices import BUDGET, Choices
from heedful.training.data import Data
from heedful.training.folder import RunFolder
from heedful.training.survey import Survey
from heedful.training.tokenise import tokenise

_RATES = ("learning_rate", "muon_rate")
_MAY_CHANGE = (*BUDGET, *_RATES, "accumulate", "shard", "precision", "validations")


def prepare_to_resume(
    data: Data, choices: Choices, folder: RunFolder, survey: Survey
) -> Model | None:
    """Returns the teacher, if the run has one."""
    if not folder.plan.exists():
        raise HeedfulError(f"{folder.path} holds no run to resume.")
    plan, given = saved.read_versioned(folder.plan), choices.given()
    if (plan["task"], plan["data"]) != (data.task, survey.digest):
        raise HeedfulError(
            f"The run in {folder.path} began with another task, other files or another --valid. "
            f"To train its model on these, give --base {folder.path} and a new --out."
        )
    for name in given.keys() - _MAY_CHANGE:
        if given[name] != plan.get(name, False):
            raise HeedfulError(
                f"The run began with {name} {plan.get(name)}, and cannot go on with {given[name]}."
            )
    languages = saved.read_description(folder.path).languages
    if any(
        asked not in (None, own)
        for asked, own in zip((data.source, data.to), languages, strict=True)
    ):
        raise HeedfulError("The run began with other languages.")
    if given.get("shard") and plan["optimizer"] == "muon":
        raise HeedfulError("The run began with Muon, which cannot go on with --shard.")
    if given.keys() & BUDGET:
        plan = {key: value for key, value in plan.items() if key not in BUDGET}
    teacher = load(plan["teacher"], device="cpu") if "teacher" in plan else None
    if not folder.tokens.exists():
        staged = RunFolder(folder.clear_staging())
        tokenise(survey, saved.read_description(folder.path), plan, staged, teacher, folder.path)
        staged.tokens.replace(folder.tokens)
    saved.write_versioned(folder.plan, plan | given)
    return teacher
