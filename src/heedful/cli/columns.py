"""The options that describe files of examples. The docstring is the help text."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter


@Parameter(name="*", group=Group("Files (found by themselves unless ambiguous)", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Table:
    """
    Parameters
    ----------
    text
        The column of texts, by name or by number from 1. Give it twice for pairs.
    label
        The column of labels, scores, tags or target texts.
    encoding
        The encoding of the files, such as cp1252 or utf-16.
    header
        Whether the first row names the columns.
    delimiter
        The character between cells, or tab.
    quoting
        Whether quotation marks enclose cells, or are ordinary text.
    sheet
        The sheet to read from an .xlsx workbook.
    """

    text: list[str] | None = None
    label: str | None = None
    encoding: str = "utf-8"
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    delimiter: str | None = None
    quoting: Annotated[bool | None, Parameter(negative="--no-quoting")] = None
    sheet: str | None = None

    def keywords(self) -> dict[str, Any]:
        """The fields of `Columns`."""
        return asdict(self) | {"text": tuple(self.text or ())}
