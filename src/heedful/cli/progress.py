"""What a job says while it runs."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from heedful.cli.options import Files
from heedful.cli.streams import notice


def progress(results: Iterable[Any], total: int | None, files: Files) -> Iterator[Any]:
    """A bar on standard error, if that is a terminal that the results do not scroll through."""
    hidden = files.quiet or not sys.stderr.isatty() or (not files.output and sys.stdout.isatty())
    cut = 0
    for result in results if hidden else _with_bar(results, total):
        cut += getattr(result, "stop_reason", None) == "length"
        yield result
    if cut and not files.json:
        notice(f"{cut} of the results ran into the limit on length. --json shows which.")


def _with_bar(results: Iterable[Any], total: int | None) -> Iterator[Any]:
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn()
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield from bar.track(results, total=total)
