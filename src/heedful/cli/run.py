"""The commands that run a model. Each is a thin call of the Python function of the same name."""

import heedful
from heedful.cli.reading import answer, classify, embed, fill, tag
from heedful.cli.results import as_json
from heedful.cli.streams import show
from heedful.cli.writing import generate, score, summarize, translate


def info(model: str, /, *, revision: str | None = None, json: bool = False) -> None:
    """Show the shape, size and cost of a checkpoint or a preset.

    For example:
      heedful info transformer-base

    Parameters
    ----------
    model
        A Hugging Face name, a folder or a preset.
    revision
        A branch, tag or commit on the Hub.
    json
        Write one JSON object.
    """
    result = heedful.info(model, revision=revision)
    rows = []
    for key, value in vars(result).items():
        shown = f"{value:,}" if isinstance(value, int) else value
        if value:
            rows.append(f"{key:25}{', '.join(value) if isinstance(value, tuple) else shown}")
    show(as_json(result) if json else "\n".join(rows))


COMMANDS = (translate, generate, summarize, score, classify, tag, fill, answer, embed, info)
