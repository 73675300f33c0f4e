"""How well a model solves the puzzles of the pretext task that it was trained on."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from heedful.checkpoints.model import Model
from heedful.errors import HeedfulError, require_count
from heedful.evaluation.metrics import Report, likelihood
from heedful.evaluation.puzzles import PRETEXTS
from heedful.evaluation.records import Record, joined, states
from heedful.text.batches import batches

_TOKENS, _ROWS = 2048, 256  # in a batch; and whose logits are in memory at once


def puzzles(model: Model, sentences: Iterable[str]) -> Iterator[Record]:
    """The same ones on every run."""
    trained = model.settings["pretext"]
    pretext = PRETEXTS[trained["task"]]
    for index, record in enumerate(pretext.records(model, sentences, trained["context"])):
        yield pretext.pose(model, record, np.random.default_rng(index))


def judge_pretext(
    model: Model, sentences: Iterable[str], *, batch_size: int | None = None
) -> Report:
    return solve(model, puzzles(model, sentences), batch_size)


def solve(model: Model, posed: Iterable[Record], batch_size: int | None = None) -> Report:
    """The loss for each target, and how often the likeliest answer is right."""
    if batch_size is not None:
        require_count("batch_size", batch_size)
    logprobs, right = [], 0
    for batch in batches(posed, Record.size, _TOKENS, batch_size):
        with torch.inference_mode():
            hidden, targets = states(model.module, batch)[0], joined(batch, "targets", model.device)
            for x, wanted in zip(hidden.split(_ROWS), targets.long().split(_ROWS), strict=True):
                logits = model.module.head(x)
                logprobs += logits.log_softmax(-1).gather(1, wanted[:, None])[:, 0].tolist()
                right += int((logits.argmax(-1) == wanted).sum())
    task = model.settings["pretext"]["task"]
    if not logprobs:
        raise HeedfulError(
            f"There is too little text to evaluate {task} on. A blank line ends a document, and "
            "each needs more than one sentence or known word."
        )
    report = likelihood(logprobs)
    if not model.config.predicts_tokens:
        report = {"loss": report["loss"], "examples": len(logprobs)}
    return {"pretext": task, "accuracy": right / len(logprobs)} | report
