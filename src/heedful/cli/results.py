"""A job's results as lines, as columns of the table that was read, or as an array."""

import dataclasses
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import IO, Any

from heedful.cli.items import Items
from heedful.cli.options import Files
from heedful.cli.progress import progress
from heedful.cli.streams import destination, same_file
from heedful.data.results import as_row, write_table
from heedful.data.rows import DELIMITED, JSON, UNREAD
from heedful.errors import HeedfulError

_SEPARATORS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def output_for(items: Items, replaceable: bool = False) -> AbstractContextManager[IO[bytes]]:
    """The input is `replaceable` only by itself reworked: translated, or with more columns."""
    output = items.files.target
    for source in items.sources:
        if output is None and same_file(source, sys.stdout):
            raise HeedfulError("The output goes into the input's file. Name a file with -o.")
        if output and not replaceable and same_file(source, output):
            raise HeedfulError(f"The results would replace {output}, the input. Choose another -o.")
    return destination(output)


def write(
    results: Iterable[Any],
    items: Items,
    cells: Callable[[Any], Sequence[str]],
    columns: Callable[[Any], dict[str, Any]] | None = None,
    replaceable: bool = False,
) -> None:
    """A table with each result's `columns`, or a line for each: its `cells`, or all its fields."""
    if items.table and columns and not items.files.json:
        _write_columns(results, items, columns)
        return
    files, whole = items.files, _wants_json(items.files)
    with output_for(items, replaceable and not whole) as file:
        for result in progress(results, items.total, files):
            line = as_json(result) if whole else as_row(cells(result), files.target)
            file.write(f"{line}\n".encode())
            file.flush()


def _wants_json(files: Files) -> bool:
    """Refuses a name that promises what lines of results are not."""
    if files.kind == ".xlsx":
        raise HeedfulError(f"Only a table with its results can be written as {files.output}.")
    if files.kind in (*UNREAD, ".npy", ".npz"):
        raise HeedfulError(f"Cannot write lines as {files.output}. Choose .txt, .csv or .jsonl.")
    if files.json and files.kind in DELIMITED:
        raise HeedfulError(f"--json does not write the cells of {files.output}. Choose .jsonl.")
    return files.json or files.kind in JSON


def _write_columns(
    results: Iterable[Any], items: Items, columns: Callable[[Any], dict[str, Any]]
) -> None:
    """The table that was read, with these columns of each result added."""
    assert items.table
    with output_for(items, replaceable=True) as file:
        added = map(columns, progress(results, items.total, items.files))
        first = next(added)
        values: Iterator[Sequence[Any]] = ([*row.values()] for row in chain([first], added))
        write_table(items.table.open(), list(first), values, file, items.files.target)
        next(added, None)  # so that the bar closes and notices are given


def write_array(vectors: Iterable[Any], empty: Any, items: Items) -> None:
    """A .npy file, row by row. Its header has room for any count, and keeps up with the rows."""
    from numpy.lib import format as npy

    def header(rows: int) -> bytes:
        buffer, fields = io.BytesIO(), npy.header_data_from_array_1_0(empty)
        npy.write_array_header_1_0(buffer, fields | {"shape": (rows, empty.shape[1])})
        return buffer.getvalue()

    with output_for(items) as file:
        rows = 0
        for rows, vector in enumerate(progress(vectors, items.total, items.files), 1):
            file.write((header(0) if rows == 1 else b"") + vector.tobytes())
            file.seek(0)
            file.write(header(rows))
            file.seek(0, os.SEEK_END)
        if not rows:
            file.write(header(0))


def as_json(result: Any) -> str:
    """A dataclass or an array, on what any reader takes for one line."""
    value = result.tolist() if hasattr(result, "tolist") else dataclasses.asdict(result)
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if text.isascii() else text.translate(_SEPARATORS)


def one_line(text: str) -> str:
    return text.replace("\r", "\\r").replace("\n", "\\n")
