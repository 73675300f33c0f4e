"""Tables in any format: their header, a sample of each column, and then their rows."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from heedful.data.columns import Chooser, Column, Columns, is_column_name, is_sentence
from heedful.data.labels import folded, number, tidy
from heedful.data.objects import is_json, read_objects, suffix
from heedful.data.rows import SAMPLE, Row, read_rows
from heedful.errors import HeedfulError

_TITLES = 10  # rows that may stand above the header


def read_table(
    path: Path, columns: Columns, choose: Callable[[Chooser], list[Column]]
) -> Iterator[Row]:
    """The chosen cells of each row that is not empty."""
    if suffix(path) != ".xlsx" and is_json(path, columns.encoding):
        names, rows = _from_objects(path, columns)
    else:
        names, rows = _below_header(path, columns)
    sample = list(islice(rows, SAMPLE))
    if not sample:
        raise HeedfulError(f"{path} has no rows of data. If it has no header, give --no-header.")
    chosen = [c.index for c in choose(Chooser(_profile(names, sample), columns, path))]
    for place, cells in chain(sample, rows):
        if len(cells) <= max(chosen) or any(map(str.strip, cells[len(names) :])):
            raise HeedfulError(
                f"{place} of {path} has {len(cells)} cells, but the table has {len(names)} "
                "columns. Mend the row, or check --delimiter and --quoting."
            )
        yield Row(place, [tidy(cells[index]) for index in chosen])


def _profile(names: Sequence[str], rows: Sequence[Row]) -> list[Column]:
    def cells(index: int) -> Iterator[str]:
        return (tidy(row.cells[index]) for row in rows if index < len(row.cells))

    return [Column(i, tidy(name), tuple(filter(None, cells(i)))) for i, name in enumerate(names)]


def _from_objects(path: Path, columns: Columns) -> tuple[list[str], Iterator[Row]]:
    objects = ((at, dict(_flat(item))) for at, item in read_objects(path, columns.encoding))
    sample = list(islice(objects, SAMPLE))
    names = list(dict.fromkeys(name for _, item in sample for name in item))
    rows = (Row(at, [item.get(name, "") for name in names]) for at, item in chain(sample, objects))
    return names, rows


def _flat(item: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """{"translation": {"en": ...}} has a column translation.en."""
    for key, value in item.items():
        if isinstance(value, dict) and not prefix:
            yield from _flat(value, f"{folded(key)}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + folded(key), text


def _below_header(path: Path, columns: Columns) -> tuple[list[str], Iterator[Row]]:
    rows = (row for row in read_rows(path, columns) if row.filled)
    sample = list(islice(rows, SAMPLE))
    if not sample:
        return [], rows
    width = _commonest([len(row.cells) for row in sample])
    # A title fills one cell, or is cut into fewer than the table's rows.
    top = next(
        (i for i, row in enumerate(sample[:_TITLES]) if row.filled > 1 and len(row.cells) >= width),
        0,
    )
    if width == 1 or any(row.filled > 1 and _usual(row) for row in sample[:top]):
        top = 0
    header = columns.header
    if header is None:
        header = _is_header(sample[top], sample[top + 1 :], columns, path)
    if not header:
        return [""] * width, chain(sample, rows)
    names = sample[top].cells
    body = chain(sample[top + 1 :], rows)
    spelt = list(map(folded, names))  # files that were joined repeat their header
    return names, (row for row in body if len(names) == 1 or list(map(folded, row.cells)) != spelt)


def _commonest(widths: list[int]) -> int:
    return max(Counter(widths).items(), key=lambda item: (item[1], item[0]))[0]


def _given(row: Row, columns: Columns) -> bool:
    """Whether the row holds a name that the user gave."""
    given = {folded(name) for name in (*columns.text, columns.label or "1") if not name.isdecimal()}
    return bool(given & set(map(folded, row.cells)))


def _usual(row: Row) -> bool:
    return 2 * sum(map(is_column_name, row.cells)) > row.filled


def _repeats(column: Column) -> bool:
    """Whether it may hold labels. A column of texts may well hold the word "text"."""
    return column.categorical or (len(column.cells) < 20 and not column.prose)


def _is_header(first: Row, rest: list[Row], columns: Columns, path: Path) -> bool:
    rest = [row for row in rest if row.cells != first.cells]
    table = [column for column in _profile(first.cells, rest) if column.name and column.cells]
    recurs = any(folded(c.name) in map(folded, c.cells) for c in table if _repeats(c))
    if _given(first, columns) or (_usual(first) and not recurs):
        return True
    if recurs or any(number(cell) is not None for cell in first.cells):
        return False
    if any(map(is_sentence, first.cells)):
        return False
    if any(c.numeric or (len(c.name) > 2 and is_column_name(c.name)) for c in table):
        return True
    if any(c.categorical and len(c.cells) > 20 for c in table) and any(c.prose for c in table):
        return True
    raise HeedfulError(
        f"{first.place} of {path} could be a header or data: {', '.join(first.cells):.80}. "
        "Say which with --header or --no-header."
    )
