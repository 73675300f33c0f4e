"""A table as a command's input."""

import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from heedful.cli.columns import Layout
from heedful.cli.options import Files
from heedful.data.chooser import Chooser
from heedful.data.columns import Columns
from heedful.data.lines import open_bytes
from heedful.data.rows import TABLES, suffix
from heedful.data.tables import Table, open_table, table_format
from heedful.errors import HeedfulError


def is_table(texts: Sequence[str], files: Files, pairs: bool, layout: Layout) -> bool:
    if layout != Layout():
        if texts or files.whole:
            raise HeedfulError("The options for tables cannot act on arguments, or with --whole.")
        return True
    kind = suffix(files.input) if files.input else ""
    return kind in TABLES and not files.whole and not (pairs and kind == ".tsv")


class Input:
    """Opens a table any number of times: to check it, to run on it and to write it back."""

    def __init__(self, path: Path | None, columns: Columns, pairs: bool | None) -> None:
        if len(columns.text) > (1 if pairs is False else 2):
            most = "once" if pairs is False else "once, or twice for pairs"
            raise HeedfulError(f"Give --text {most}.")
        self._path = self._spooled(path) if path is None or path.is_fifo() else path
        self._columns, self._choose = columns, Chooser.two_texts if pairs else Chooser.text
        columns.require_use({self._path: table_format(self._path, columns)})

    def open(self) -> Table:
        return open_table(self._path, self._columns, self._choose)

    def __iter__(self) -> Iterator[Any]:
        return (cells[0] if len(cells) == 1 else cells for _, cells in self.open().data())

    def _spooled(self, path: Path | None) -> Path:
        """A pipe's contents in a file, which lasts as long as this object."""
        try:
            copy = Path(tempfile.mkdtemp(), "input")
            weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
            source = open_bytes(path) if path else nullcontext(sys.stdin.buffer)
            with source as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise HeedfulError(
                f"Cannot keep a copy of the piped table: {error.strerror}. Name its file with -i."
            ) from None
        return copy
