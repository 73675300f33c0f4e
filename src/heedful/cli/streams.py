"""Where a command's output goes."""

import gzip
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any

from heedful.errors import HeedfulError
from heedful.stopping import deferred_signals


@contextmanager
def destination(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output, or a file that takes the place of `path` only when all has been written."""
    try:
        if path is None or path == Path("-"):
            yield sys.stdout.buffer
        elif path.exists() and (not path.is_file() or same_file(path, sys.stdout)):
            with path.open("ab") as device:  # or a pipe, or what /dev/stdout stands for
                yield device
        elif path.suffix.lower() == ".gz":
            with _replacing(path) as file, _packing(file) as packed:
                yield packed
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
    with deferred_signals(unwind=True):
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
def _packing(file: IO[bytes]) -> Iterator[Any]:
    packed = gzip.GzipFile("", "wb", 6, file, mtime=0)
    try:
        with packed:
            yield packed
    except BaseException:
        if not packed.size:  # type: ignore[attr-defined]
            file.truncate(0)  # a header alone is no finished work
        raise


def same_file(first: Path | IO[str], second: Path | IO[str]) -> bool:
    """Whether two paths or standard streams lead to one ordinary file."""
    try:
        one, other = (os.stat(x if isinstance(x, Path) else x.fileno()) for x in (first, second))
    except (OSError, ValueError):
        return False
    return stat.S_ISREG(one.st_mode) and os.path.samestat(one, other)


def show(text: str) -> None:
    with destination(None) as file:
        file.write(f"{text}\n".encode(errors="surrogateescape"))  # as a file's name may need


def notice(text: str) -> None:
    with suppress(OSError):  # nobody is listening
        print(f"heedful: {text}", file=sys.stderr)
