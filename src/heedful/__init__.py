"""One readable Transformer for training and running language models on the machine you have.

Names are imported on first use, so that the command line starts without PyTorch.
"""

import gc
import importlib
from typing import TYPE_CHECKING, Any

from heedful.errors import HeedfulError as HeedfulError

if TYPE_CHECKING:
    from heedful.checkpoints.export import export as export
    from heedful.checkpoints.model import Model as Model
    from heedful.checkpoints.model import load as load
    from heedful.comparison.compare import compare as compare
    from heedful.evaluation.evaluate import evaluate as evaluate
    from heedful.inspection.trace import inspect as inspect
    from heedful.tasks.answer import answer as answer
    from heedful.tasks.classify import classify as classify
    from heedful.tasks.embed import embed as embed
    from heedful.tasks.fill import fill as fill
    from heedful.tasks.generate import generate as generate
    from heedful.tasks.generate import stream as stream
    from heedful.tasks.info import info as info
    from heedful.tasks.score import score as score
    from heedful.tasks.summarize import summarize as summarize
    from heedful.tasks.tag import tag as tag
    from heedful.tasks.translate import translate as translate
    from heedful.training.train import train as train

_JOBS = "answer classify embed fill generate info score summarize tag translate"
_HOMES = {name: f"tasks.{name}" for name in _JOBS.split()}
_HOMES |= {"stream": "tasks.generate", "load": "checkpoints.model", "Model": "checkpoints.model"}
_HOMES |= {"train": "training.train", "evaluate": "evaluation.evaluate"}
_HOMES |= {"export": "checkpoints.export", "inspect": "inspection.trace"}
_HOMES |= {"compare": "comparison.compare"}

__all__ = ["HeedfulError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'heedful' has no attribute {name!r}")
    collecting = gc.isenabled()
    gc.disable()  # importing makes no garbage, and looking for it would take a third of the time
    try:
        globals()[name] = getattr(importlib.import_module(f"heedful.{_HOMES[name]}"), name)
    finally:
        if not gc.get_freeze_count():  # these two move it all to the oldest generation, unread
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
