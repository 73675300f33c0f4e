"""Reading one sheet of an .xlsx workbook."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from heedful.data.cells import folded
from heedful.data.columns import Columns
from heedful.data.lines import open_bytes
from heedful.data.rows import Row
from heedful.errors import HeedfulError

ROWS, COLUMNS, CHARACTERS = 2**20, 2**14, 2**15 - 1  # the most that a sheet and a cell hold


class _Unsaved(str):
    """A formula that no program has worked out. It fills its cell, but is no text."""


def read_workbook(path: Path, columns: Columns) -> Iterator[Row]:
    """Every row, the empty ones too. A formula gives the value that was saved with it."""
    with open_sheet(path, columns.sheet) as sheet:
        width = 0
        for number, cells in enumerate(_cells(sheet), 1):
            width = max(width, len(cells))
            cells += [""] * (width - len(cells) if cells else 0)
            role = "data" if number > (columns.skip or 0) else "other"
            yield Row(number, cells, None, role, "Row")


def require_values(row: Row, chosen: Iterable[int], path: Path) -> None:
    for index in chosen:
        if isinstance(row.cells[index], _Unsaved):
            raise HeedfulError(
                f"Cell {address(row.number, index + 1)} of {path} holds a formula whose value was "
                "not saved. Open the file in a spreadsheet program, recalculate it and save it."
            )


def address(row: int, column: int) -> str:
    from openpyxl.utils import get_column_letter

    return f"{get_column_letter(column)}{row}"


@contextmanager
def open_sheet(path: Path, name: str | None) -> Iterator[Any]:
    """The sheet of that name, or else the only one with anything to see."""
    from openpyxl import load_workbook

    try:
        with open_bytes(path) as file:
            with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
                book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                yield _choose(book.worksheets, name, path)
    except HeedfulError:
        raise
    except Exception as error:  # a damaged workbook fails in the zip, XML or openpyxl layer
        reason = str(getattr(error, "strerror", None) or error).partition("\n")[0].rstrip(".")
        raise HeedfulError(f"Cannot read {path} as a workbook: {reason}.") from None


def _cells(sheet: Any) -> Iterator[list[str]]:
    """Each row up to its last value. Formatting alone makes no cell."""
    done = 0
    for number, found in _parsed(sheet):
        if number > ROWS:
            raise ValueError(f"it has more than {ROWS:,} rows")
        if number <= done:
            raise ValueError(f"its row {number} is out of order")
        yield from ([] for _ in range(done + 1, number))
        texts, done = {column: text for column, text in found if text}, number
        yield [texts.get(column, "") for column in range(1, max(texts, default=0) + 1)]


def _parsed(sheet: Any) -> Iterator[tuple[int, list[tuple[int, str]]]]:
    """The stored rows, with each cell's column and text.

    openpyxl's public readers give either the formulas or the values. Its parser sees both at once.
    """
    from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

    book = sheet.parent
    # XlsxWriter, and pandas with it, saves 0 for every formula and asks for them to be worked out.
    settings = "xl/workbook.xml" in book._archive.namelist() and book._archive.read(
        "xl/workbook.xml"
    )
    stale = re.search(rb'fullCalcOnLoad="(1|true)"', settings or b"")
    placeholders = ("", "0") if stale else ("",)

    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> Any:
            cell = super().parse_cell(element)
            if not cell["value"] and (formula := element.findtext(FORMULA_TAG)) is not None:
                saved = element.findtext(VALUE_TAG)  # a result of "" is saved as a string
                if saved is None or (saved in placeholders and element.get("t", "n") == "n"):
                    return cell["column"], _Unsaved(f"={formula}")
            return cell["column"], "" if cell["value"] is None else _text(str(cell["value"]))

    with sheet._get_source() as source:
        dates = book.epoch, book._date_formats, book._timedelta_formats
        yield from Parser(source, sheet._shared_strings, True, *dates).parse()


def _text(value: str) -> str:
    from openpyxl.utils.escape import unescape

    if "_x" in value:  # an escape stands for one UTF-16 unit, which may be half of a character
        value = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16")
    return value.replace("\r\n", "\n")


def _choose(sheets: list[Any], name: str | None, path: Path) -> Any:
    if name is None:
        found = [s for s in sheets if s.sheet_state == "visible" and any(_cells(s))] or sheets[:1]
    else:
        found = [sheet for sheet in sheets if folded(sheet.title) == folded(name)]
    if len(found) != 1:
        titles = ", ".join(sheet.title for sheet in sheets)
        raise HeedfulError(f"Choose a sheet of {path} with --sheet. It has {titles}.")
    return found[0]
