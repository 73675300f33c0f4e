"""Text with a character between its cells: which character, and whether cells are quoted."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

from heedful import limits
from heedful.data.columns import Columns
from heedful.data.lines import bare, read_lines, saved_lines
from heedful.data.looks import is_column_name
from heedful.data.rows import SAMPLE, Row, sample_of, suffix
from heedful.errors import HeedfulError

csv.field_size_limit(max(csv.field_size_limit(), limits.TEXT))  # by default an article is refused


class Dialect(NamedTuple):
    delimiter: str
    quoting: bool = True  # whether quotation marks enclose cells
    above: int = 0  # lines at the top that are not part of the table


def find_dialect(path: Path, columns: Columns) -> Dialect:
    def lines(skip: int) -> Iterator[str]:
        return islice(read_lines(path, columns.encoding), skip, None)

    hint = re.fullmatch(r'sep=([^"])', next(lines(0), ""))  # Excel's own
    above = max(columns.skip or 0, bool(hint))
    delimiter = columns.delimiter or (hint[1] if hint else _delimiter(lines(above), path))
    quoting = columns.quoting
    if quoting is None:
        quoting = delimiter != "\t" or _quotes_enclose(lines(above))
    return Dialect(delimiter, quoting, above)


def read_delimited(path: Path, encoding: str, dialect: Dialect) -> Iterator[Row]:
    """Every row, the empty ones too, each with its text as it was saved."""
    source = saved_lines(path, encoding)
    for number, line in enumerate(islice(source, dialect.above), 1):
        yield Row(number, [bare(line)], line, "other")
    lines, originals = tee(source)
    reader, done = _reader(map(bare, lines), dialect.delimiter, dialect.quoting), 0
    try:
        for cells in reader:
            saved = "".join(islice(originals, reader.line_num - done))
            yield Row(dialect.above + done + 1, cells, saved)
            done = reader.line_num
    except csv.Error as error:
        raise HeedfulError(
            f"Line {dialect.above + done + 1} of {path} has a cell that is not properly quoted "
            f"({error}). If its quotation marks are ordinary text, give --no-quoting."
        ) from None


def _reader(lines: Iterable[str], delimiter: str, quoting: bool, strict: bool = True) -> Any:
    return csv.reader(
        (f"{line}\n" for line in lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=delimiter != "\t",
        strict=strict,
    )


def _delimiter(lines: Iterator[str], path: Path) -> str:
    """The one that cuts most rows alike. Commas lose a tie, since they may be decimal commas."""
    sample = sample_of(lines, len)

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
        best = "," if shares["\t"] < 0.5 and suffix(path) == ".csv" else "\t"
    return _for_one_column(sample, best) or best


def _for_one_column(sample: list[str], likeliest: str) -> str | None:
    """A file of one column shows no delimiter, and leaves the marks that are not its own unquoted.

    It is known by a lone name on top, and by rows that are not cut among those that would be.
    """

    def cut(delimiter: str) -> list[bool]:
        return [len(row) > 1 for row in _reader(sample, delimiter, True, False) if any(row)]

    with suppress(csv.Error):
        found, first = cut(likeliest), next(filter(str.strip, sample), "").strip('"')
        if any(found) and not found[0] and is_column_name(first):
            below = found[found.index(True) :]
            if 5 * below.count(False) >= len(below):
                return next((mark for mark in ",;\t" if not any(cut(mark))), None)
    return None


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
