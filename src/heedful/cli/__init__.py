"""The command line: arguments in, results out. PyTorch is imported only once a job starts."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, Parameter

from heedful.cli import run
from heedful.cli.evaluate import evaluate
from heedful.cli.train import export, train
from heedful.errors import HeedfulError

app = App(
    name="heedful",
    help="Train and run Transformer language models on the machine you have.",
    help_format="markdown",
    default_parameter=Parameter(negative=()),
    result_action="return_none",
)
for number, command in enumerate((*run.COMMANDS, train, evaluate, export)):
    app.command(command, sort_key=number)  # type: ignore[call-overload]


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments)
        sys.stdout.flush()
    except HeedfulError as error:
        sys.exit(f"heedful: {error}")
    except BrokenPipeError:  # the reader has what it wanted, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
