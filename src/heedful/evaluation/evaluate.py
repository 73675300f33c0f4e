"""From a model and files to a report. The model's head says what the files must hold."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from heedful.data.documents import read_documents
from heedful.data.examples import (
    Columns,
    read_labelled,
    read_pairs,
    read_questions,
    read_tagged,
    read_text,
    require_use,
)
from heedful.data.folders import read_classes
from heedful.errors import HeedfulError, listing
from heedful.evaluation import judges
from heedful.evaluation.likelihood import masked_loss, target_loss, text_loss
from heedful.evaluation.metrics import Report
from heedful.evaluation.parallel import require_order
from heedful.evaluation.pretexts import judge_pretext
from heedful.tasks.job import ModelOrName, require_task, resolve
from heedful.tasks.languages import direction

_WAYS: dict[str | None, tuple[Any, Any]] = {  # for each head, its reader and its judge
    "generate": (read_text, text_loss),
    "fill": (read_text, masked_loss),
    "classify": (read_labelled, judges.judge_labelled),
    "tag": (read_tagged, judges.judge_tagged),
    "answer": (read_questions, judges.judge_questions),
    None: (read_labelled, judges.judge_similarity),
}


def evaluate(
    *files: str | os.PathLike[str],
    model: ModelOrName,
    text: str | Sequence[str] = (),
    label: str | None = None,
    encoding: str = "utf-8",
    header: bool | None = None,
    delimiter: str | None = None,
    quoting: bool | None = None,
    sheet: str | None = None,
    skip: int | None = None,
    batch_size: int | None = None,
    **options: Any,
) -> Report:
    """Score a model on files that hold the right answers.

    `text` to `skip` describe the files. An encoder-decoder also takes `to`, `source` and the
    decoding options, and a language model takes `stride`.
    """
    if model is None:
        raise HeedfulError("Name the model to evaluate, with --model.")
    texts = (text,) if isinstance(text, str | int) else tuple(text or ())
    columns = Columns(texts, label, encoding, header, delimiter, quoting, sheet, skip)
    paths, loaded = [Path(file) for file in files], resolve(model, "")
    given = {key: value for key, value in options.items() if value is not None}
    task = loaded.config.task
    pretext = "pretext" in loaded.settings
    translates = task == "generate" and loaded.config.encoder_layers and not pretext
    learnt = "translate" if translates else "lm" if pretext else task or "classify"
    require_use(learnt, columns, paths)
    if translates:
        if "n_best" in given:
            raise HeedfulError("Only the best output is evaluated, so n_best cannot act.")
        way = direction(loaded, given.get("to"), given.get("source"))
        require_order(paths, way.source, way.target)
        pairs = list(read_pairs(paths, replace(columns, languages=(way.source, way.target))))
        report = judges.judge_pairs(loaded, pairs, batch_size=batch_size, **given)
        return report | target_loss(loaded, pairs, way, batch_size=batch_size)
    if idle := given.keys() - ({"stride"} if task == "generate" and not pretext else set()):
        raise HeedfulError(f"In evaluating {loaded.name}, {listing(idle)} cannot act.")
    reader, judge = _WAYS[task]
    if pretext:
        reader, judge = read_documents, judge_pretext
    elif loaded.config.patch_size:
        require_task(loaded, "classify")
        reader = read_classes
    return judge(loaded, reader(paths, columns), batch_size=batch_size, **given)
