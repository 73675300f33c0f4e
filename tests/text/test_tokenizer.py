import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import GPT2, T5, loaded

KINDS = [GPT2, T5, "classify", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]


@given(st.just("ready , set !") | st.text())
def test_gpt2_gives_any_text_back_unchanged(text):
    tokenizer = loaded(GPT2).tokenizer
    assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize("name", KINDS)
def test_the_spelling_of_a_control_token_is_ordinary_text(name):
    tokenizer = loaded(name).tokenizer
    controls = set(tokenizer.controls.values()) - {tokenizer.unknown}
    assert controls
    for spelling in tokenizer.controls:
        assert not controls & set(tokenizer.encode(f"{spelling} A fine{spelling}film {spelling}"))


@pytest.mark.parametrize("name", KINDS)
def test_trusted_text_may_spell_control_tokens(name):
    tokenizer = loaded(name).tokenizer
    assert tokenizer.encode_controls("".join(tokenizer.controls)) == [*tokenizer.controls.values()]


def test_a_copied_tokenizer_still_reads_control_tokens_as_text():
    tokenizer = loaded("classify").tokenizer
    assert copy.deepcopy(tokenizer).encode("a [SEP] b") == tokenizer.encode("a [SEP] b")


@pytest.mark.parametrize("name", KINDS)
def test_offsets_slice_the_original_text(name):
    text = "🦉 ﬁ  café Zorvathia"
    _, offsets = loaded(name).tokenizer.locate(text)
    start = text.index("Z")
    pieces = {(max(first, start), last) for first, last in offsets if last > start}
    assert {place for piece in pieces for place in range(*piece)} == set(range(start, len(text)))
