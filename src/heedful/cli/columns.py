"""The options that describe tables and files of examples. The docstrings are the help text."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

_TABLES = Group("Tables (found by themselves unless ambiguous)", sort_key=1)


@Parameter(name="*", group=_TABLES)
@dataclass(frozen=True, kw_only=True)
class Layout:
    """
    Parameters
    ----------
    text
        The column of texts, by name or by number from 1. Give it twice for pairs.
    header
        Whether the first row names the columns.
    skip
        The number of lines above the table, such as a title.
    delimiter
        The character between cells, or tab.
    quoting
        Whether quotation marks enclose cells, or are ordinary text.
    sheet
        The sheet to read from an .xlsx workbook.
    """

    text: Annotated[list[str] | None, Parameter(alias="--column")] = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    skip: int | None = None
    delimiter: str | None = None
    quoting: Annotated[bool | None, Parameter(negative="--no-quoting")] = None
    sheet: str | None = None

    def keywords(self) -> dict[str, Any]:
        """The fields of `Columns`."""
        return asdict(self) | {"text": tuple(self.text or ())}


@Parameter(name="*", group=_TABLES)
@dataclass(frozen=True, kw_only=True)
class Table(Layout):
    """
    Parameters
    ----------
    label
        The column of labels, scores, tags or target texts.
    encoding
        The encoding of the files, such as cp1252 or utf-16.
    """

    label: str | None = None
    encoding: str = "utf-8"
