"""Writing results into an .xlsx workbook. Each is stored as a string or a number, as it is."""

import math
import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from heedful.data import workbooks
from heedful.data.lines import open_bytes
from heedful.data.rows import Row
from heedful.errors import HeedfulError

Value = str | float
Added = Iterator[tuple[Row, Sequence[Value]]]  # each row with the values to put beside it

_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


def new_workbook(rows: Added, width: int, file: IO[bytes]) -> None:
    """Cells stay as they were typed, so that long numbers and leading zeros survive."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Value, row: Row) -> Any:
        stored = WriteOnlyCell(sheet, _storable(value, row))
        if isinstance(stored.value, str):
            stored.data_type = "s"  # or openpyxl makes a formula of what starts with =
        return stored if value != "" else None

    try:
        for number, (row, values) in enumerate(rows, 1):
            if number > workbooks.ROWS or width + len(values) > workbooks.COLUMNS:
                raise HeedfulError("The table is larger than a workbook can be. Write it as .csv.")
            own = (row.cells + [""] * width)[:width] if values else row.cells
            sheet.append([cell(value, row) for value in (*own, *values)])
    finally:  # what is finished is kept
        book.save(file)


def extend_workbook(path: Path, name: str | None, rows: Added, file: IO[bytes]) -> None:
    """Copy a workbook, and add cells to the XML of one sheet, right of all that it holds.

    Saving it through openpyxl would drop its drawings and the values of its formulas.
    """
    from lxml import etree  # type: ignore[import-untyped]

    with workbooks.open_sheet(path, name) as sheet:
        part = sheet._worksheet_path
        with open_bytes(path) as source, zipfile.ZipFile(source) as archive:
            parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
            root = etree.fromstring(archive.read(part), parser)
        elements = dict(_numbered(root.iterfind("{*}sheetData/{*}row")))
        width = _last_column(root, elements)
    last = width
    try:
        for row, values in rows:
            if (last := max(last, width + len(values))) > workbooks.COLUMNS:
                raise HeedfulError(f"The sheet of {path} has no room for more columns.")
            for column, value in enumerate(values, width + 1):
                _put(elements[row.number], row.number, column, _storable(value, row))
    finally:  # what is finished is kept
        for size in root.iterfind("{*}dimension"):
            size.set("ref", f"A1:{workbooks.address(max(elements), last)}")
        changed = etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True)
        _copy(path, file, part, changed)


def _copy(path: Path, file: IO[bytes], part: str, changed: bytes) -> None:
    with (
        open_bytes(path) as source,
        zipfile.ZipFile(source) as old,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in dict.fromkeys(old.namelist()):
            if name == part:
                new.writestr(name, changed)
                continue
            with old.open(name) as reading, new.open(name, "w") as writing:
                shutil.copyfileobj(reading, writing)


def _numbered(elements: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """Rows, or the cells of one. Those without an address follow the one before."""
    from openpyxl.utils import column_index_from_string

    number = 0
    for element in elements:
        letters = (address := element.get("r", "")).rstrip("0123456789")
        number = column_index_from_string(letters) if letters else int(address or number + 1)
        yield number, element


def _last_column(root: Any, rows: dict[int, Any]) -> int:
    from openpyxl.utils import range_boundaries

    cells = (pair for row in rows.values() for pair in _numbered(row.iterfind("{*}c")))
    merged = root.iterfind("{*}mergeCells/{*}mergeCell")  # these would hide what lies under them
    hiding = (range_boundaries(merge.get("ref")) for merge in merged)
    filled = max(column for column, cell in cells if len(cell))
    return max([filled, *(right or 0 for _, top, right, _ in hiding if (top or 0) > 1)])


def _put(row: Any, number: int, column: int, value: Value) -> None:
    """Cells stand in order, and some beyond the table may be there for their formatting."""
    if value == "":
        return
    space, cells = row.tag.removesuffix("row"), dict(_numbered(row.iterfind("{*}c")))
    if (cell := cells.get(column)) is None:
        cell = row.makeelement(f"{space}c", r=workbooks.address(number, column))
        row.insert(sum(other < column for other in cells), cell)
        row.attrib.pop("spans", None)
    cell.set("t", "inlineStr" if isinstance(value, str) else "n")
    if isinstance(value, str):
        _child(_child(cell, f"{space}is"), f"{space}t", {_SPACE: "preserve"}).text = value
    else:
        _child(cell, f"{space}v").text = repr(value)


def _child(parent: Any, tag: str, attributes: dict[str, str] | None = None) -> Any:
    parent.append(child := parent.makeelement(tag, attributes))
    return child


def _storable(value: Value, row: Row) -> Value:
    """XML cannot hold control characters, so workbooks spell them, as in _x001B_."""
    if not isinstance(value, str):
        return value if math.isfinite(value) else repr(value)
    stored = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
    if len(stored) > workbooks.CHARACTERS:
        raise HeedfulError(
            f"{row.place} needs a cell of {len(stored):,} characters, but a workbook's hold "
            f"{workbooks.CHARACTERS:,}. Write the table as .csv."
        )
    return stored
