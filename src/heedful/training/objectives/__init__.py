"""What there is to learn. An objective turns users' examples into records, and judges a model."""

from heedful.training.objectives.labels import Answer, Classify, Tag
from heedful.training.objectives.language import MaskedWords, NextToken
from heedful.training.objectives.objective import Objective
from heedful.training.objectives.pairs import Translate

OBJECTIVES: dict[str, type[Objective]] = {
    "translate": Translate,
    "lm": NextToken,
    "mlm": MaskedWords,
    "classify": Classify,
    "tag": Tag,
    "answer": Answer,
}
