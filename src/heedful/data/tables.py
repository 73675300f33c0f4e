"""Tables in any format: their columns, the chosen ones among them, and then their rows."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise, tee
from operator import eq
from pathlib import Path
from typing import Any

from heedful import limits
from heedful.data.cells import folded, tidy
from heedful.data.chooser import Chooser
from heedful.data.columns import Columns, Format
from heedful.data.delimited import Dialect, find_dialect, read_delimited
from heedful.data.headers import find_top, profile, usual_width
from heedful.data.looks import Column
from heedful.data.objects import is_json, read_objects
from heedful.data.rows import UNREAD, Row, sample_of, suffix
from heedful.data.workbooks import read_workbook, require_values
from heedful.errors import HeedfulError

Choose = Callable[[Chooser], list[Column]]


class _Nested(str):
    """The JSON of a list or an object, which can be written back but is no text."""


@dataclass(frozen=True)
class Table:
    path: Path
    options: Columns
    form: Dialect | str  # or "workbook", or "json"
    columns: list[Column]
    chosen: list[int]
    rows: Iterator[Row]  # all of them, titles and empty ones too

    def cells(self, row: Row) -> list[str]:
        """The chosen cells of a row of data."""
        cells, width = row.cells, len(self.columns)
        # Beyond the columns, a sheet may have notes, and an object further keys.
        spills = isinstance(self.form, Dialect) and any(map(str.strip, cells[width:]))
        if spills or len(cells) <= max(self.chosen):
            raise HeedfulError(
                f"{row.place} of {self.path} has {len(cells)} cell{'s' * (len(cells) > 1)}, but "
                f"the table's rows have {width}. Mend it, or check --delimiter and --quoting."
            )
        if self.form == "workbook":
            require_values(row, self.chosen, self.path)
        if self.form == "json":
            return [tidy(self._single(row, self.columns[index])) for index in self.chosen]
        return [tidy(cells[index]) for index in self.chosen]

    def _single(self, row: Row, column: Column) -> str:
        """One value of an object. Annotation tools put even a single label in a list."""
        cell, where = row.cells[column.index], f"{row.place} of {self.path}"
        limits.require_text(f"{where}, in {column.name},", len(cell))
        if not isinstance(cell, _Nested):
            return cell
        match json.loads(cell):
            case []:
                return ""
            case [str() | int() | float() as only]:
                return _as_text(only)
        raise HeedfulError(
            f"{where} has several values in {column.name}: {cell:.60}. Save one object for each "
            "text, on its own line or in an array, or choose other columns with --text and --label."
        )

    def data(self) -> Iterator[tuple[str, list[str]]]:
        """The place and the chosen cells of each row of data."""
        return ((row.place, self.cells(row)) for row in self.rows if row.role == "data")


def read_rows(path: Path, columns: Columns) -> tuple[Dialect | str, Iterator[Row]]:
    """The form of a workbook or of delimited text, and its rows before any is made the header."""
    if suffix(path) == ".xlsx":
        return "workbook", read_workbook(path, columns)
    dialect = find_dialect(path, columns)
    return dialect, read_delimited(path, columns.encoding, dialect)


def table_format(path: Path, columns: Columns) -> Format:
    if suffix(path) in UNREAD:
        raise HeedfulError(f"Cannot read {path}. Save it as .xlsx, CSV or JSON Lines.")
    if suffix(path) == ".xlsx":
        return "a workbook"
    return "JSON" if is_json(path, columns.encoding) else "delimited text"


def open_table(path: Path, columns: Columns, choose: Choose) -> Table:
    form: Dialect | str = "json"
    if table_format(path, columns) == "JSON":
        names, rows = _from_objects(path, columns)
    else:
        form, rows = read_rows(path, columns)
        names, rows = _with_roles(rows, columns, path, form == "workbook")
    rows, ahead = tee(rows)
    sample = sample_of((row for row in ahead if row.role == "data"), lambda row: row.size)
    if not sample:
        advice = " If it has no header, give --no-header." if names else ""
        raise HeedfulError(f"{path} has no rows of data.{advice}")
    found = profile(names, sample)
    chosen = [column.index for column in choose(Chooser(found, columns, path))]
    return Table(path, columns, form, found, chosen, rows)


def _from_objects(path: Path, columns: Columns) -> tuple[list[str], Iterator[Row]]:
    objects = ((row, dict(_flat(row.saved))) for row in read_objects(path, columns.encoding))
    sample = sample_of(objects, lambda pair: sum(map(len, pair[1].values())))
    names = list(dict.fromkeys(name for _, item in sample for name in item))
    return names, (
        row._replace(cells=[*(item.pop(name, "") for name in names), *item.values()])
        for row, item in chain(sample, objects)
    )


def _flat(item: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """{"translation": {"en": ...}} has a column translation.en."""
    for key, value in item.items():
        if isinstance(value, dict) and not prefix:
            yield from _flat(value, f"{folded(key)}.")
        elif value is not None:
            yield prefix + folded(key), _as_text(value)


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return _Nested(text) if isinstance(value, list | dict) else text


def _with_roles(
    rows: Iterator[Row], columns: Columns, path: Path, is_sheet: bool
) -> tuple[list[str], Iterator[Row]]:
    """The columns' names, and the rows with headers, titles and empty ones marked as such."""
    rows, ahead = tee(row if row.filled else row._replace(role="other") for row in rows)
    filled = ((index, row) for index, row in enumerate(ahead) if row.role == "data")
    found = sample_of(filled, lambda pair: pair[1].size)
    if not found:
        return [], rows
    sample = [row for _, row in found]
    for row in sample if is_sheet else ():  # a sheet's rows end at their last value
        row.cells.extend([""] * (len(sample[-1].cells) - len(row.cells)))
    apart = [False, *(b > a + 1 for (a, _), (b, _) in pairwise(found))]
    top, header = find_top(sample, apart, columns, path)
    first = sample[top]
    names = first.cells if header else [""] * usual_width(sample[top:])
    spelt = list(map(folded, names)) if header and first.filled > 1 else None

    def marked(row: Row) -> Row:
        if row.number < first.number:
            return row._replace(role="other")
        again = (
            spelt and len(row.cells) == len(spelt) and all(map(eq, map(folded, row.cells), spelt))
        )
        return row._replace(role="header") if again or (header and row is first) else row

    return names, map(marked, rows)  # files that were joined repeat their header
