"""Text files with one item a line."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

from heedful import limits
from heedful.data.rows import UNREAD, suffix
from heedful.errors import HeedfulError

_ADVICE = "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."


def open_bytes(path: str | Path) -> IO[bytes]:
    opener: Any = gzip.open if str(path).lower().endswith(".gz") else open
    return opener(path, "rb")


def read_lines(
    path: str | Path | None, encoding: str = "utf-8", longest: int = limits.TEXT
) -> Iterator[str]:
    """The lines of a file, gzipped or not, or of standard input for None, without their endings.

    Only LF, CRLF and CR end a line; U+2028, U+0085 and the form feed are part of one.
    """
    return map(bare, saved_lines(path, encoding, longest))


def bare(line: str) -> str:
    """Without its ending and its byte-order mark, of which joined files have several."""
    return line.rstrip("\r\n").removeprefix("\ufeff")


def saved_lines(
    path: str | Path | None, encoding: str = "utf-8", longest: int = limits.TEXT
) -> Iterator[str]:
    """The same lines just as they stand in the file."""
    name, number = "standard input" if path is None else str(path), 0
    if suffix(Path(name)) in (".xlsx", *UNREAD):
        raise HeedfulError(f"{name} has no lines of text to read. Save it as a text file.")
    try:
        with ExitStack() as stack:
            source: Any = stack.enter_context(open_bytes(path)) if path else sys.stdin.buffer
            text = io.TextIOWrapper(source, encoding, newline="")
            stack.callback(lambda: text.closed or text.detach())  # or it closes standard input
            for number, line in enumerate(iter(partial(text.readline, longest + 3), ""), 1):
                if len(line) > longest and len(bare(line)) > longest:
                    raise HeedfulError(
                        f"Line {number} of {name} is longer than the limit of {longest:,} "
                        "characters. Cut it into several."
                    )
                if "\0" in line:
                    raise HeedfulError(
                        f"Line {number} of {name} has a NUL character, so it is not {encoding} "
                        f"text. {_ADVICE}"
                    )
                yield line
    except LookupError:
        raise HeedfulError(f"There is no text encoding called {encoding!r}.") from None
    except UnicodeError as error:  # in a block that was read ahead
        ahead = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        number += 1 + (ahead.count(b"\n") or ahead.count(b"\r"))
        raise HeedfulError(f"Line {number} of {name} is not {encoding} text. {_ADVICE}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise HeedfulError(
            f"Cannot read {name}: {getattr(error, 'strerror', None) or error}."
        ) from None


def read_whole(path: str | Path | None, encoding: str = "utf-8") -> str:
    """All the lines as one text."""
    text = io.StringIO()
    for number, line in enumerate(read_lines(path, encoding)):
        text.write(f"\n{line}" if number else line)
        limits.require_text(f"As one text, {path or 'standard input'}", text.tell())
    return text.getvalue()


def read_parallel(
    source: str | Path, target: str | Path, encoding: str = "utf-8"
) -> Iterator[tuple[str, str]]:
    """Pairs of lines from two files that are aligned by line number."""
    counts, filled = zip(*(_count(path, encoding) for path in (source, target)), strict=True)
    if max(filled) > min(counts):  # empty lines at the end of the longer one do not count
        raise HeedfulError(
            f"{source} has {counts[0]} lines but {target} has {counts[1]}. "
            "Parallel files need one line each for every pair."
        )
    return zip(read_lines(source, encoding), read_lines(target, encoding), strict=False)


def _count(path: str | Path, encoding: str) -> tuple[int, int]:
    """The number of lines, and that of the last one with text."""
    count = filled = 0
    for count, line in enumerate(read_lines(path, encoding), 1):
        filled = count if line.strip() else filled
    return count, filled
