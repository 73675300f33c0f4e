"""Reading one sheet of an .xlsx workbook."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from heedful.data.cells import folded
from heedful.data.columns import Columns
from heedful.data.lines import open_bytes
from heedful.data.rows import Row
from heedful.errors import HeedfulError

ROWS, COLUMNS, CHARACTERS = 2**20, 2**14, 2**15 - 1  # the most that a sheet and a cell hold


def read_workbook(path: Path, columns: Columns) -> Iterator[Row]:
    """Every row, the empty ones too. A formula gives the value that was saved with it."""
    with open_sheet(path, columns.sheet) as sheet:
        width = 0
        for number, cells in enumerate(_cells(sheet), 1):
            width = max(width, len(cells))
            cells += [""] * (width - len(cells) if cells else 0)
            role = "data" if number > (columns.skip or 0) else "other"
            yield Row(number, cells, None, role, "Row")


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
    sheet.reset_dimensions()  # some programs record too small a size
    for number, values in enumerate(sheet.values, 1):
        if number > ROWS:
            raise ValueError(f"it has more than {ROWS:,} rows")
        cells = ["" if value is None else _text(str(value)) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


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
