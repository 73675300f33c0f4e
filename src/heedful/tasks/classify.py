"""One label for a text, a pair of texts or a picture."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, starmap
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from heedful.checkpoints.model import Model
from heedful.data.folders import names_picture
from heedful.defaults import MODELS, PICTURE_MODEL
from heedful.errors import HeedfulError
from heedful.tasks.job import (
    Job,
    ModelOrName,
    Options,
    Result,
    Text,
    require_task,
    resolve,
    strings_or_pairs,
)
from heedful.tasks.reading import View, head_scores, read, views, weighted_mean
from heedful.text.images import Picture, Pictures, Pixels
from heedful.text.tokenizer import Input


@dataclass(frozen=True)
class Classification:
    label: str
    scores: dict[str, float]  # probabilities, or the numbers that a regression model predicts


@dataclass(frozen=True)
class _Seen(View):
    pixels: Pixels


class _TextOrPictureJob(Job[Options, Result]):
    def is_single(self, item: object) -> bool:
        return isinstance(item, str | os.PathLike | Image.Image)


@_TextOrPictureJob
def classify(
    items: Iterable[Text | Picture], *, model: ModelOrName = None, batch_size: int | None = None
) -> Iterator[Classification]:
    """Classify each text, or each pair given as a tuple. A long text's windows are averaged.

    A model of pictures takes paths or PIL images, and is the default if the first item is one.
    """
    items = iter(items)
    first = list(islice(items, 1)) if model is None else []
    loaded = resolve(model, PICTURE_MODEL if any(map(is_picture, first)) else MODELS["classify"])
    require_task(loaded, "classify")
    labels, kind, items = loaded.config.labels, problem(loaded), chain(first, items)
    if loaded.pictures:
        scored = _score_pictures(loaded, loaded.pictures, items, batch_size)
    else:
        scored = _score_texts(loaded, items, batch_size)
    for parts, logits in scored:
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


def is_picture(item: object) -> bool:
    if isinstance(item, str):
        return names_picture(item)
    return isinstance(item, os.PathLike | Image.Image)


def _score_texts(
    model: Model, items: Iterable[Any], batch_size: int | None
) -> Iterator[tuple[list[View], list[Tensor]]]:
    def text(item: object) -> object:
        if isinstance(item, os.PathLike | Image.Image):
            raise HeedfulError(
                f"{model.name} reads text, not pictures or paths. For pictures, choose a model "
                f"such as {PICTURE_MODEL}."
            )
        return item

    row = [model.config.summary_row]
    encoded = (list(map(model.tokenizer.encode, t)) for t in strings_or_pairs(map(text, items)))
    planned = ((parts, parts) for parts in (views(model, texts) for texts in encoded))
    return read(model, planned, lambda batch: head_scores(model, batch, lambda _: row), batch_size)


def _score_pictures(
    model: Model, pictures: Pictures, items: Iterable[Any], batch_size: int | None
) -> Iterator[tuple[list[View], list[Tensor]]]:
    patches = Input([0] * model.config.context, [], [])  # batches are measured in tokens

    def plan(number: int, item: object) -> tuple[list[View], list[View]]:
        if not isinstance(item, str | os.PathLike | Image.Image):
            raise HeedfulError(
                f"Item {number} must be a picture's path or a PIL image, not {type(item).__name__}."
            )
        parts: list[View] = [_Seen(patches, (), pictures.pixels(item))]
        return parts, parts

    def compute(batch: list[Any]) -> tuple[Tensor, ...]:
        packed = pictures.batch([view.pixels for view in batch], model.device)
        firsts = torch.from_numpy(packed.starts).to(model.device)
        return model.module.head(model.module.hidden(packed, rows=firsts)).float().cpu().split(1)

    return read(model, starmap(plan, enumerate(items, 1)), compute, batch_size)
