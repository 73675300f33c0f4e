"""Rows of cells from delimited text and from workbooks, before any is taken for a header."""

import csv
import gzip
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

from heedful.data.columns import Columns
from heedful.data.labels import folded
from heedful.data.lines import read_lines
from heedful.data.objects import suffix
from heedful.errors import HeedfulError

SAMPLE = 1000  # rows from which a file's layout is decided
csv.field_size_limit(max(csv.field_size_limit(), 2**24))  # by default a long article is refused


class Row(NamedTuple):
    place: str  # such as "Line 3"
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def read_rows(path: Path, columns: Columns) -> Iterator[Row]:
    """Every row, the empty ones too."""
    if suffix(path) == ".xlsx":
        return _workbook(path, columns.sheet)
    if suffix(path) in (".xls", ".ods", ".parquet"):
        raise HeedfulError(f"Cannot read {path}. Save it as .xlsx, CSV or JSON Lines.")
    return _delimited(path, columns)


def _delimited(path: Path, columns: Columns) -> Iterator[Row]:
    sample = list(islice(read_lines(path, columns.encoding), SAMPLE))
    hint = re.fullmatch(r'sep=([^"])', "".join(sample[:1]))  # Excel's own
    delimiter = columns.delimiter or (hint[1] if hint else _delimiter(sample, path))
    quoting = columns.quoting
    if quoting is None:
        quoting = delimiter != "\t" or _quotes_enclose(read_lines(path, columns.encoding))
    start = 1
    reader = _reader(read_lines(path, columns.encoding), delimiter, quoting)
    try:
        for cells in reader:
            yield Row(f"Line {start}", [] if hint and start == 1 else cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise HeedfulError(
            f"Line {start} of {path} has a cell that is not properly quoted ({error}). "
            "If its quotation marks are ordinary text, give --no-quoting."
        ) from None


def _reader(lines: Iterable[str], delimiter: str, quoting: bool, strict: bool = True) -> Any:
    return csv.reader(
        (f"{line}\n" for line in lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=delimiter != "\t",
        strict=strict,
    )


def _delimiter(sample: list[str], path: Path) -> str:
    """The one that cuts most rows alike. Commas lose a tie, since they may be decimal commas."""

    def agreement(delimiter: str, quoting: bool) -> float:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):  # reported, with its line, when the rows are read
            widths.update(len(row) for row in _reader(sample, delimiter, quoting, False) if row)
        most = max((count for width, count in widths.items() if width > 1), default=0)
        return most / max(1, widths.total())

    shares = {mark: agreement(mark, True) for mark in "\t;|,"}
    shares["\t"] = max(shares["\t"], agreement("\t", False))
    best = max(shares, key=shares.__getitem__)
    if shares["\t"] > 0.8 or shares[best] < 0.5:  # prose seldom holds tabs
        return "," if shares["\t"] < 0.5 and suffix(path) == ".csv" else "\t"
    return best


def _quotes_enclose(lines: Iterator[str]) -> bool:
    """Between tabs, spreadsheets quote cells as in CSV, while most corpora quote nothing."""
    lines, originals = tee(lines)
    reader, done, quoted = _reader(lines, "\t", True), 0, 0
    needed, everywhere = False, True
    try:
        for cells in reader:
            raw = list(islice(originals, reader.line_num - done))
            done, text = reader.line_num, "\n".join(raw)
            if '"' not in text:
                everywhere &= sum(map(bool, cells)) < 2
                continue
            bare = any('"' in cell and cell.replace('"', '""') not in text for cell in cells)
            swallowed = len(raw) > 1 and len(cells) > 1 and '"\t"' not in text
            if bare or (swallowed and all(line.count("\t") == len(cells) - 1 for line in raw)):
                return False
            needed |= any(re.search(r'["\n\t,;]', c) and f'"{c[:1]}' in text for c in cells)
            if (quoted := quoted + 1) == SAMPLE:
                break
    except csv.Error:
        return False
    return needed or everywhere


def _workbook(path: Path, name: str | None) -> Iterator[Row]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    try:
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rb") as file:
            with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
                book = load_workbook(file, read_only=True, data_only=True)
            with closing(book):
                sheet, width = _sheet(book.worksheets, name, path), 0
                for number, values in enumerate(sheet.values, 1):
                    cells = ["" if value is None else unescape(str(value)) for value in values]
                    width = max(width, len(cells))
                    cells += [""] * (width - len(cells))
                    yield Row(f"Row {number}", [cell.replace("\r\n", "\n") for cell in cells])
    except HeedfulError:
        raise
    except Exception as error:  # a damaged workbook fails in the zip, XML or openpyxl layer
        raise HeedfulError(f"Cannot read {path} as a workbook: {error}.") from None


def _sheet(sheets: list[Any], name: str | None, path: Path) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs record too small a size
    if name is None:
        found = [sheet for sheet in sheets if any(map(any, sheet.values))] or sheets[:1]
    else:
        found = [sheet for sheet in sheets if folded(sheet.title) == folded(name)]
    if len(found) != 1:
        titles = ", ".join(sheet.title for sheet in sheets)
        raise HeedfulError(f"Choose a sheet of {path} with --sheet. It has {titles}.")
    return found[0]
