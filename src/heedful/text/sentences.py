"""Cutting text into sentences and words, as slices of the original."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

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
        for start, end in pairwise(cuts):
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


def has_words(text: str) -> bool:
    return any(character.isalpha() for character in text)


def passages(text: str, length: Callable[[str], int], room: int) -> list[str]:
    """The text in few parts of like `length`, none above `room`, cut between sentences."""
    total = length(text)
    if total <= room:
        return [text]

    def fits(part: str) -> bool:
        return length(part) <= room

    aim = total / -(-total // (room - room // 8))
    parts: list[Slice] = []
    filled = math.inf
    for sentence in sentences(text):
        for start, end in shorten(text, sentence, fits):
            size = length(text[parts[-1][1] if parts else start : end])
            if filled >= aim or filled + size > room:
                parts.append((start, end))
                filled = size
            else:
                parts[-1], filled = (parts[-1][0], end), filled + size
    return [text[slice(*part)] for whole in parts for part in shorten(text, whole, fits)]


def first_tokens(places: Sequence[Slice], offsets: Sequence[Slice]) -> Iterator[int | None]:
    """For each word, the first token that overlaps it. None if the tokenizer drops the word."""
    token = 0
    for start, end in places:
        while token < len(offsets) and offsets[token][1] <= start:
            token += 1
        yield token if token < len(offsets) and offsets[token][0] < end else None
