"""A user's table again, with columns of results added. Our text never becomes a formula."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

from heedful.data.cells import folded, number
from heedful.data.delimited import Dialect
from heedful.data.rows import JSON, UNREAD, Row, suffix
from heedful.data.sheets import Added, Value, extend_workbook, new_workbook
from heedful.data.tables import Table
from heedful.errors import HeedfulError

_DIALECTS = {".csv": Dialect(","), ".tsv": Dialect("\t")}
_FORMULA = re.compile(r"""[\s"]*+[-+=@－＋＝＠]""")


def form_for(table: Table, output: Path | None) -> Dialect | str:
    """The table's own form, unless the output's suffix asks for another."""
    kind = suffix(output) if output else ""
    if kind in UNREAD or (kind in JSON and table.form != "json"):
        raise HeedfulError(
            f"Cannot write the table as {output}. Choose .csv, .tsv or .xlsx, or give --json."
        )
    if kind == ".xlsx":
        if str(output).lower().endswith(".gz"):
            raise HeedfulError("A workbook is compressed already. Leave out .gz.")
        return "workbook"
    if kind in _DIALECTS and kind != suffix(table.path):
        own = isinstance(table.form, Dialect) and (table.form.delimiter == "\t") == (kind == ".tsv")
        return table.form if own else _DIALECTS[kind]
    return _DIALECTS[".csv"] if table.form == "workbook" else table.form


def write_table(
    table: Table,
    names: Sequence[str],
    results: Iterable[Sequence[Value]],
    file: IO[bytes],
    output: Path | None,
) -> None:
    """`results` has values, one for each name, for each row of data."""
    form, names = form_for(table, output), _unused(names, table)
    rows = _beside(table, names, iter(results))
    if form == "json":
        _write_objects(rows, names, file, array=bool(output and suffix(output) == ".json"))
        return
    if table.form != form and not isinstance(table.form, Dialect):
        rows = _without_strays(table, rows)
    if table.form == "json":
        header = Row(0, [column.name for column in table.columns], role="header")
        rows = chain([(header, names)], rows)
    if isinstance(form, Dialect):
        encode = codecs.getincrementalencoder(_encoding(table) if output else "utf-8")().encode
        for line in _lines(table, rows, form):
            file.write(encode(line))
            file.flush()
    elif table.form == "workbook":
        extend_workbook(table.path, table.options.sheet, rows, file)
    else:
        new_workbook(rows, len(table.columns), file)


def as_row(cells: Sequence[str], output: Path | None) -> str:
    """Results by themselves: between tabs, or as a spreadsheet will read the file `output`."""
    if output is None or not (dialect := _DIALECTS.get(suffix(output))):
        return "\t".join(cells)
    if dialect.delimiter == "\t":  # a text's own tabs part the cells that were translated
        cells = [part for cell in cells for part in cell.split("\t")]
        dialect = dialect._replace(quoting=False)
    return dialect.delimiter.join(_cell(cell, dialect, False) for cell in cells)


def _unused(names: Sequence[str], table: Table) -> list[str]:
    taken = {folded(column.name) for column in table.columns}
    endings = (f"_{n}" if n > 1 else "" for n in count(1))
    ending = next(end for end in endings if not taken & {name + end for name in names})
    return [name + ending for name in names]


def _beside(table: Table, names: Sequence[str], results: Iterator[Sequence[Value]]) -> Added:
    for row in table.rows:
        if row.role == "data":
            values = next(results)
            yield row, values if any(table.cells(row)) else [""] * len(values)
        else:
            yield row, names if row.role == "header" else ()


def _without_strays(table: Table, rows: Added) -> Added:
    """Notes beside a sheet's table, and rare keys, have no column to go to in another form."""
    for row, values in rows:
        if values and any(row.cells[len(table.columns) :]):
            own = ".xlsx" if table.form == "workbook" else ".jsonl"
            raise HeedfulError(
                f"{row.place} of {table.path} has values outside the table. Write it as {own}."
            )
        yield row, values


def _write_objects(rows: Added, names: Sequence[str], file: IO[bytes], array: bool) -> None:
    for index, (row, values) in enumerate(rows):
        added = {k: None if v == "" else v for k, v in zip(names, values, strict=True)}
        text = json.dumps(row.saved | added, ensure_ascii=False)
        file.write((f"{',' if index else '['}\n{text}" if array else f"{text}\n").encode())
        file.flush()
    file.write(b"\n]\n" * array)


def _encoding(table: Table) -> str:
    """One that holds any result. Excel takes a file for UTF-8 only if it has the mark."""
    if not isinstance(table.form, Dialect):
        return "utf-8-sig" if table.form == "workbook" else "utf-8"
    name = codecs.lookup(table.options.encoding).name
    return name if name.startswith("utf") else "utf-8-sig"


def _lines(table: Table, rows: Added, dialect: Dialect) -> Iterator[str]:
    """In its own dialect a row keeps each of its characters, and only grows at the end."""
    delimiter, width, mark = dialect.delimiter, len(table.columns), _decimal_mark(table, dialect)
    for row, values in rows:
        if dialect == table.form:
            text = row.saved.rstrip("\r\n")
            ending = row.saved[len(text) :]
            enclosed = text.removeprefix("\ufeff")[:1] == text[-1:] == '"' and width > 1
        else:
            text = delimiter.join(_cell(cell, dialect, False) for cell in row.cells)
            ending, enclosed = "\n", False
        if values:
            surplus = len(row.cells) - width  # empty cells
            text = (
                text.rsplit(delimiter, surplus)[0] if surplus > 0 else text + delimiter * -surplus
            )
            cells = (v if isinstance(v, str) else repr(v).replace(".", mark) for v in values)
            text += "".join(delimiter + _cell(cell, dialect, enclosed) for cell in cells)
        yield text + ending


def _cell(text: str, dialect: Dialect, enclosed: bool) -> str:
    if _FORMULA.match(text) and number(text) is None:
        text = f"'{text}"  # the mark by which spreadsheets know text
    if not dialect.quoting:
        breaks: dict[Any, Any] = {dialect.delimiter: " ", "\r": "\\r", "\n": "\\n"}
        return text.translate(str.maketrans(breaks))
    # Other delimiters too: a spreadsheet may be set to cut there, and find a formula behind one.
    marks = dialect.delimiter if number(text) is not None else f'{dialect.delimiter},;\t"\r\n'
    if enclosed or text[:1] == " " or any(mark in text for mark in marks):
        return '"{}"'.format(text.replace('"', '""'))
    return text


def _decimal_mark(table: Table, dialect: Dialect) -> str:
    """That of the table's own numbers. Semicolons are for places that write a decimal comma."""
    figures = "".join(cell for column in table.columns if column.numeric for cell in column.cells)
    if dialect.delimiter == "," or "." in figures:
        return "."
    return "," if "," in figures or dialect.delimiter == ";" else "."
