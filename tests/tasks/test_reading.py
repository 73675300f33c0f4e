"""classify, tag, fill, answer and embed."""

import numpy as np
import pytest

import heedful
from heedful import HeedfulError
from heedful.tasks.tag import chunks
from tests.support import T5, loaded

FILLER = "It was a day like any other day. " * 70  # 630 tokens


def run(job, texts, **options):
    return getattr(heedful, job)(texts, model=loaded(job), **options)


def test_the_tail_of_a_long_text_counts_for_classify():
    good, bad = run("classify", [FILLER + end * 9 for end in ("A joy! ", "Awful trash. ")])
    assert good.scores["POSITIVE"] > bad.scores["POSITIVE"] + 0.1
    assert sum(good.scores.values()) == pytest.approx(1)


def test_the_tail_of_a_long_text_counts_for_embed():
    cats, taxes = (text * 9 for text in ("Cats purr. ", "Taxes rise. "))
    first, second, query = run("embed", [FILLER + cats, FILLER + taxes, cats])
    assert first @ query > second @ query + 0.02
    assert np.linalg.norm(first) == pytest.approx(1)


@pytest.mark.parametrize("sentences", [50, 70], ids=["within the context", "beyond it"])
def test_the_tail_of_a_long_text_counts_for_answer(sentences):
    context = (
        "It was a day like any other day. " * sentences
        + "The key was hidden by Zorvathia Quillmere."
    )
    result = run("answer", "Who hid the key?", context=context)
    assert result.text == context[result.start : result.end] == "Zorvathia Quillmere"


def test_there_is_no_answer_if_every_window_says_so_unless_one_is_demanded():
    context = FILLER + "The council voted to restore the lighthouse."
    result = run("answer", "Who won the cup?", context=context)
    assert (result.text, result.start, result.end) == ("", 0, 0) and result.score > 0.5
    assert run("answer", "Who won the cup?", context=context, always=True).text


def test_names_at_a_windows_edge_and_beyond_are_each_tagged_once():
    sentence, tokenizer = "It was a day like any other day. ", loaded("tag").tokenizer
    before = sentence * 56 + "Then we went to see "
    text = before + "Ada Lovelace. " + sentence * 43 + "We left for London."
    assert len(tokenizer.encode(before)) < 510 < len(tokenizer.encode(before + "Ada Lovelace"))
    spans = run("tag", text).spans
    assert [(s.text, s.label) for s in spans] == [("Ada Lovelace", "PER"), ("London", "LOC")]


def test_spans_are_whole_words_and_slice_the_original():
    text = "Naïve news 🦉:  Zorvathia hired Quillmere."
    spans = run("tag", text).spans
    assert [span.text for span in spans] == ["Zorvathia", "Quillmere"]
    assert all(text[span.start : span.end] == span.text for span in spans)


def test_each_word_gets_one_label_however_many_tokens_it_has():
    words = ["Zorvathia", "\u200b", "isn't", "in", "U.S.A."]
    tagged = run("tag", " ".join(words), pretokenized=True).words
    assert [word.text for word in tagged] == words
    assert tagged[1].label == "O"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("B-A I-A B-A O I-A I-B", [(0, 2, "A"), (2, 3, "A"), (4, 5, "A"), (5, 6, "B")]),
        ("S-A B-A E-A I-A", [(0, 1, "A"), (1, 3, "A"), (3, 4, "A")]),
    ],
)
def test_labels_are_joined_into_entities(labels, expected):
    assert chunks(labels.split()) == expected


@pytest.mark.parametrize("name", ["fill", "FacebookAI/roberta-base", "facebook/bart-base", T5])
def test_one_spelling_of_the_mask_works_for_every_family(name):
    result = heedful.fill("Paris is the [MASK] of France.", model=loaded(name))
    assert result.text == "Paris is the capital of France."


@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", T5])
def test_no_candidate_is_blank_or_a_control_token(name):
    model = loaded(name)
    result = heedful.fill("[MASK] is [MASK].", model=model, top_k=100_000)
    assert len(result.candidates) == 2
    for candidates in result.candidates:
        assert all(candidate.text and candidate.score >= 0 for candidate in candidates)
        assert not {c.token_id for c in candidates} & set(model.tokenizer.controls.values())


def test_masks_in_different_windows_are_each_filled_once():
    text = f"Paris is the [MASK] of France. {FILLER}Rome is the [MASK] of Italy."
    assert [options[0].text for options in run("fill", text).candidates] == ["capital"] * 2


def test_a_text_without_a_mask_is_refused():
    with pytest.raises(HeedfulError, match=r"Item 2 has no \[MASK\]"):
        run("fill", ["A [MASK].", "Nothing."])


@pytest.mark.parametrize(
    ("question", "context", "message"),
    [("Who?", None, "context"), ("Who?", " ", "empty"), (FILLER, "Who?", "Is it the context")],
    ids=["none", "blank", "swapped"],
)
def test_a_question_needs_a_context(question, context, message):
    with pytest.raises(HeedfulError, match=message):
        run("answer", question, context=context)


def test_embed_gives_a_vector_for_a_string_and_rows_for_a_list():
    shapes = [run("embed", texts).shape for texts in ("a", ["a", ""], [])]
    assert shapes == [(384,), (2, 384), (0, 384)]


@pytest.mark.parametrize("job", ["classify", "tag"])
def test_a_model_without_the_head_is_refused_with_the_command_that_trains_one(job):
    with pytest.raises(HeedfulError, match=f"heedful train {job} .*--base google-bert"):
        getattr(heedful, job)("Hello", model=loaded("fill"))


def test_a_model_that_cannot_answer_is_refused_with_one_that_can():
    with pytest.raises(HeedfulError, match=r"such as \S+squad\. .*heedful train answer"):
        heedful.answer("Who?", context="Ada.", model=loaded("fill"))
