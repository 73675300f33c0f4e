"""JSON Lines, and JSON documents, as a stream of objects."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heedful import limits
from heedful.data.lines import read_lines
from heedful.data.rows import JSON, Row, suffix
from heedful.errors import HeedfulError


def is_json(path: Path, encoding: str) -> bool:
    if suffix(path) in JSON:
        return True
    first = next(filter(str.strip, read_lines(path, encoding, limits.LINE)), "")
    return bool(re.match(r'\s*+\[?\s*\{\s*"[^"]*"\s*:', first))


def read_objects(path: Path, encoding: str) -> Iterator[Row]:
    """Rows without cells, each with its object. A document of many lines is read whole."""
    lines = enumerate(read_lines(path, encoding, limits.LINE), 1)
    for count, (number, line) in enumerate(pair for pair in lines if pair[1].strip()):
        whole = count == 0 and not line.rstrip().endswith("}")
        if whole:
            line = "\n".join([line, *(rest for _, rest in lines)])
        value = _parse(line, number, path)
        for index, item in enumerate(value if isinstance(value, list) else [value], 1):
            row = Row(index, [], item, unit="Item") if whole else Row(number, [], item)
            if not isinstance(item, dict):
                raise HeedfulError(f"{row.place} of {path} is not a JSON object: {item!r:.60}")
            yield row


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
