"""The command line: arguments in, results out. PyTorch is imported only once a job starts."""

from collections.abc import Sequence

from cyclopts import App, Parameter

from heedful.cli import run
from heedful.cli.evaluate import evaluate
from heedful.cli.streams import plain_endings
from heedful.cli.train import export, train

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
    with plain_endings():
        app(arguments)
