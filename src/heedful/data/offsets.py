"""Places in a text whose accents were composed, carried back to the text as it was saved."""

from bisect import bisect_left
from dataclasses import replace
from itertools import accumulate
from typing import Any

from heedful.data.cells import composed


def as_saved(spans: tuple[Any, ...], original: str) -> tuple[Any, ...]:
    """Dataclasses whose `start` and `end` slice `original`, and whose `text` is that slice."""
    if composed(original) == original:
        return spans
    import regex

    characters = regex.findall(r"\X", original)
    saved = [0, *accumulate(map(len, characters))]
    read = [0, *accumulate(len(composed(character)) for character in characters)]

    def moved(span: Any) -> Any:
        start, end = (saved[bisect_left(read, place)] for place in (span.start, span.end))
        return replace(span, text=original[start:end], start=start, end=end)

    return tuple(map(moved, spans))
