import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedful.inspection.tokens import name_of, spell
from tests.support import AWKWARD, GPT2, T5, loaded

KINDS = ["fill", GPT2, T5]  # WordPiece, byte-level BPE and Unigram


def line(name, text):
    tokenizer = loaded(name).tokenizer
    return spell(tokenizer, tokenizer.wrap(tokenizer.encode(text)).ids, typed=text)


@pytest.mark.parametrize("name", KINDS)
def test_tokens_have_no_marks_and_merge_into_the_words_that_were_typed(name):
    found = line(name, "zorvathia didn't see a 'congested' street, alas.")
    words = [word for word in found.words if word not in ("[CLS]", "[SEP]", "</s>")]
    assert words == [
        "zorvathia",
        "didn't",
        "see",
        "a",
        "'",
        "congested",
        "'",
        "street",
        ",",
        "alas",
        ".",
    ]
    assert not any(mark in label for label in found.labels for mark in "Ġ▁#")
    first = next(token.word for token in found.tokens if not token.control)
    assert "".join(t.label for t in found.tokens if t.word == first).strip("␣") == "zorvathia"


def test_a_token_that_holds_part_of_a_character_shows_that_character():
    found = line(GPT2, "猫🦉 é\n")
    assert found.labels == ["猫…", "…猫…", "…猫", "🦉…", "…🦉…", "…🦉", "é", "↵"]
    assert found.words == ("猫", "🦉", "é", "↵")


@pytest.mark.parametrize("text", ["Привет мир", "مرحبا بالعالم", "नमस्ते दुनिया", "안녕 세상"])
def test_words_of_other_scripts_come_back_whole_from_bytes(text):
    assert line(GPT2, text).words == tuple(text.split())


def test_marks_that_were_typed_stay():
    assert "".join(line(GPT2, "##a Ġ ▁").words) == "##aĠ▁"


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=60)
@given(text=st.text(st.characters(codec="utf-8"), max_size=12) | st.sampled_from(AWKWARD))
def test_every_token_has_a_visible_label_and_a_word(name, text):
    found, tokenizer = line(name, text), loaded(name).tokenizer
    assert len(found.tokens) == len(tokenizer.wrap(tokenizer.encode(text)).ids)
    assert all(
        label.strip() and label.replace("\u200d", "").replace("\u200c", "").isprintable()
        for label in found.labels
    )
    assert sorted({token.word for token in found.tokens}) == list(range(len(found.words)))
    if name == GPT2 and text.isprintable():  # it loses nothing
        assert "".join(found.words).replace("␣", "") == text.replace(" ", "").replace("␣", "")


def test_a_predicted_token_is_named_without_marks():
    bert, t5 = loaded("fill").tokenizer, loaded(T5).tokenizer
    assert name_of(bert, bert.encode("congested")[1]) == "ested"
    assert name_of(bert, bert.mask) == "[MASK]"
    assert name_of(t5, t5.encode("house")[0]) == "house"
    assert name_of(t5, 32_127) == "#32127"
