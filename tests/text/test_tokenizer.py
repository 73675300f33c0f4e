import copy
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import normalizers

from heedful.text.portions import portions
from heedful.text.tokenizer import Subwords
from tests.support import AWKWARD, GPT2, T5, loaded, weightless

KINDS = [
    GPT2,
    T5,
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]


@given(st.just("ready , set !") | st.text())
def test_gpt2_gives_any_text_back_unchanged(text):
    tokenizer = loaded(GPT2).tokenizer
    assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize("name", KINDS)
def test_the_spelling_of_a_control_token_is_ordinary_text(name):
    tokenizer = weightless(name).tokenizer
    controls = set(tokenizer.controls.values()) - {tokenizer.unknown}
    assert controls
    for spelling in tokenizer.controls:
        assert not controls & set(tokenizer.encode(f"{spelling} A fine{spelling}film {spelling}"))


@pytest.mark.parametrize("name", KINDS)
def test_trusted_text_may_spell_control_tokens(name):
    tokenizer = weightless(name).tokenizer
    assert tokenizer.encode_controls("".join(tokenizer.controls)) == [*tokenizer.controls.values()]


@pytest.mark.parametrize("name", KINDS)
def test_a_long_text_is_encoded_in_portions_to_the_tokens_of_the_whole(name):
    pieces = random.Random(0).choices([*AWKWARD, "word ", "好，猫。好"], k=3000)
    text, tokenizer = "".join(pieces), weightless(name).tokenizer
    whole = tokenizer.backend.encode(text, add_special_tokens=False)
    assert len(list(portions(text, tokenizer.encode))) > 5
    assert tokenizer.locate(text) == (whole.ids, whole.offsets)
    assert tokenizer.encode(text) == whole.ids


@pytest.mark.parametrize("prefix_space", [False, True])
def test_remembered_words_give_the_librarys_tokens(prefix_space):
    backend = copy.deepcopy(loaded(GPT2).tokenizer.backend)
    backend.pre_tokenizer.add_prefix_space = prefix_space
    backend.normalizer = normalizers.NFC() if prefix_space else None
    tokenizer, generator = Subwords(backend), random.Random(0)
    pieces = [*"    \n\t\r\x1c\x85\xa0\u180e\u3000\u0301'.1s猫", "the", "<|endoftext|>"]
    for _ in range(2000):
        text = "".join(generator.choices(pieces, k=generator.randrange(12)))
        assert tokenizer.encode(text) == backend.encode(text, add_special_tokens=False).ids
    assert " the" in tokenizer._lexicon


def test_no_cut_is_made_that_would_change_a_token():
    text = "a b " * 5000
    assert list(portions(text, lambda part: [-1, *part.encode()])) == [(0, text)]


def test_a_copied_tokenizer_still_reads_control_tokens_as_text():
    tokenizer = loaded("classify").tokenizer
    assert copy.deepcopy(tokenizer).encode("a [SEP] b") == tokenizer.encode("a [SEP] b")


@pytest.mark.parametrize("name", KINDS)
def test_offsets_slice_the_original_text(name):
    text = "🦉 ﬁ  café Zorvathia"
    _, offsets = weightless(name).tokenizer.locate(text)
    start = text.index("Z")
    pieces = {(max(first, start), last) for first, last in offsets if last > start}
    assert {place for piece in pieces for place in range(*piece)} == set(range(start, len(text)))
