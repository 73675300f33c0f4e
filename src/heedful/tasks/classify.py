"""One label for a text or a pair of texts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from heedful.checkpoints.model import Model
from heedful.defaults import MODELS
from heedful.tasks.job import Job, ModelOrName, Text, require_task, resolve, strings_or_pairs
from heedful.tasks.reading import head_scores, read, views, weighted_mean


@dataclass(frozen=True)
class Classification:
    label: str
    scores: dict[str, float]  # probabilities, or the numbers that a regression model predicts


@Job
def classify(
    items: Iterable[Text], *, model: ModelOrName = None, batch_size: int | None = None
) -> Iterator[Classification]:
    """Classify each text, or each pair given as a tuple. A long text's windows are averaged."""
    loaded = resolve(model, MODELS["classify"])
    require_task(loaded, "classify")
    labels, kind = loaded.config.labels, problem(loaded)
    row = slice(-1, None) if loaded.config.decoder_layers else slice(0, 1)  # it has seen the rest
    encoded = (list(map(loaded.tokenizer.encode, texts)) for texts in strings_or_pairs(items))
    planned = ((parts, parts) for parts in (views(loaded, texts) for texts in encoded))
    for parts, logits in read(
        loaded, planned, lambda batch: head_scores(loaded, batch, lambda _: row), batch_size
    ):
        if kind == "single_label_classification":
            logits = [x.softmax(-1) for x in logits]
        elif kind == "multi_label_classification":
            logits = [x.sigmoid() for x in logits]
        values = weighted_mean(parts, [x[0] for x in logits]).tolist()
        scores = dict.fromkeys(labels, 0.0)
        for label, value in zip(labels, values, strict=True):
            scores[label] += value  # two outputs may bear one name
        yield Classification(max(scores, key=scores.__getitem__), scores)


def problem(model: Model) -> str:
    usual = "regression" if len(model.config.labels) == 1 else "single_label_classification"
    return model.settings.get("problem_type") or usual
