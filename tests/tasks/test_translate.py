import copy
from dataclasses import replace

import pytest
import torch

import heedful
from heedful import HeedfulError
from heedful.tasks.languages import default_translator, direction
from tests.support import GPT2, T5, loaded

SIXTY_WORDS = (
    "When the old man who lives next to the small church at the end of our street came home from "
    "the market on Monday with his two dogs and a basket of red apples, he found that the children "
    "from the school had painted the door of his house green and had left a long letter for him in "
    "the garden."
)


def german(texts, **options):
    return heedful.translate(texts, to="de", **{"model": loaded(T5)} | options)


def favouring(spelling):
    """t5-small, but one token always scores far above the rest."""
    model = loaded(T5)
    module, bonus = copy.copy(model.module), torch.zeros(model.config.outputs)
    bonus[model.tokenizer.encode_controls(spelling)[-1]] = 100
    module._modules = {k: v for k, v in module._modules.items() if k != "head"}
    module.head = lambda hidden: model.module.head(hidden) + bonus
    return replace(model, module=module)


def test_every_sentence_of_a_line_is_translated_onto_one_line():
    parts = ["It rained.", "Dr. Moss stayed home.", "The shop closed."]
    alone = [result.text for result in german(parts)]
    assert german(" ".join(parts)).text == " ".join(alone)
    assert alone[1] == "Dr. Moss blieb zu Hause."


def test_lines_without_words_pass_through():
    lines = ["", "   ", "---", "12:30", "🦉", "https://example.org"]
    assert [result.text for result in german(lines)] == lines


def test_the_space_around_and_between_sentences_is_kept():
    assert german("  One cat.\u2028Two dogs.\t").text == "  Eine Katze.\u2028Zwei Hunde.\t"


@pytest.mark.parametrize("beam", [1, 4])
def test_a_model_that_favours_ending_still_writes_something(beam):
    result = german("Good morning.", model=favouring("</s>"), beam=beam)
    assert (result.text[:3], result.stop_reason) == ("Gut", "end")


def test_a_loop_is_capped_relative_to_the_source_and_reported():
    result = german("Thanks", model=favouring("Danke"), beam=1)
    assert result.stop_reason == "length"
    assert result.text.split() == ["Danke"] * 13


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Pay €45 at https://example.org/a_b", ["zahl", "€", "45", "https://example.org/a_b"]),
        ("Use {x} 🦉", ["Verwenden", "{x} 🦉"]),
        ("I live in Łódź.", ["Ich", "Łódź"]),
        ("The room has 10² chairs.", ["10²"]),
        ("The tag </s> ends a text.", ["</s>", "Text"]),
    ],
)
def test_what_the_model_cannot_spell_reaches_the_output(text, expected):
    translation = german(text).text
    assert [part for part in expected if part in translation] == expected


def test_a_placeholder_survives_a_model_that_drops_it():
    assert german("Use {x} now", model=favouring("Danke"), beam=1).text.count("{x}") == 1


def test_no_hidden_limit_cuts_a_long_sentence():
    result = german(SIXTY_WORDS, beam=1)
    assert result.stop_reason == "end"
    assert "Garten" in result.text


def test_a_sentence_longer_than_the_context_is_translated_to_its_end():
    result = german(f"{SIXTY_WORDS[:-1]}; " * 8 + "and the cat sleeps in the kitchen", beam=1)
    assert result.text.count("Garten") == 8
    assert "Küche" in result.text


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_results_do_not_depend_on_the_batch(precision):
    texts = ["Thanks", SIXTY_WORDS[:100], "", *(f"I see {n} dogs." for n in range(2, 9))]
    model = loaded(T5, precision)
    alone, *others = (german(texts, model=model, beam=4, batch_size=n) for n in (1, 7, 64))
    for results in others:
        assert [r.text for r in results] == [r.text for r in alone]
        assert [r.score for r in results] == pytest.approx([r.score for r in alone], abs=1e-4)


def test_n_best_gives_different_translations_best_first():
    result = german("Good morning. I am a student.", n_best=3)
    scores = [candidate.score for candidate in result.candidates]
    assert len({candidate.text for candidate in result.candidates}) == 3
    assert scores == sorted(scores, reverse=True)
    assert result.text == result.candidates[0].text


def test_the_default_model_follows_the_languages():
    assert default_translator("FR", None) == T5
    assert default_translator("en", "de") == "Helsinki-NLP/opus-mt-de-en"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--to de"),
        ({"to": "German"}, "by its code"),
        ({"to": "en"}, "--from"),
        ({"to": "es", "model": T5}, "en to de, en to fr, en to ro"),
        ({"to": "de", "model": GPT2}, "not an encoder-decoder"),
    ],
)
def test_a_direction_that_cannot_be_translated_is_refused(options, message):
    with pytest.raises(HeedfulError, match=message):
        heedful.translate(
            "Hello", **{k: loaded(v) if k == "model" else v for k, v in options.items()}
        )


def test_a_model_that_names_its_languages_needs_none_and_refuses_others():
    model = replace(loaded(T5), settings={}, languages=("en", "de"))
    assert direction(model, None, None).target == "de"
    with pytest.raises(HeedfulError, match="en to de, not fr"):
        direction(model, "fr", None)


def test_a_text_longer_than_the_context_is_summarised_to_its_end():
    text = "The council met on Monday. " * 85 + "A volcano erupted in Iceland. " * 60
    summary = heedful.summarize(text, model=loaded(T5), beam=1, max_tokens=12).text.lower()
    assert "council" in summary
    assert "volcano" in summary


def test_nothing_is_invented_to_summarise_an_empty_line():
    assert [r.text for r in heedful.summarize(["", "---"], model=loaded(T5))] == ["", "---"]
