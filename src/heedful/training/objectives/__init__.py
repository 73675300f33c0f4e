"""What there is to learn. An objective turns users' examples into records, and judges a model."""

from typing import Any

from heedful.checkpoints.model import Model
from heedful.training.objectives.labels import Answer, Classify, Tag
from heedful.training.objectives.language import MaskedWords, NextToken
from heedful.training.objectives.objective import Objective
from heedful.training.objectives.pairs import Translate
from heedful.training.objectives.pictures import ClassifyPictures
from heedful.training.objectives.pretexts import (
    GapSentences,
    Neighbours,
    Permutation,
    SentenceOrder,
)
from heedful.training.objectives.words import WordVectors

OBJECTIVES: dict[str, type[Objective]] = {
    "translate": Translate,
    "lm": NextToken,
    "mlm": MaskedWords,
    "classify": Classify,
    "tag": Tag,
    "answer": Answer,
    "sentence-order": SentenceOrder,
    "gap-sentences": GapSentences,
    "permutation": Permutation,
    "neighbours": Neighbours,
    "cbow": WordVectors,
    "skip-gram": WordVectors,
}


def objective_for(task: str, pictures: bool) -> type[Objective]:
    return ClassifyPictures if pictures else OBJECTIVES[task]


def objective_of(model: Model, plan: dict[str, Any]) -> Objective:
    return objective_for(plan["task"], bool(model.config.patch_size))(model, plan)
