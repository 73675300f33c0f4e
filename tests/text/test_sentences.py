from itertools import pairwise

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from heedful.text.sentences import first_tokens, passages, sentences, shorten, words

_PIECES = [
    "Dr.",
    "It",
    "rained",
    ". ",
    "!",
    " ",
    "\n",
    "\u2028",
    '"',
    "(",
    ")",
    "猫。",
    "🦉",
    "é",
    ",",
]
texts = st.lists(st.sampled_from(_PIECES) | st.text(max_size=3), max_size=40).map("".join)


def unspaced(text):
    return regex.sub(r"\s", "", text)


def assert_only_space_is_left_out(text, slices):
    assert all(a[1] <= b[0] for a, b in pairwise(slices))
    assert unspaced("".join(text[start:end] for start, end in slices)) == unspaced(text)


@pytest.mark.parametrize(
    "expected",
    [
        ["It rained.", "Dr. Moss stayed home.", "The shop closed."],
        ["It costs $3.50 at example.org today.", "Really?"],
        ["🦉 Café open!", "猫が好き。", "犬も好き。"],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(expected):
    text = " ".join(expected)
    assert [text[start:end] for start, end in sentences(text)] == expected


@given(texts, st.sampled_from(["en", "de", "ja", "unheard-of"]))
def test_sentences_leave_out_nothing_but_space(text, language):
    assert_only_space_is_left_out(text, list(sentences(text, language)))


@given(texts, st.booleans())
def test_words_leave_out_nothing_but_space(text, spaced):
    assert_only_space_is_left_out(text, words(text, spaced))


@given(texts, st.integers(1, 30))
def test_shortened_parts_fit_and_lose_nothing(text, room):
    parts = list(shorten(text, (0, len(text)), lambda part: len(part) <= room))
    assert all(end - start <= room for start, end in parts)
    assert_only_space_is_left_out(text, parts)


@given(texts, st.integers(1, 60))
def test_passages_fit_and_lose_nothing(text, room):
    parts = passages(text, len, room)
    assert all(len(part) <= room for part in parts)
    assert unspaced("".join(parts)) == unspaced(text)


def test_a_long_sentence_is_cut_at_its_strongest_break():
    text = "one two, three four; five six seven, eight"
    parts = shorten(text, (0, len(text)), lambda part: len(part) < 30)
    assert [text[slice(*part)] for part in parts] == [
        "one two, three four;",
        "five six seven, eight",
    ]


def test_a_word_without_tokens_has_no_first_token():
    assert list(first_tokens([(0, 4), (5, 6), (7, 9)], [(0, 2), (2, 4), (7, 9)])) == [0, None, 2]
