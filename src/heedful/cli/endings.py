"""How a command ends."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from heedful.cli.streams import destination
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
