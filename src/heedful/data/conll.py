"""Sentences with one tag a word: CoNLL, CoNLL-U, and JSON objects with two lists."""

import re
from collections.abc import Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from heedful.data.columns import Columns, position
from heedful.data.labels import folded
from heedful.data.lines import read_lines
from heedful.data.objects import is_json, read_objects, suffix
from heedful.data.rows import SAMPLE, Row, read_rows
from heedful.errors import HeedfulError

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_WORDS = ("tokens", "words", "token", "word", "form")
_TAGS = ("ner_tags", "tags", "labels", "tag", "label", "ner", "upos", "pos_tags", "pos")
_LONGEST = 100_000  # words in a sentence

Sentence = list[tuple[str, str]]  # words with their tags


def read_sentences(path: Path, columns: Columns) -> Iterator[Sentence]:
    if len(columns.text) > 1:
        raise HeedfulError("Tagging reads one column of words. Give --text at most once.")
    if suffix(path) in (".csv", ".xlsx") or columns.delimiter:
        return _from_rows(read_rows(path, columns), columns, path)
    if is_json(path, columns.encoding):
        return _from_objects(path, columns)
    return _from_rows(_fields(path, columns.encoding), columns, path)


def _fields(path: Path, encoding: str) -> Iterator[Row]:
    """A word may be # or a hashtag, so a comment is known by its place and by lacking a tag."""
    sample = [line.strip() for line in islice(read_lines(path, encoding), SAMPLE)]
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
            yield Row(f"Line {number}", cells)


def _from_rows(rows: Iterator[Row], columns: Columns, path: Path) -> Iterator[Sentence]:
    rows = (Row(r.place, []) if "".join(r.cells[:1]) == "-DOCSTART-" else r for r in rows)
    sample = list(islice(rows, SAMPLE))
    filled = [row for row in sample if row.filled]
    if not filled:
        return
    first = [folded(cell) for cell in filled[0].cells]
    width, named = len(first), {*_WORDS, *map(folded, columns.text)} & set(first)
    tagged = {*_TAGS, folded(columns.label or "tag")} & set(first)
    header = bool(named and tagged) if columns.header is None else columns.header
    if header:
        sample.remove(filled.pop(0))
    numbered = width > 2 and all(re.fullmatch(r"\d+([-.]\d+)?", row.cells[0]) for row in filled)
    conllu = numbered and width == len(_CONLLU)
    names = first if header else list(_CONLLU) if conllu else [""] * width
    word, tag = _choose(names, columns, path, (int(numbered), width - 1))
    if word == tag:
        raise HeedfulError(
            f"{filled[0].place if filled else 'Line 1'} of {path} needs a word and a tag in "
            "different columns. Check --text, --label and --delimiter."
        )
    for has_words, group in groupby(chain(sample, rows), lambda row: row.filled > 0):
        sentence: Sentence = []
        for place, cells in group if has_words else ():
            if numbered and re.fullmatch(r"\d+[-.]\d+", cells[0]):
                continue  # a multiword range or an empty node
            if len(cells) != width or not cells[tag].strip():
                raise HeedfulError(
                    f"{place} of {path} should have {width} columns, with a tag in column "
                    f"{tag + 1}: {' '.join(cells)!r:.80}"
                )
            sentence.append((cells[word], cells[tag]))
            if len(sentence) > _LONGEST:
                raise HeedfulError(
                    f"{place} of {path} is in a sentence of over {_LONGEST:,} words. "
                    "Put an empty line after each sentence."
                )
        if sentence:
            yield sentence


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
    for place, item in read_objects(path, columns.encoding):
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
        yield [(str(word), str(tag)) for word, tag in zip(words, tags, strict=True)]
