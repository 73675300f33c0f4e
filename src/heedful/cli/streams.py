"""Where a command's items come from and its results go, and the progress bar between them."""

import dataclasses
import io
import json
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any

from heedful.cli.options import Files
from heedful.data.lines import read_lines
from heedful.errors import HeedfulError


class Items:
    """A command's input: its arguments, a file or standard input."""

    def __init__(self, texts: Sequence[str], files: Files, pairs: bool = False) -> None:
        if texts and files.input:
            raise HeedfulError("Give texts as arguments or a file with -i, not both.")
        path = None if files.input == Path("-") else files.input
        self.typed = not texts and path is None and sys.stdin.isatty() and not files.whole
        self.total = len(texts) or None
        self.single = len(texts) == 1 or files.whole  # a file's results are always line for line
        if path and path.is_file():  # this also finds undecodable lines before any work is done
            self.total = sum(1 for _ in read_lines(path, files.encoding))
        lines: Iterator[Any] = iter(texts) if texts else read_lines(path, files.encoding)
        if path:  # a file that cannot be opened should fail before a model is fetched
            lines = chain(list(islice(lines, 1)), lines)
        if files.whole:
            lines, self.total = iter(["\n".join(lines)]), 1
        if pairs and len(texts) == 2 and "\t" not in "".join(texts):
            lines, self.total = iter(["\t".join(texts)]), 1
        self._items = map(_pair, lines, count(1)) if pairs else lines

    def __iter__(self) -> Iterator[Any]:
        return self._items


def _pair(line: str, number: int) -> tuple[str, str]:
    parts = line.split("\t") if line.strip() else ["", ""]
    if len(parts) != 2:
        raise HeedfulError(
            f"Line {number} has {len(parts) - 1} tabs. A pair has one between its texts."
        )
    return parts[0], parts[1]


@contextmanager
def destination(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output, or a file that takes the place of `path` only when all has been written."""
    try:
        if path is None or path == Path("-"):
            yield sys.stdout.buffer
            return
        if path.exists() and not path.is_file():  # a device or a pipe
            with path.open("wb") as file:
                yield file
            return
        path = path.resolve()
        names = (path.with_name(f"{path.name}.partial{n or ''}") for n in count())
        partial = next(name for name in names if not name.exists())
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            try:
                yield file
            except BaseException:
                if file.tell():
                    notice(f"The finished part of the output is in {partial}.")
                else:
                    partial.unlink()
                raise
        partial.replace(path)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HeedfulError(f"Cannot write {path or 'the output'}: {error.strerror}.") from None


def write(results: Iterable[Any], items: Items, files: Files, plain: Callable[[Any], str]) -> None:
    """One line for each result."""
    cut = 0
    with destination(files.output) as file:
        for result in progress(results, items, files):
            line = as_json(result) if files.json else plain(result)
            file.write(f"{line}\n".encode())
            file.flush()
            cut += getattr(result, "stop_reason", None) == "length"
    if cut and not files.json:
        notice(f"{cut} of the results ran into the limit on length. --json shows which.")


def as_json(result: Any) -> str:
    text = json.dumps(dataclasses.asdict(result), ensure_ascii=False)
    return text.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})


def progress(results: Iterable[Any], items: Items, files: Files) -> Iterator[Any]:
    """A bar on standard error, if that is a terminal that the results do not scroll through."""
    hidden = files.quiet or not sys.stderr.isatty() or (not files.output and sys.stdout.isatty())
    if hidden:
        yield from results
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn()
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield from bar.track(results, total=items.total)


def write_array(vectors: Iterable[Any], empty: Any, path: Path) -> None:
    """A .npy file, row by row. Its header has room for any count, and is rewritten last."""
    from numpy.lib import format as npy

    def header(rows: int) -> bytes:
        buffer, fields = io.BytesIO(), npy.header_data_from_array_1_0(empty)
        npy.write_array_header_1_0(buffer, fields | {"shape": (rows, empty.shape[1])})
        return buffer.getvalue()

    rows = 0
    with destination(path) as file:
        try:
            for vector in vectors:
                file.write((b"" if rows else header(0)) + vector.tobytes())
                rows += 1
        finally:
            file.seek(0)
            file.write(header(rows))


def notice(text: str) -> None:
    print(f"heedful: {text}", file=sys.stderr)
