"""A row of cells, whatever kind of file it came from."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from heedful.text.batches import batches

Item = TypeVar("Item")
SAMPLE = 1000  # rows from which a file's layout is decided
_SAMPLE_CHARACTERS = 10_000_000  # or fewer rows, if each is a book
JSON = (".json", ".jsonl", ".ndjson")
DELIMITED = (".csv", ".tsv")
UNREAD = (".xls", ".xlsb", ".xlsm", ".ods", ".numbers", ".parquet")
TABLES = (*DELIMITED, ".xlsx", *JSON, *UNREAD)


class Row(NamedTuple):
    number: int  # from 1; of its first line, if it has several
    cells: list[str]
    saved: Any = None  # what to write it back from: its text, or its JSON object
    role: str = "data"  # or "header", or "other" for titles and empty rows
    unit: str = "Line"

    @property
    def place(self) -> str:
        return f"{self.unit} {self.number}"

    @property
    def filled(self) -> int:
        return sum(map(bool, map(str.strip, self.cells)))

    @property
    def size(self) -> int:
        return sum(map(len, self.cells))


def sample_of(items: Iterable[Item], size: Callable[[Item], int]) -> list[Item]:
    """The first lines or rows. No more of them are read than are returned."""
    return next(batches(items, size, _SAMPLE_CHARACTERS, SAMPLE), [])


def suffix(path: Path) -> str:
    """The file's kind, seen through .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
