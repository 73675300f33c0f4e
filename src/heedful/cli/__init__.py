"""The command line: arguments in, results out. PyTorch is imported only once a job starts."""

import atexit
import gc
from collections.abc import Sequence

from cyclopts import App, Parameter

from heedful.cli import run
from heedful.cli.compare import compare
from heedful.cli.endings import plain_endings
from heedful.cli.evaluate import evaluate
from heedful.cli.inspect import inspect
from heedful.cli.train import export, train

_HELP = """Train, run and look inside Transformer language models on the machine you have.

For example:
  heedful translate "I am a student." --to fr
  heedful train demo --out dates
  heedful train --help
"""

app = App(
    name="heedful",
    help=_HELP,
    help_format="plaintext",  # rendering Markdown would take a third of the time that help takes
    default_parameter=Parameter(negative=(), show_default=lambda x: str(x) if x else None),
    result_action="return_none",
)
for number, command in enumerate((*run.COMMANDS, inspect, train, evaluate, compare, export)):
    app.command(command, sort_key=number)  # type: ignore[call-overload]


def main(arguments: Sequence[str] | None = None) -> None:
    gc.set_threshold(100_000)  # collecting while PyTorch is imported, or at the exit, is slow
    atexit.register(gc.freeze)
    with plain_endings():
        app(arguments)
