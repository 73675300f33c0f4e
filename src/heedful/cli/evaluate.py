"""The command that scores a model, and the table that it prints."""

from json import dumps
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import heedful
from heedful.cli.aligned import aligned
from heedful.cli.columns import Table
from heedful.cli.options import Decoding, Running
from heedful.cli.streams import show
from heedful.errors import HeedfulError

_TABLE, _RUNNING, _DECODING = Table(), Running(), Decoding()


def evaluate(
    *files: Path,
    to: str | None = None,
    source: Annotated[str | None, Parameter(name=["--from", "--source"])] = None,
    stride: int | None = None,
    json: bool = False,
    table: Table = _TABLE,
    running: Running = _RUNNING,
    decoding: Decoding = _DECODING,
) -> None:
    """Score a model on files that hold the right answers.

    For example:
      heedful evaluate test.en test.de --model en-de --json
      heedful evaluate dev.tsv --model mood

    Parameters
    ----------
    files
        Two parallel files, tables, CoNLL, SQuAD's JSON or plain text, as the model's task needs.
    to
        The code of the language to write, for a model that has several.
    source
        The code of the source language.
    stride
        For a language model, the distance between windows; half the context unless given.
    json
        Write one JSON object.
    """
    if running.model is None or not files:
        raise HeedfulError("Name files and a model, as in `heedful evaluate dev.tsv --model mood`.")
    if missing := [path for path in files if not path.exists()]:  # before a model is fetched
        raise HeedfulError(f"There is no file {missing[0]}.")
    report = heedful.evaluate(
        *files,
        model=running.load(running.model),
        to=to,
        source=source,
        stride=stride,
        batch_size=running.batch_size,
        **table.keywords(),
        **vars(decoding),
    )
    show(dumps(report, ensure_ascii=False) if json else _plain(report))


def _plain(report: dict[str, Any]) -> str:
    lines = []
    for key, value in report.items():
        if isinstance(value, float):
            value = f"{value:.2f}" if key in ("bleu", "chrf", "perplexity") else f"{value:.4f}"
        if key != "confusion":
            lines.append(f"{key:16}{'undefined' if value is None else value}")
    if confusion := report.get("confusion"):
        rows = [["true \\ predicted", *confusion]]
        rows += [[label, *map(str, counts.values())] for label, counts in confusion.items()]
        lines += ["", *aligned(rows)]
    return "\n".join(lines)
