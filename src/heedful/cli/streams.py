"""Where a command's results go, the progress bar on the way, and how a command ends."""

import dataclasses
import gzip
import io
import json
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any

from heedful.cli.items import Items
from heedful.cli.options import Files
from heedful.data.results import write_table
from heedful.errors import HeedfulError


@contextmanager
def plain_endings() -> Iterator[None]:
    """Whatever a user can cause ends a command with one line, and a closed pipe with none."""
    try:
        yield
        with destination(None):
            sys.stdout.flush()
    except BrokenPipeError:  # the reader has what it wanted, as with `| head`
        _drop_output()
    except HeedfulError as error:
        _drop_output()
        sys.exit(f"heedful: {error}")
    except (MemoryError, RuntimeError) as error:  # PyTorch reports a lack of memory as the second
        lacking = ("can't allocate memory", "not enough memory", "out of memory")
        if isinstance(error, RuntimeError) and not any(words in str(error) for words in lacking):
            raise
        sys.exit(
            "heedful: There is not enough memory. Try a smaller --batch-size, beam or model, "
            "or shorter texts."
        )


def _drop_output() -> None:
    """If what is buffered cannot be written, Python would complain of it again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def destination(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output, or a file that takes the place of `path` only when all has been written."""
    try:
        if path is None or path == Path("-"):
            yield sys.stdout.buffer
        elif path.exists() and (not path.is_file() or _is_standard_output(path)):
            with path.open("ab") as device:  # or a pipe, or what /dev/stdout stands for
                yield device
        elif path.suffix.lower() == ".gz":
            with _replacing(path) as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield packed  # type: ignore[misc]
        else:
            with _replacing(path) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise HeedfulError(f"Cannot write {path or 'the output'}: {reason}.") from None


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    path = Path(os.path.realpath(path))
    if path.exists() and not os.access(path, os.W_OK):
        raise HeedfulError(f"{path} is protected against writing. Choose another file with -o.")
    names = (path.with_name(f"{path.name}.partial{n or ''}") for n in count())
    partial = next(name for name in names if not os.path.lexists(name))
    with _unwinding_on_termination():
        file = partial.open("xb")
        try:
            with file:
                with suppress(OSError):  # the file may be new, or its disk may have no modes
                    shutil.copymode(path, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except BaseException:
            if partial.stat().st_size:
                notice(f"The finished part of the output is in {partial}.")
            else:
                partial.unlink()
            raise


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """Let a job close its file, as on Ctrl-C, before `kill` or a closed terminal ends it."""
    caught: list[int] = []

    def unwind(number: int, _: object) -> None:
        caught.append(number)
        raise SystemExit

    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if caught:
            signal.raise_signal(caught[0])


def _is_standard_output(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    except (OSError, ValueError):
        return False


def _spare_input(items: Items, files: Files, replaceable: bool) -> None:
    """Only the same texts or the same table, reworked, may take the place of the input."""
    if not (items.path and items.path.is_file()):
        return
    if files.output in (None, Path("-")) and _is_standard_output(items.path):
        raise HeedfulError(f"The output goes into {items.path}, the input. Name a file with -o.")
    same = files.output and files.output.exists() and files.output.samefile(items.path)
    if same and not replaceable:
        raise HeedfulError(f"The results would replace {items.path}. Choose another -o.")


def write(
    results: Iterable[Any],
    items: Items,
    files: Files,
    plain: Callable[[Any], str],
    rewrites: bool = False,
) -> None:
    """One line for each result. `rewrites` says that they are the input's texts in a new form."""
    _spare_input(items, files, rewrites and not items.table)
    if files.output and files.output.suffix.lower() == ".xlsx":
        raise HeedfulError(f"Only a table with its results can be written as {files.output}.")
    with destination(files.output) as file:
        for result in progress(results, items, files):
            file.write(f"{as_json(result) if files.json else plain(result)}\n".encode())
            file.flush()


def write_columns(
    results: Iterable[Any], items: Items, files: Files, columns: Callable[[Any], dict[str, Any]]
) -> None:
    """The table that was read, with these columns of each result added."""
    assert items.table
    _spare_input(items, files, replaceable=True)
    output = None if files.output == Path("-") else files.output
    with destination(output) as file:
        added = map(columns, progress(results, items, files))
        first = list(islice(added, 1))
        values: Iterator[Sequence[Any]] = ([*row.values()] for row in chain(first, added))
        write_table(items.table, list(first[0]), values, file, output)
        next(added, None)  # so that the bar closes and notices are given


def as_json(result: Any) -> str:
    text = json.dumps(dataclasses.asdict(result), ensure_ascii=False)
    return text.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})


def one_line(text: str) -> str:
    return text.replace("\r", "\\r").replace("\n", "\\n")


def progress(results: Iterable[Any], items: Items, files: Files) -> Iterator[Any]:
    """A bar on standard error, if that is a terminal that the results do not scroll through."""
    hidden = files.quiet or not sys.stderr.isatty() or (not files.output and sys.stdout.isatty())
    cut = 0
    for result in results if hidden else _with_bar(results, items.total):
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


def write_array(vectors: Iterable[Any], empty: Any, items: Items, files: Files) -> None:
    """A .npy file, row by row. Its header has room for any count, and keeps up with the rows."""
    from numpy.lib import format as npy

    def header(rows: int) -> bytes:
        buffer, fields = io.BytesIO(), npy.header_data_from_array_1_0(empty)
        npy.write_array_header_1_0(buffer, fields | {"shape": (rows, empty.shape[1])})
        return buffer.getvalue()

    _spare_input(items, files, replaceable=False)
    with destination(files.output) as file:
        rows = 0
        for rows, vector in enumerate(progress(vectors, items, files), 1):
            file.write((header(0) if rows == 1 else b"") + vector.tobytes())
            file.seek(0)
            file.write(header(rows))
            file.seek(0, os.SEEK_END)
        if not rows:
            file.write(header(0))


def notice(text: str) -> None:
    with suppress(OSError):  # nobody is listening
        print(f"heedful: {text}", file=sys.stderr)
