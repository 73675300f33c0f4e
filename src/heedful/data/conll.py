"""Sentences with one tag a word: CoNLL, CoNLL-U, and JSON objects with two lists."""

import re
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from heedful import limits
from heedful.data.cells import folded
from heedful.data.columns import Columns, Format, position
from heedful.data.headers import TITLES
from heedful.data.lines import read_lines
from heedful.data.objects import read_objects
from heedful.data.rows import Row, sample_of, suffix
from heedful.data.tables import read_rows, table_format
from heedful.data.workbooks import require_values
from heedful.errors import HeedfulError

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_WORDS = ("tokens", "words", "token", "word", "form")
_TAGS = ("ner_tags", "tags", "labels", "tag", "label", "ner", "upos", "pos_tags", "pos")

Sentence = list[tuple[str, str, str]]  # words with their tags and places


def tagged_format(path: Path, columns: Columns) -> Format:
    found = table_format(path, columns)
    is_cut = suffix(path) == ".csv" or columns.delimiter
    return "CoNLL" if found == "delimited text" and not is_cut else found


def read_sentences(path: Path, columns: Columns) -> Iterator[Sentence]:
    if len(columns.text) > 1:
        raise HeedfulError("Tagging reads one column of words. Give --text at most once.")
    found = tagged_format(path, columns)
    if found == "JSON":
        return _from_objects(path, columns)
    rows = _fields(path, columns.encoding) if found == "CoNLL" else read_rows(path, columns)[1]
    return _from_rows(rows, columns, path)


def _fields(path: Path, encoding: str) -> Iterator[Row]:
    """A word may be # or a hashtag, so a comment is known by its place and by lacking a tag."""
    sample = [line.strip() for line in sample_of(read_lines(path, encoding), len)]
    tabs = any("\t" in line for line in sample)
    width = max((len(line.split()) for line in sample if not line.startswith("#")), default=2)
    between = True
    for number, line in enumerate(read_lines(path, encoding), 1):
        line = line.rstrip(" \t")
        cells = line.split("\t") if "\t" in line else re.split(" +", line.lstrip(" "))
        untagged = "\t" not in line if tabs else len(cells) != width
        comment = line.startswith("#") and (untagged or re.match(r"# ?\w[\w ]* = ", line))
        if not (between and comment):
            between = not line.strip()
            yield Row(number, cells)


def _from_rows(rows: Iterator[Row], columns: Columns, path: Path) -> Iterator[Sentence]:
    rows = (row for row in rows if row.role == "data" and row.number > (columns.skip or 0))
    rows = (r._replace(cells=[]) if r.cells[:1] == ["-DOCSTART-"] else r for r in rows)
    sample = sample_of(rows, lambda row: row.size)
    filled = [row for row in sample if row.filled]
    if not filled:
        return
    named = _header(filled, columns)
    header = named is not None if columns.header is None else columns.header
    top = named if header and named else filled[0]
    first = [folded(cell) for cell in top.cells]
    width = len(first)
    if header:
        sample, filled = (rest[rest.index(top) + 1 :] for rest in (sample, filled))
    numbered = width > 2 and all(re.fullmatch(r"\d+([-.]\d+)?", row.cells[0]) for row in filled)
    conllu = numbered and width == len(_CONLLU)
    names = first if header else list(_CONLLU) if conllu else [""] * width
    word, tag = _choose(names, columns, path, (int(numbered), width - 1))
    if word == tag:
        raise HeedfulError(
            f"{filled[0].place if filled else 'Line 1'} of {path} needs a word and a tag in "
            "different columns. Check --text, --label and --delimiter, or for a title give --skip."
        )
    for has_words, group in groupby(chain(sample, rows), lambda row: row.filled > 0):
        sentence: Sentence = []
        for row in group if has_words else ():
            place, cells = row.place, row.cells
            if numbered and re.fullmatch(r"\d+[-.]\d+", cells[0]):
                continue  # a multiword range or an empty node
            if len(cells) != width or not cells[word] or not cells[tag].strip():
                raise HeedfulError(
                    f"{place} of {path} should have {width} columns, with a word in column "
                    f"{word + 1} and a tag in column {tag + 1}: {' '.join(cells)!r:.80}. "
                    "Mend it, or if it is a title, give --skip."
                )
            require_values(row, (word, tag), path)
            sentence.append((cells[word], cells[tag], place))
            if len(sentence) > limits.SENTENCE:
                raise HeedfulError(
                    f"{place} of {path} is in a sentence of over {limits.SENTENCE:,} words. "
                    "Put an empty line after each sentence."
                )
        if sentence:
            yield sentence


def _header(rows: list[Row], columns: Columns) -> Row | None:
    """The row that names the words and the tags. Rows above it that lack cells are titles."""
    words, tags = {*_WORDS, *map(folded, columns.text)}, {*_TAGS, folded(columns.label or "tag")}
    for index, row in enumerate(rows[:TITLES]):
        names = set(map(folded, row.cells))
        if names & words and names & tags and all(r.filled < row.filled for r in rows[:index]):
            return row
    return None


def _choose(
    names: list[str], columns: Columns, where: object, otherwise: tuple[int, int]
) -> list[int]:
    """The columns of the words and of the tags."""
    chosen = []
    wanted = (next(iter(columns.text), None), columns.label)
    for given, usual, index in zip(wanted, (_WORDS, _TAGS), otherwise, strict=True):
        name = given or next((name for name in usual if name in names), None)
        chosen.append(index if name is None else position(name, names, where))
    return chosen


def _from_objects(path: Path, columns: Columns) -> Iterator[Sentence]:
    for row in read_objects(path, columns.encoding):
        place, item = row.place, row.saved
        where, names = f"{place} of {path}", list(map(folded, item))
        values: list[Any] = [*item.values(), None]
        lists = [index for index, value in enumerate(values) if isinstance(value, list)]
        otherwise = (lists[0], lists[1]) if len(lists) == 2 else (-1, -1)
        words, tags = (values[index] for index in _choose(names, columns, where, otherwise))
        if not isinstance(words, list) or not isinstance(tags, list) or words is tags:
            raise HeedfulError(
                f"{where} needs a list of words and a list of tags. "
                f"Name them with --text and --label, among {', '.join(item)}."
            )
        if len(words) != len(tags):
            raise HeedfulError(f"{where} has {len(words)} words but {len(tags)} tags.")
        if not all(isinstance(x, str | int) for x in words + tags) or "" in tags:
            raise HeedfulError(f"{where} has a word or a tag that is missing or is not text.")
        yield [(str(word), str(tag), place) for word, tag in zip(words, tags, strict=True)]
