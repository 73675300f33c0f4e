"""Where a table begins, below any titles, and whether its first row names the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from heedful.data.cells import folded, number, tidy
from heedful.data.columns import Columns
from heedful.data.looks import Column, is_column_name, is_sentence
from heedful.data.rows import Row
from heedful.errors import HeedfulError

TITLES = 10  # rows that may stand above a table


def profile(names: Sequence[str], rows: Sequence[Row]) -> list[Column]:
    def cells(index: int) -> tuple[str, ...]:
        return tuple(filter(None, (tidy(r.cells[index]) for r in rows if index < len(r.cells))))

    return [Column(i, tidy(name), cells(i)) for i, name in enumerate(names)]


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width))


def find_top(rows: list[Row], apart: list[bool], columns: Columns, path: Path) -> tuple[int, bool]:
    """The index of the table's first row, and whether that is a header.

    `rows` are the first that are not empty, and `apart` says which come after an empty one.
    """
    top = 0
    if columns.skip is None:
        top = _first_full(rows)
        if columns.header is not False and not _given(rows[top], columns):
            top = _names_below(rows, apart, top, columns, path)
    header = columns.header
    if header is None:
        header = _is_header(rows[top], rows[top + 1 :], columns, path)
    if top and not header and not apart[top]:
        table = profile([""] * usual_width(rows), rows[top:])
        if doubtful := next((row for row in rows[:top] if not _is_title(row, table)), None):
            raise _title_or_data(doubtful, rows[top], path)
    return top, header


def _first_full(rows: list[Row]) -> int:
    """A title fills one cell, or is cut into fewer than the table's rows."""
    width = usual_width(rows)
    for index, row in enumerate(rows[:TITLES] if width > 1 else ()):
        if row.filled > 1 and (len(row.cells) >= width or _usual(row)):
            above = rows[index - 1].cells if index else []
            numbered = len(above) == 2 and not above[0] and row.cells[0].isdecimal()
            return index - numbered  # pandas gives its column of row numbers no name
    return 0


def _names_below(rows: list[Row], apart: list[bool], top: int, columns: Columns, path: Path) -> int:
    """The header, if it lies below titles that are as wide as the table."""
    first = rows[top]
    if first.filled > 1 and _usual(first):
        return top
    for index, row in enumerate(rows[top + 1 : TITLES], top + 1):
        if _given(row, columns):
            return index
        plain = sum(len(cell.strip()) > 2 and is_column_name(cell) for cell in row.cells)
        if 2 * plain <= row.filled or row.filled < first.filled or _recurs(row, rows[index + 1 :]):
            continue
        if (apart[index] and not any(apart[top + 1 : index])) or (
            index == top + 1 and first.filled < row.filled
        ):
            return index
        if row.filled > 1:
            raise _title_or_data(first, row, path)
    if len(rows) > top + 1 and first.filled < (second := rows[top + 1]).filled:
        wordy = all(number(cell) is None for cell in second.cells)
        if wordy and any(column.numeric for column in _named(second, rows[top + 2 :])):
            raise _title_or_data(first, second, path)  # names of groups, above unusual names
    return top


def _is_title(row: Row, table: list[Column]) -> bool:
    """Whether a row that lacks cells is unlike the table's, and not just an incomplete one."""
    cell = next(filter(str.strip, row.cells))
    index, cut = row.cells.index(cell), len(row.cells) < len(table)
    if cut and is_column_name(cell):  # it may head a single column, whose texts hold commas
        return False
    if cut and (cell.startswith("#") or not is_sentence(cell)):
        return True
    column = table[min(index, len(table) - 1)]
    return number(cell) is None and (column.numeric or (not column.prose and " " in cell.strip()))


def _title_or_data(row: Row, first: Row, path: Path) -> HeedfulError:
    return HeedfulError(
        f"{row.place} of {path} could be a title or part of the table: {_shown(row)}. "
        f"Say which with --skip {first.number - 1} or --skip {row.number - 1}."
    )


def _shown(row: Row) -> str:
    return f"{', '.join(filter(None, row.cells)):.80}".replace("\n", " ").rstrip(".")


def _given(row: Row, columns: Columns) -> bool:
    """Whether the row holds a name that the user gave."""
    given = {folded(name) for name in (*columns.text, columns.label or "1") if not name.isdecimal()}
    return bool(given & set(map(folded, row.cells)))


def _usual(row: Row) -> bool:
    return 2 * len({folded(cell) for cell in row.cells if is_column_name(cell)}) > row.filled


def _only_names(cell: str) -> bool:
    """As in "Review text". By itself, "Nice review" or "no" may as well be data."""
    words = [word for word in cell.split() if any(map(str.isalpha, word))]
    return bool(words) and all(len(word) > 2 and is_column_name(word) for word in words)


def _named(first: Row, rest: list[Row]) -> list[Column]:
    """The columns as they would be with `first` for their header."""
    rest = [row for row in rest if row.cells != first.cells]
    return [column for column in profile(first.cells, rest) if column.name and column.cells]


def _recurs(first: Row, rest: list[Row]) -> bool:
    """Whether a name is among its column's labels. A column of texts may well hold "text"."""
    labels = (
        c for c in _named(first, rest) if c.categorical or (len(c.cells) < 20 and not c.prose)
    )
    return any(folded(column.name) in map(folded, column.cells) for column in labels)


def _is_header(first: Row, rest: list[Row], columns: Columns, path: Path) -> bool:
    table, recurs = _named(first, rest), _recurs(first, rest)
    usual = _usual(first) and (first.filled > 1 or any(map(_only_names, first.cells)))
    if _given(first, columns) or (usual and not recurs):
        return True
    if recurs or any(number(cell) is not None for cell in first.cells):
        return False
    figures = any(c.figures and not re.search(r"\d", c.name) for c in table)
    if any(map(is_sentence, first.cells)):
        if not figures:  # with them, it may be the questions of a survey
            return False
    elif (
        figures
        or any(c.numeric or _only_names(c.name) for c in table)
        or (any(c.categorical and len(c.cells) > 20 for c in table) and any(c.prose for c in table))
    ):
        return True
    raise HeedfulError(
        f"{first.place} of {path} could be a header or data: {_shown(first)}. "
        f"Say which with --header or --no-header, or if it is a title, give --skip {first.number}."
    )
