"""Text files with one item a line."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from heedful.errors import HeedfulError

_UNDECODED = re.compile("[\x00\udc80-\udcff]")


def read_lines(path: str | Path | None, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a file, gzipped or not, or of standard input for None, without their endings.

    Only LF, CRLF and CR end a line; U+2028, U+0085 and the form feed are part of one.
    """
    name = "standard input" if path is None else str(path)
    advice = "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
    try:
        with ExitStack() as stack:
            source: Any = sys.stdin.buffer
            if path is not None:
                opener: Any = gzip.open if name.lower().endswith(".gz") else open
                source = stack.enter_context(opener(path, "rb"))
            text = io.TextIOWrapper(source, encoding, "surrogateescape")
            stack.callback(lambda: text.closed or text.detach())  # or it closes standard input
            for number, line in enumerate(text, 1):
                if _UNDECODED.search(line):
                    raise HeedfulError(f"Line {number} of {name} is not {encoding} text. {advice}")
                yield line.removesuffix("\n").removeprefix("\ufeff")  # joined files have several
    except LookupError:
        raise HeedfulError(f"There is no text encoding called {encoding!r}.") from None
    except UnicodeError:
        raise HeedfulError(f"{name} is not {encoding} text. {advice}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise HeedfulError(
            f"Cannot read {name}: {getattr(error, 'strerror', None) or error}."
        ) from None


def read_parallel(
    source: str | Path, target: str | Path, encoding: str = "utf-8"
) -> Iterator[tuple[str, str]]:
    """Pairs of lines from two files that are aligned by line number."""
    counts = [sum(1 for _ in read_lines(path, encoding)) for path in (source, target)]
    if counts[0] != counts[1]:
        raise HeedfulError(
            f"{source} has {counts[0]} lines but {target} has {counts[1]}. "
            "Parallel files need one line each for every pair."
        )
    return zip(read_lines(source, encoding), read_lines(target, encoding), strict=True)
