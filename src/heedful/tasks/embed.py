"""One vector for each text."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heedful.checkpoints.pooling import MODES
from heedful.defaults import MODELS
from heedful.tasks.job import Job, ModelOrName, resolve, strings
from heedful.tasks.reading import View, hidden_states, read, views, weighted_mean

Vectors = NDArray[np.float32]


class _ArrayJob(Job[..., Vectors]):
    def __call__(self, texts: str | Iterable[str], /, **options: Any) -> Vectors:  # type: ignore[override]
        vectors = super().__call__(texts, **options)
        return (
            np.asarray(vectors) if len(vectors) else super().__call__([""], **options)[0][None][:0]
        )


@_ArrayJob
def embed(
    texts: Iterable[str], *, model: ModelOrName = None, batch_size: int | None = None
) -> Iterator[Vectors]:
    """An array [texts, width], or [width] for one string, pooled as the checkpoint specifies."""
    loaded = resolve(model, MODELS["embed"])
    pooling = loaded.pooling

    def plan(text: str) -> tuple[list[View], list[View]]:
        text = (pooling.prompt + text).strip()
        ids = loaded.tokenizer.encode(text.lower() if pooling.lower_case else text)
        parts = views(loaded, [ids], pooling.window)
        return parts, parts

    def compute(batch: list[View]) -> list[Tensor]:
        states = hidden_states(loaded, [view.input for view in batch], decode=False)
        return [torch.cat([MODES[mode](x.float()) for mode in pooling.modes]).cpu() for x in states]

    for parts, pooled in read(loaded, map(plan, strings(texts)), compute, batch_size):
        with torch.inference_mode():
            vector = pooling.then(weighted_mean(parts, pooled)[None])[0].numpy()
        yield vector
