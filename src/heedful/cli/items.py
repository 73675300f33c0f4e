"""A command's input: its arguments, the lines of a file or of standard input, or a table."""

import os
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any

import heedful
from heedful.cli import tables
from heedful.cli.columns import Layout
from heedful.cli.options import Files, Running
from heedful.data.cells import composed
from heedful.data.columns import Columns
from heedful.data.folders import is_picture_file
from heedful.data.lines import read_lines, read_whole
from heedful.data.rows import TABLES, suffix
from heedful.defaults import MODELS
from heedful.errors import HeedfulError


class Items:
    """Texts or pairs, with accents composed. All of a file is checked before any work is done.

    With `pairs` None, two columns of a table make pairs.
    """

    def __init__(
        self,
        texts: Sequence[str],
        files: Files,
        layout: Layout,
        pairs: bool | None = False,
    ) -> None:
        if texts and files.input:
            raise HeedfulError("Give texts as arguments or a file with -i, not both.")
        require_encoded(files.encoding, not texts)
        if named := next(filter(_names_file, texts), None):
            raise HeedfulError(
                f"{named} is the name of a file. To work on what it holds, give -i {named}. "
                "If it is the text itself, give it on standard input."
            )
        self.files, self.path = files, None if files.input == Path("-") else files.input
        self.sources: list[Path | IO[str]] = [] if texts else [self.path or sys.stdin]
        self.typed = self.sources == [sys.stdin] and sys.stdin.isatty() and not files.whole
        self.total = len(texts) or None
        self.single = len(texts) == 1 or files.whole  # a file's results are always line for line
        self.table: tables.Input | None = None
        self.as_typed: Iterator[Any]
        if tables.is_table(texts, files, bool(pairs), layout):
            columns = Columns(encoding=files.encoding, **layout.keywords())
            self.table = tables.Input(self.path, columns, pairs)
            self.total, self.as_typed = sum(1 for _ in self.table), iter(self.table)
        else:
            lines = self._lines(texts, bool(pairs))
            self.as_typed = map(_pair, lines, count(1)) if pairs else lines

    def __iter__(self) -> Iterator[Any]:
        for item in self.as_typed:
            yield composed(item) if isinstance(item, str) else tuple(map(composed, item))

    def run(self, job: str, running: Running, default: str = "", **options: Any) -> Any:
        """The job's results, as they are ready."""
        model = running.load(default or MODELS[job])
        batch_size = 1 if self.typed else running.batch_size  # answer each line as it is typed
        items = self.as_typed if model.pictures else self  # a file's name is not respelt
        return getattr(heedful, job).each(items, model=model, batch_size=batch_size, **options)

    def _lines(self, texts: Sequence[str], pairs: bool) -> Iterator[str]:
        path, files = self.path, self.files
        if files.whole:
            self.total = 1
            return iter(["\n".join(texts) if texts else read_whole(path, files.encoding)])
        if pairs and len(texts) == 2 and "\t" not in "".join(texts):
            self.total = 1
            return iter(["\t".join(texts)])
        lines = iter(texts) if texts else read_lines(path, files.encoding)
        if path and path.is_file():
            checked = read_lines(path, files.encoding)
            self.total = sum(1 for _ in (map(_pair, checked, count(1)) if pairs else checked))
        return chain(list(islice(lines, 1)), lines) if path else lines


def require_encoded(encoding: str, reads_text: bool) -> None:
    if encoding != Files().encoding and not reads_text:
        raise HeedfulError(
            "--encoding cannot act on arguments or pictures, only on a file of text."
        )


def _names_file(text: str) -> bool:
    """Also where there is none, so that a mistyped name is not taken for a text."""
    kind = suffix(Path(text))
    if os.path.isfile(text):
        return bool(kind) and not is_picture_file(Path(text))
    return kind in (*TABLES, ".txt") and " " not in text and "://" not in text


def _pair(line: str, number: int) -> tuple[str, str]:
    parts = line.split("\t") if line.strip() else ["", ""]
    if len(parts) != 2:
        raise HeedfulError(
            f"Line {number} has {len(parts) - 1} tabs. A pair has one between its texts."
        )
    return parts[0], parts[1]
