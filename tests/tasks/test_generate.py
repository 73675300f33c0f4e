import math
from dataclasses import replace

import pytest

import heedful
from heedful import HeedfulError
from tests.support import GPT2, T5, loaded

PROMPTS = ["Hello there", "One, two, three and " * 7 + "then it was time to"]


def generate(prompts, **options):
    return heedful.generate(prompts, model=loaded(GPT2), **{"max_tokens": 8} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.5, "no_repeat_ngram": 2},
        {"stop": [" the", "."]},
        {"temperature": 0.9, "top_k": 40, "top_p": 0.9, "seed": 3},
        {"beam": 4, "length_penalty": 0.5, "repetition_penalty": 1.2, "stop": "."},
    ],
    ids=str,
)
def test_a_short_and_a_long_prompt_give_together_what_they_give_alone(options):
    for prompt, together in zip(PROMPTS, generate(PROMPTS, **options), strict=True):
        alone = generate(prompt, **options)
        assert (together.token_ids, together.stop_reason) == (alone.token_ids, alone.stop_reason)
        assert together.logprobs == pytest.approx(alone.logprobs, abs=1e-3)


def test_another_seed_gives_another_sample():
    assert len({generate("Hello", temperature=1, seed=seed).text for seed in range(3)}) == 3


def test_text_ends_before_a_stop_string_that_spans_tokens():
    result = generate("1, 2, 3, 4,", stop="6, 7")
    assert (result.text, result.stop_reason) == (" 5, ", "stop")


@pytest.mark.parametrize(
    ("prompt", "options", "expected"),
    [
        ("猫🦉é" * 4, {"max_tokens": 15}, "猫🦉é"),
        ("1, 2, 3, 4,", {"stop": "6, 7"}, "5"),
        ("1, 2, 3, 4,", {"stop": "6, 9"}, "6, 7"),
    ],
)
def test_streamed_pieces_join_to_the_unstreamed_text(prompt, options, expected):
    pieces = list(heedful.stream(prompt, model=loaded(GPT2), **{"max_tokens": 8} | options))
    assert len(pieces) > 1
    assert "".join(pieces) == generate(prompt, **options).text
    assert expected in "".join(pieces)


def test_an_encoder_decoder_streams_too():
    prompt, model = "translate English to German: I am a student.", loaded(T5)
    assert (
        "".join(heedful.stream(prompt, model=model)) == heedful.generate(prompt, model=model).text
    )


def test_an_empty_prompt_starts_a_text():
    assert len(generate("").token_ids) == 8


def test_control_tokens_are_obeyed_only_on_request():
    assert generate("<|endoftext|>", control_tokens=True) == generate("")
    assert generate("<|endoftext|>").logprobs != generate("").logprobs


@pytest.mark.parametrize(
    ("tokens", "message"), [(1100, "1100 tokens.* 1024"), (1020, "1020 tokens and 8 .* 1024")]
)
def test_a_prompt_that_does_not_fit_is_refused_with_both_lengths(tokens, message):
    with pytest.raises(HeedfulError, match=message):
        generate(" a" * tokens)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_p": 0.9}, "top_p cannot act"),
        ({"top_k": 5, "temperature": 0}, "top_k cannot act"),
        ({"seed": 1, "beam": 2}, "seed cannot act"),
        ({"length_penalty": 2}, "length_penalty cannot act"),
        ({"beam": 2, "temperature": 1}, "not both"),
        ({"beam": 2, "n_best": 3}, "at least as wide"),
        ({"min_tokens": 9}, "more than max_tokens"),
        ({"max_tokens": 0}, "max_tokens must"),
        ({"beam": 2.5}, "beam must"),
        ({"temperature": math.nan}, "temperature must"),
        ({"temperature": 1, "top_p": 0}, "top_p must"),
        ({"stop": ""}, "cannot be empty"),
        ({"num_beams": 2}, "no option num_beams"),
    ],
    ids=str,
)
def test_an_option_that_cannot_act_is_refused(options, message):
    with pytest.raises(HeedfulError, match=message):
        generate("Hello", **options)


def test_a_decoding_setting_that_is_not_implemented_is_refused_by_name():
    model = replace(loaded(GPT2), generation=loaded(GPT2).generation | {"typical_p": 0.5})
    with pytest.raises(HeedfulError, match="typical_p"):
        heedful.generate("Hello", model=model)


def test_a_text_longer_than_the_context_has_every_token_scored_once():
    model, text = loaded(GPT2), " ".join(map(str, range(100))) * 11
    ids, result = model.tokenizer.encode(text), heedful.score(text, model=model, stride=1000)
    assert len(ids) > model.config.context
    assert result.token_ids == tuple(ids[1:])
    assert len(result.logprobs) == len(ids) - 1
    tail = heedful.score(model.tokenizer.decode(ids[1000:]), model=model)
    assert result.logprobs[1024:] == pytest.approx(tail.logprobs[24:], abs=1e-3)


def test_a_text_with_nothing_to_predict_has_no_perplexity():
    assert [r.perplexity for r in heedful.score(["", "a"], model=loaded(GPT2))] == [None, None]


def test_a_stride_that_would_skip_tokens_is_refused():
    with pytest.raises(HeedfulError, match="skip tokens"):
        heedful.score("a b", model=loaded(GPT2), stride=2000)
