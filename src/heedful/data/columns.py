"""What the user says about a file and its columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from heedful.data.cells import folded
from heedful.errors import HeedfulError, require_count

Format = Literal["a folder", "plain text", "CoNLL", "JSON", "a workbook", "delimited text"]
_ACTING: dict[Format, str] = {
    "a folder": "",
    "plain text": "encoding",
    "CoNLL": "text label encoding header skip",
    "JSON": "text label encoding",
    "a workbook": "text label header skip sheet",
    "delimited text": "text label encoding header skip delimiter quoting",
}


@dataclass(frozen=True)
class Columns:
    """What the user says about a file. Whatever is left out is found from the file itself."""

    text: tuple[str, ...] = ()  # names, or numbers from 1
    label: str | None = None  # also a score, a target text or a tag
    encoding: str = "utf-8"
    header: bool | None = None
    delimiter: str | None = None
    quoting: bool | None = None  # whether quotation marks enclose cells, or are ordinary text
    sheet: str | None = None  # of a workbook
    skip: int | None = None  # lines, or a sheet's rows, above the table
    languages: tuple[str | None, str | None] = (None, None)  # from and to, which may name columns

    def __post_init__(self) -> None:
        text = [self.text] if isinstance(self.text, str | int) else self.text or ()
        object.__setattr__(self, "text", tuple(map(str, text)))
        object.__setattr__(self, "label", None if self.label is None else str(self.label))
        if self.skip is not None:
            require_count("--skip", self.skip, least=0)
            object.__setattr__(self, "skip", min(self.skip, 2**31))  # so that islice takes it
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not re.fullmatch(r'[^"\r\n]', self.delimiter):
            raise HeedfulError(f"--delimiter is one character or tab, not {self.delimiter!r}.")

    def idle(self, formats: Mapping[Path, Format]) -> list[str]:
        """The options that were given, but act on none of these files."""
        acting = {
            "languages",
            *(name for form in formats.values() for name in _ACTING[form].split()),
        }
        usual = vars(Columns())
        return [name for name in usual if name not in acting and getattr(self, name) != usual[name]]

    def require_use(self, formats: Mapping[Path, Format]) -> None:
        if idle := self.idle(formats):
            path, form = next(iter(formats.items()))
            given = f"no-{idle[0]}" if getattr(self, idle[0]) is False else idle[0]
            raise HeedfulError(f"--{given} cannot act on {path}, which is read as {form}.")


def position(wanted: str, names: Sequence[str], where: object) -> int:
    """The index of the column with this name or number."""
    found = [i for i, name in enumerate(names) if name and folded(name) == folded(wanted)]
    if len(found) == 1:
        return found[0]
    if wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    known = ", ".join(f"{i} ({name})" if name else str(i) for i, name in enumerate(names, 1))
    raise HeedfulError(
        f"{where} has {len(found) or 'no'} columns called {wanted!r}. "
        f"Give a name or number among {known}."
    )
