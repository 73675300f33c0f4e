"""Cutting text into sentences and words, as slices of the original."""

from collections.abc import Callable, Iterator

import regex
import sentencex

Slice = tuple[int, int]

_LINE = regex.compile(r"[^\n\r\v\f\x85\u2028\u2029\t]+")  # a tab parts a table's cells
_CONTENT = regex.compile(r"\S(?:.*\S)?", regex.DOTALL)
_BREAKS = [regex.compile(p) for p in (r"[;:；：]\s*", r",\s+|[，、]", r"\s+", r"\X")]
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"(?V1)[\w--[{_UNSPACED}]]+(?:\p{{Cf}}+[\w--[{_UNSPACED}]]+)*|(?!\s)\X")


def sentences(text: str, language: str = "en") -> Iterator[Slice]:
    """Every sentence without the space around it. Nothing but space lies between them."""
    for line in _LINE.finditer(text):
        found = sentencex.get_sentence_boundaries(language, line.group())
        cuts = sorted({line.start(), line.end(), *(line.start() + s["end_index"] for s in found)})
        for start, end in zip(cuts, cuts[1:], strict=False):
            if content := _CONTENT.search(text, start, end):
                yield content.span()


def shorten(text: str, whole: Slice, fits: Callable[[str], bool]) -> Iterator[Slice]:
    """Halve a slice until its parts fit, at the strongest break near the middle."""
    start, end = whole
    if end - start < 2 or fits(text[start:end]):
        yield whole
        return
    middle, quarter = (start + end) // 2, (end - start) // 4
    cut = middle
    for pattern in _BREAKS:
        ends = [match.end() for match in pattern.finditer(text, start + quarter, end - quarter)]
        if ends := [place for place in ends if start < place < end]:
            cut = min(ends, key=lambda place: abs(place - middle))
            break
    for half in ((start, cut), (cut, end)):
        if content := _CONTENT.search(text, *half):
            yield from shorten(text, content.span(), fits)


def words(text: str, spaced: bool = False) -> list[Slice]:
    """Words and single marks, or with `spaced` whatever lies between spaces.

    In scripts that are written without spaces, each character is a word.
    """
    return [match.span() for match in (regex.compile(r"\S+") if spaced else _WORD).finditer(text)]
