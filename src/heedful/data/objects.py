"""JSON Lines, and JSON documents, as a stream of objects."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heedful.data.lines import read_lines
from heedful.errors import HeedfulError


def suffix(path: Path) -> str:
    """The file's kind, seen through .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_json(path: Path, encoding: str) -> bool:
    first = next(filter(str.strip, read_lines(path, encoding)), "")
    opens = re.match(r'\s*\[?\s*\{\s*"[^"]*"\s*:', first)
    return suffix(path) in (".json", ".jsonl", ".ndjson") or bool(opens)


def read_objects(path: Path, encoding: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object with its place, such as "Line 3". A document of many lines is read whole."""
    lines = ((n, line) for n, line in enumerate(read_lines(path, encoding), 1) if line.strip())
    for count, (number, line) in enumerate(lines):
        whole = count == 0 and not line.rstrip().endswith("}")
        if whole:
            number, line = 1, "\n".join(read_lines(path, encoding))
        value = _parse(line, number, path)
        items = value if isinstance(value, list) else [value]
        for index, item in enumerate(items, 1):
            place = f"Item {index}" if whole else f"Line {number}"
            if not isinstance(item, dict):
                raise HeedfulError(f"{place} of {path} is not a JSON object: {item!r:.60}")
            yield place, item
        if whole:
            return


def _parse(text: str, line: int, path: Path) -> Any:
    try:
        value = json.loads(text, strict=False)
        if "\\ud" in text.lower():  # half of an escaped emoji is valid JSON, but not text
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", error)
        raise HeedfulError(f"Line {line} of {path} is not valid JSON: {reason}.") from None
    return value
