"""Everything before the first step: read the data, learn a tokenizer, tokenise and plan."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from heedful.baselines import build
from heedful.checkpoints import saved
from heedful.checkpoints.files import TOKENIZER_FILES, find
from heedful.checkpoints.model import Model, describe, from_description, load
from heedful.checkpoints.pooling import model_folder
from heedful.checkpoints.saved import Description
from heedful.checkpoints.tokenizers import load_tokenizers
from heedful.data.examples import Columns
from heedful.errors import HeedfulError, require_choice
from heedful.model import PRESETS
from heedful.training import predecessors, recipes, start
from heedful.training.choices import BUDGET, Choices
from heedful.training.corpus import Corpus
from heedful.training.folder import RunFolder
from heedful.training.objectives import OBJECTIVES
from heedful.training.recipes import Plan, Size
from heedful.training.survey import Survey
from heedful.training.team import Team
from heedful.training.vocabulary import learn_tokenizer

_MAY_CHANGE = (
    *BUDGET,
    "accumulate",
    "shard",
    "precision",
    "validations",
    "learning_rate",
    "muon_rate",
)


@dataclass(frozen=True)
class Data:
    task: str
    files: Sequence[Path]
    valid: Sequence[Path]
    columns: Columns
    source: str | None
    to: str | None

    def survey(self) -> Survey:
        objective = OBJECTIVES[self.task]
        valid = objective.read(self.valid, self.columns) if self.valid else None
        return Survey(objective, lambda: objective.read(self.files, self.columns), valid)


def prepare(data: Data, choices: Choices, folder: RunFolder, team: Team, survey: Survey) -> None:
    """Nothing that the folder holds is touched until all of this has succeeded."""
    objective, staged = OBJECTIVES[data.task], RunFolder(folder.clear_staging())
    base = load(choices.base, device="cpu") if choices.base else None
    labels, numeric = start.choose_labels(survey, objective, base)
    plan = _first_plan(data.task, choices, team) | numeric
    plan["data"] = survey.digest
    if base:
        kind = _copy_tokenizer(base, staged.path)
        description = start.describe_tuned(objective, plan, labels, base, kind, choices.context)
    else:
        plan.setdefault("tokenizer", "bpe")
        plan.setdefault("vocabulary", recipes.vocabulary_for(survey.characters))
        texts = (text for example in survey.sample() for text in objective.texts(example))
        count = learn_tokenizer(
            texts, data.task, plan["tokenizer"], plan["vocabulary"], staged.path
        )
        tokenizer, _ = load_tokenizers(staged.path, "")
        description = start.describe_fresh(objective, plan, labels, tokenizer, count)
    if data.task == "translate":
        description = start.describe_translator(
            description, survey, data.files, data.valid, data.source, data.to
        )
    plan["skipped"] = _tokenise(survey, description, plan, staged)
    size, longest = _measure(staged, len(objective.stacks), plan["next_sentence"])
    if base:
        plan |= recipes.fine_tuning(choices, size, base.config, "model_type" in base.settings)
    else:
        speed = recipes.measure_speed(team.device, plan["precision"], team.size, choices.gflops)
        recipe = recipes if choices.architecture in (None, "transformer") else predecessors
        plan |= recipe.from_nothing(data.task, choices, size, speed)
        if not (choices.context or choices.preset or objective.running_text):
            # It would read lengths that it has never seen badly; windows serve better.
            plan["context"] = max(longest, 256 if data.task == "translate" else 64)
        description = replace(description, config=start.with_shape(description.config, plan))
    if numeric and choices.label_smoothing:
        raise HeedfulError("--label-smoothing cannot act on scores.")
    if choices.muon_rate and plan["optimizer"] != "muon":
        raise HeedfulError("--muon-rate cannot act without --optimizer muon.")
    if description.settings.get("whole_texts"):
        limits = {"max_new_tokens": 2 * longest, "min_length": 0}
        description = replace(description, generation=description.generation | limits)
    saved.write_description(staged.path, description)
    saved.write_versioned(staged.plan, plan)
    folder.install()


def _first_plan(task: str, choices: Choices, team: Team) -> Plan:
    """What has to be settled before the data can be tokenised."""
    if choices.preset:
        require_choice("preset", choices.preset, PRESETS)
    return {
        "task": task,
        "seed": 0,
        "context": (PRESETS[choices.preset] if choices.preset else OBJECTIVES[task]).context,
        "accumulate": 1,
        "precision": recipes.precision_for(team.device),
        "next_sentence": task == "mlm" and not choices.base,
    } | choices.given()


def _measure(staged: RunFolder, stacks: int, paired: bool) -> tuple[Size, int]:
    """The size of the tokenised data, and the length of its longest sequence."""
    corpus, valid = Corpus(staged.tokens / "train"), Corpus(staged.tokens / "valid")
    lengths = [corpus.lengths(field) for field in ("tokens", "source")[:stacks]]
    tokens = int(sum(x.sum() for x in lengths)) * (1 + paired) // stacks
    size = Size(len(corpus), tokens, int(valid.lengths("tokens").sum()), stacks)
    return size, max(int(x.max()) for x in lengths)


def prepare_to_resume(data: Data, choices: Choices, folder: RunFolder, survey: Survey) -> None:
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
    if not folder.tokens.exists():
        staged = RunFolder(folder.clear_staging())
        _tokenise(survey, saved.read_description(folder.path), plan, staged, folder.path)
        staged.tokens.replace(folder.tokens)
    saved.write_versioned(folder.plan, plan | given)


def _copy_tokenizer(base: Model, target: Path) -> str:
    folder = model_folder(find(base.name))
    for name in TOKENIZER_FILES:
        if (folder / name).exists():
            shutil.copyfile(folder / name, target / name)
    return describe(folder).tokenizer


def _tokenise(
    survey: Survey,
    description: Description,
    plan: Plan,
    staged: RunFolder,
    home: Path | None = None,
) -> int:
    """Returns the number of training examples that are left out."""
    with torch.device("meta"):
        empty = build(description.config)
    model = from_description(
        str(plan.get("base", "The model")), home or staged.path, description, empty
    )
    objective = OBJECTIVES[plan["task"]](model, plan)
    staged.tokens.mkdir()
    valid = Corpus.write(staged.tokens / "valid", objective.records(survey.valid))
    objective.skipped = 0
    corpus = Corpus.write(staged.tokens / "train", objective.records(survey.training()))
    if not len(corpus) or not len(valid):
        raise HeedfulError(
            f"No {'validation' if len(corpus) else 'training'} example can be used: each is empty "
            f"or longer than the context of {objective.window} tokens."
        )
    return objective.skipped
