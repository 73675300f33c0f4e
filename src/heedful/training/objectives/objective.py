import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from heedful.checkpoints.model import Model
from heedful.data.examples import Columns
from heedful.evaluation.records import Record
from heedful.model.config import Task
from heedful.training.corpus import Corpus
from heedful.training.learner import Learner

Seed = tuple[int, ...]


class Objective(ABC):
    head: ClassVar[Task]
    stacks: ClassVar[tuple[str, ...]] = ("encoder",)  # of a model that starts from nothing
    context: ClassVar[int] = 512  # unless given
    ranking: ClassVar[tuple[str, ...]] = ()  # the first of these that is measured, then the loss
    running_text: ClassVar[bool] = False  # examples are consecutive lines, not separate items
    fixed_labels: ClassVar[tuple[str, ...]] = ()  # those that do not come from the data
    reads_pictures: ClassVar[bool] = False
    shape: ClassVar[dict[str, Any]] = {}  # the fields of `Config` that it needs

    def __init__(self, model: Model, plan: dict[str, Any]) -> None:
        self.model, self.tokenizer, self.plan = model, model.tokenizer, plan
        self.window = min(plan["context"], model.config.context)
        self.skipped = 0  # examples that could not be used

    @staticmethod
    @abstractmethod
    def read(paths: Sequence[Path], columns: Columns) -> Iterator[Any]:
        """The examples in these files."""

    @staticmethod
    @abstractmethod
    def texts(example: Any) -> Sequence[str]:
        """An example's texts. The validation split never parts those that share the first."""

    @staticmethod
    def labels(example: Any) -> Sequence[str]:
        return ()

    @abstractmethod
    def records(self, examples: Iterable[Any]) -> Iterator[Record]:
        """What is kept in the corpus."""

    def unusable(self) -> str:
        """Why examples may give no record."""
        return f"each is empty or longer than the context of {self.window} tokens."

    def draw(self, corpus: Corpus, index: int, seed: Seed | None) -> Record:
        """What is trained on. Any randomness comes from `seed`, which is None in validation."""
        return corpus[index]

    def learner(self, corpus: Corpus, base: Model | None) -> Learner:
        """What turns records into a loss. `base` is None in a run that resumes."""
        return Learner(self.model.module, self.plan)

    def judge(self, examples: Sequence[Any]) -> dict[str, Any]:
        """Measures beside the loss."""
        return {}

    def judge_scored(self, examples: Sequence[Any], logits: Sequence[Tensor]) -> dict[str, Any]:
        """The same, without running the model again if the head's `logits` tell enough."""
        return self.judge(examples)

    def rank(self, measures: dict[str, Any]) -> tuple[float, float]:
        """Higher is better."""
        own = (measures[name] for name in self.ranking if name in measures)
        return next(own, -math.inf), -measures["loss"]

    def samples(self, examples: Sequence[Any]) -> list[tuple[str, str]]:
        """A few inputs with the model's outputs, to show."""
        return []
