"""Tokens as people read them, and the words that they make."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile

import regex

from heedful.tasks.fill import GAP
from heedful.text.tokenizer import UNKNOWN, Ids, Tokenizer

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_WORD = regex.compile(rf"{_LETTER}+(?:(?:['’]|(?<=\d)[.,](?=\d)){_LETTER}+)*|\X", regex.V1)
_BLANKS = {" ": "␣", "\n": "↵", "\t": "⇥"}


@dataclass(frozen=True)
class Token:
    label: str  # never empty. A token that holds part of a character has "…" on the open side.
    word: int = 0  # the number of its word
    control: bool = False  # it stands for no text
    gap: bool = False  # a mask
    second: bool = False  # it belongs to the second text of a pair, or continues a prompt


@dataclass(frozen=True)
class Line:
    """The tokens that a stack reads."""

    tokens: tuple[Token, ...]
    words: tuple[str, ...]
    side: int = 0  # for a picture, the number of patches in a row

    @property
    def labels(self) -> list[str]:
        return [token.label for token in self.tokens]


def spell(tokenizer: Tokenizer, ids: Ids, second: int | None = None, typed: str = "") -> Line:
    """`second` is where a second text begins, and `typed` is the text that `ids` came from."""
    controls = {index: spelling for spelling, index in tokenizer.controls.items()}
    controls[GAP] = "[MASK]"
    second = len(ids) if second is None else second
    tokens: list[Token] = []
    words: list[str] = []
    for (control, later), places in groupby(
        range(len(ids)), lambda i: (ids[i] in controls, i >= second)
    ):
        run = [ids[place] for place in places]
        found = (
            [([controls[index]], controls[index]) for index in run]
            if control
            else _words(tokenizer, run, typed.casefold())
        )
        for labels, word in found:
            for index, label in enumerate(labels, len(tokens)):
                gap = ids[index] in (GAP, tokenizer.mask)
                silent = control and not gap and ids[index] != tokenizer.unknown
                tokens.append(Token(label, len(words), silent, gap, later))
            words.append(word)
    return Line(tuple(tokens), tuple(words))


def name_of(tokenizer: Tokenizer, index: int) -> str:
    """The label of a token on its own."""
    if tokenizer.token(index) is None:  # a row that pads the vocabulary to a round size
        return f"#{index}"
    if (spelling := tokenizer.token(index) or "") in tokenizer.controls:
        return spelling
    return _visible(_piece(tokenizer, index))


def is_spaced(tokenizer: Tokenizer, index: int) -> bool:
    """Whether a token begins with a space, which its label leaves out."""
    return tokenizer.token(index) is not None and bool(
        regex.match(" +[^ ]", _piece(tokenizer, index))
    )


def _piece(tokenizer: Tokenizer, index: int) -> str:
    before = tokenizer.encode("a")  # behind which a piece loses its "##"
    return tokenizer.decode([*before, index])[len(tokenizer.decode(before)) :]


def _words(tokenizer: Tokenizer, ids: Ids, typed: str) -> Iterator[tuple[list[str], str]]:
    """Each word, after the labels of its tokens."""
    text = tokenizer.decode(ids)
    spans = list(_spans(tokenizer, ids, text))
    inside = {i for match in _WORD.finditer(text) for i in range(match.start() + 1, match.end())}
    # WordPiece puts spaces around an apostrophe, whether or not they were there.
    for match in regex.finditer(r"(?<=(\w+)) ?' ?(?=(\w+))", text):
        if "'".join(match.groups()).casefold() in typed:
            inside.update(range(match.start(), match.end() + 1))
    labels: list[str] = []
    for index, (start, end) in enumerate(spans):
        shares_start = index > 0 and spans[index - 1][1] > start
        shares_end = index + 1 < len(spans) and spans[index + 1][0] < end
        labels.append("…" * shares_start + _visible(text[start:end]) + "…" * shares_end)
        leads = text[start:end] in ("", " ") and not text[end : end + 1].isspace()
        if index + 1 == len(spans) or not (shares_end or end in inside or leads):
            word = text[spans[index + 1 - len(labels)][0] : end]
            yield labels, _visible(regex.sub(r"(?<=\w) ?' ?(?=\w)", "'", word))
            labels = []


def _spans(tokenizer: Tokenizer, ids: Ids, text: str) -> Iterator[tuple[int, int]]:
    """The characters of `text` that each token has a share in."""
    anchor = start = offset = 0  # decoding starts from a recent token that begins a character
    for count in range(1, len(ids) + 1):
        fresh = tokenizer.decode(ids[anchor:count])[start - offset :]
        pairs = zip(fresh, text[start:], strict=False)
        whole = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        begun = whole < len(fresh) and fresh.endswith(UNKNOWN)
        end = start + (whole if begun else len(fresh))
        yield start, end + begun
        if not begun and UNKNOWN not in (own := tokenizer.decode(ids[count - 1 : count])):
            anchor, offset = count - 1, end - len(own)
        start = end


def _visible(text: str) -> str:
    def shown(character: str) -> str:
        unseen = unicodedata.category(character)[0] in "CZ" and character not in joiners
        return _BLANKS.get(character) or (f"\\u{ord(character):04x}" if unseen else character)

    text = text.strip(" ") or text or " "
    joiners = "\u200c\u200d" if len(text) > 1 else ""  # they shape their neighbours
    return "".join(map(shown, text))
