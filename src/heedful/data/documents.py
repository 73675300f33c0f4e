"""Running text as sentences, for the tasks that learn from their order."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import regex

from heedful.data.examples import Columns, read_text
from heedful.errors import HeedfulError
from heedful.text.sentences import sentences, shorten

_LONGEST = 1000  # characters; text without punctuation is cut into sentences of at most this many
_ENDED = regex.compile(r"\p{Sentence_Terminal}\W*\Z", regex.REVERSE)


def read_documents(paths: Sequence[Path], columns: Columns) -> Iterator[str]:
    """Each sentence, and "" where a document ends: with a blank line, a row or a file."""
    if not paths:
        raise HeedfulError("Name at least one file of text.")
    for path in paths:
        unfinished, is_open = "", False
        for line in map(str.strip, read_text([path], columns)):
            if unfinished and line[:1].islower() and not _ENDED.match(unfinished):
                line = f"{unfinished} {line}"  # the text is wrapped
            elif unfinished:
                yield unfinished
            if is_open and not line:
                yield ""
            *finished, unfinished = _split(line) or [""]
            yield from finished
            is_open = bool(line)
        if is_open:
            yield from (unfinished, "")


def _split(line: str) -> list[str]:
    return [
        line[start:end]
        for sentence in sentences(line)
        for start, end in shorten(line, sentence, lambda part: len(part) <= _LONGEST)
    ]
