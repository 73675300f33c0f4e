"""A loaded model against examples in memory, through the same jobs that users run."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from statistics import fmean
from typing import Any, TypeVar

import torch

from heedful.checkpoints.model import Model
from heedful.data.examples import Labelled, Question, Tagged, match_labels
from heedful.data.labels import scores
from heedful.errors import HeedfulError
from heedful.evaluation import metrics
from heedful.evaluation.metrics import Report
from heedful.tasks.answer import answer
from heedful.tasks.classify import classify, problem
from heedful.tasks.embed import embed
from heedful.tasks.job import require_task
from heedful.tasks.languages import direction
from heedful.tasks.summarize import summarize
from heedful.tasks.tag import Tagging, tag
from heedful.tasks.translate import translate

Example = TypeVar("Example")


def judge_pairs(
    model: Model,
    pairs: Iterable[tuple[str, str]],
    *,
    to: str | None = None,
    source: str | None = None,
    **options: Any,
) -> Report:
    """BLEU, chrF and exact match of what the model writes, with these decoding options."""
    texts, references = zip(*_listed(pairs), strict=True)
    outputs, language = written(model, texts, to=to, source=source, **options)
    return metrics.translation(outputs, references, language) | {"examples": len(texts)}


def written(
    model: Model,
    texts: Sequence[str],
    *,
    to: str | None = None,
    source: str | None = None,
    **options: Any,
) -> tuple[list[str], str | None]:
    """What the model writes for each text, and in which language."""
    language = direction(model, to, source).target
    if language is None and "summarization" in (model.settings.get("task_specific_params") or {}):
        results = summarize(texts, model=model, **options)
    else:
        results = translate(texts, model=model, to=to, source=source, **options)
    outputs = [  # where the model wrote nothing, the job returns the source, for no credit
        "" if result.stop_reason == "length" and result.text == text else result.text
        for text, result in zip(texts, results, strict=True)
    ]
    return outputs, language


def judge_labelled(
    model: Model, examples: Iterable[Labelled], *, batch_size: int | None = None
) -> Report:
    """Accuracy, F1 and the confusion matrix, or for a model that predicts a number, correlation."""
    require_task(model, "classify")
    examples = _listed(examples)
    items = (e.texts if len(e.texts) == 2 else e.texts[0] for e in examples)
    results = classify.each(items, model=model, batch_size=batch_size)
    numeric = problem(model) == "regression"
    first = model.config.labels[0]
    return rate_labels(model, examples, [r.scores[first] if numeric else r.label for r in results])


def rate_labels(model: Model, examples: Sequence[Labelled], predicted: Sequence[Any]) -> Report:
    """`predicted` has a label, or a number, for each example."""
    labels, known = [example.label for example in examples], model.config.labels
    if problem(model) == "regression":
        true = scores(labels)
        error = fmean((a - b) ** 2 for a, b in zip(predicted, true, strict=True))
        report = metrics.correlation(predicted, true) | {"mse": error}
    else:
        names = match_labels(labels, known)
        report = metrics.classification(predicted, [names[label] for label in labels], known)
    return report | {"examples": len(examples)}


def judge_similarity(
    model: Model, examples: Iterable[Labelled], *, batch_size: int | None = None
) -> Report:
    """How well the cosine of two texts' embeddings follows their score."""
    examples = _listed(examples)
    if any(len(example.texts) != 2 for example in examples):
        raise HeedfulError(
            f"{model.name} only embeds, so it is judged on two texts and a score for how alike "
            "they are. Name both columns with --text, or choose a fine-tuned model."
        )
    true = scores([example.label for example in examples])
    texts = chain.from_iterable(example.texts for example in examples)
    vectors = torch.from_numpy(embed(texts, model=model, batch_size=batch_size))
    cosines = torch.cosine_similarity(vectors[::2], vectors[1::2]).tolist()
    return metrics.correlation(cosines, true) | {"examples": len(examples)}


def judge_tagged(
    model: Model, examples: Iterable[Tagged], *, batch_size: int | None = None
) -> Report:
    """The measures of classification over words, and for B- and I- labels, F1 over entities."""
    require_task(model, "tag")
    examples, known = _listed(e for e in examples if e.words), model.config.labels
    names = match_labels((label for example in examples for label in example.labels), known)
    true = [[names[label] for label in example.labels] for example in examples]
    texts = (" ".join(example.words) for example in examples)
    results = tag.each(texts, model=model, pretokenized=True, batch_size=batch_size)
    predicted = [_word_labels(e.words, found) for e, found in zip(examples, results, strict=True)]
    report = metrics.classification(list(chain(*predicted)), list(chain(*true)), known)
    if any(re.match("[BI]-", label) for label in known):
        report.pop("positive", None)
        report |= metrics.entities(predicted, true)
    return report | {"examples": len(examples)}


def _word_labels(words: Sequence[str], tagging: Tagging) -> list[str]:
    """A word that holds spaces was tagged in parts, and takes the label of the first."""
    ends = list(accumulate(len(word) + 1 for word in words))
    labels = ["O"] * len(words)  # for words that give no token
    for part in reversed(tagging.words):
        if part.score:
            labels[bisect_right(ends, part.start)] = part.label
    return labels


def judge_questions(
    model: Model, examples: Iterable[Question], *, batch_size: int | None = None
) -> Report:
    """SQuAD's exact match and F1."""
    examples = _listed(examples)
    asked = ((example.question, example.context) for example in examples)
    always = all(example.answers for example in examples)  # as in SQuAD 1.1
    results = answer.each(asked, model=model, always=always, batch_size=batch_size)
    found = [result.text for result in results]
    true = [[text for text, _ in example.answers] for example in examples]
    return metrics.answers(found, true) | {"examples": len(examples)}


def _listed(examples: Iterable[Example]) -> list[Example]:
    if not (listed := list(examples)):
        raise HeedfulError("There are no examples to evaluate. Is the file empty?")
    return listed
