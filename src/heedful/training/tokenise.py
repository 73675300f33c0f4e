"""From examples to token ids on disk, with a tokenizer that is learnt or copied from the base."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from heedful.baselines import build
from heedful.checkpoints.files import TOKENIZER_FILES, find
from heedful.checkpoints.model import Model, describe, from_description
from heedful.checkpoints.pooling import model_folder
from heedful.checkpoints.saved import Description
from heedful.errors import HeedfulError
from heedful.training import distil, recipes
from heedful.training.choices import WORD_TASKS
from heedful.training.corpus import Corpus
from heedful.training.folder import RunFolder
from heedful.training.objectives import Objective, objective_of
from heedful.training.recipes import Plan
from heedful.training.survey import Survey
from heedful.training.vectors import add_words
from heedful.training.vocabulary import learn_tokenizer, learn_words


def new_tokenizer(objective: type[Objective], survey: Survey, plan: Plan, folder: Path) -> int:
    """Returns the size of its vocabulary."""

    def texts(examples: Iterable[Any]) -> Iterator[str]:
        return (text for example in examples for text in objective.texts(example))

    if plan["task"] in WORD_TASKS:
        return learn_words(texts(survey.training()), plan.setdefault("vocabulary", 100_000), folder)
    kind = plan.setdefault("tokenizer", "bpe")
    size = plan.setdefault("vocabulary", recipes.vocabulary_for(survey.characters))
    count = learn_tokenizer(texts(survey.sample()), plan["task"], kind, size, folder)
    if "vectors" not in plan:
        return count
    writes = objective.running_text or objective.head == "generate"
    return add_words(folder, Path(plan["vectors"]), texts(survey.sample()), writes)


def copy_tokenizer(base: Model, target: Path) -> str:
    folder = model_folder(find(base.name))
    for name in TOKENIZER_FILES:
        if (folder / name).exists():
            shutil.copyfile(folder / name, target / name)
    return describe(folder).tokenizer


def tokenise(
    survey: Survey,
    description: Description,
    plan: Plan,
    staged: RunFolder,
    base: Model | None,
    home: Path | None = None,
) -> int:
    """Returns the number of training examples that are left out."""
    with torch.device("meta"):
        empty = build(description.config)
    model = from_description(
        str(plan.get("base", "The model")), home or staged.path, description, empty
    )
    objective = objective_of(model, plan)
    staged.tokens.mkdir()
    valid = Corpus.write(staged.tokens / "valid", objective.records(survey.valid))
    objective.skipped = 0
    examples = survey.training()
    if base and "teacher" in plan and plan["task"] == "translate":
        examples = distil.teachers_pairs(base, examples, description)
    corpus = Corpus.write(staged.tokens / "train", objective.records(examples))
    if not len(corpus) or not len(valid):
        part = "validation" if len(corpus) else "training"
        raise HeedfulError(f"No {part} example can be used: {objective.unusable()}")
    return objective.skipped
