"""Fine-tuned checkpoints, from text to result."""

import pytest
import torch

import heedful
from tests.parity.reference import TEXTS, assert_within, both
from tests.support import T5

ARTICLE = (
    "The town council voted on Tuesday to restore the lighthouse at Gull Point, which has stood "
    "dark since 1987. The work will take two years and cost three million dollars."
)


def run(pair, *texts):
    return pair.theirs(**pair.tokenizer(*texts, return_tensors="pt"))


def test_the_default_classifier_gives_the_same_probabilities():
    pair = both("classify")
    for text, result in zip(TEXTS, heedful.classify(TEXTS, model=pair.ours), strict=True):
        assert_within(list(result.scores.values()), run(pair, text).logits[0].softmax(-1), 1e-4)


def test_a_cross_encoder_scores_a_pair_alike():
    pair, texts = both("cross-encoder/ms-marco-MiniLM-L6-v2"), ("What is restored?", ARTICLE)
    (result,) = heedful.classify([texts], model=pair.ours)
    assert_within(list(result.scores.values()), run(pair, *texts).logits[0])


def test_each_word_is_tagged_as_its_first_token():
    pair, text = both("tag"), "Zorvathia hired Ada Quillmere in New York."
    best, word_ids = run(pair, text).logits[0].softmax(-1).max(-1), pair.tokenizer(text).word_ids()
    words = heedful.tag(text, model=pair.ours).words
    firsts = [word_ids.index(index) for index in range(len(words))]
    labels = [pair.theirs.config.id2label[index] for index in best.indices[firsts].tolist()]
    assert [word.label for word in words] == labels
    assert_within([word.score for word in words], best.values[firsts])


def test_the_answer_lies_between_the_best_start_and_end():
    pair, question = both("answer"), "How long will the work take?"
    found, tokens = run(pair, question, ARTICLE), pair.tokenizer(question, ARTICLE)
    first, last = found.start_logits[0].softmax(0).max(0), found.end_logits[0].softmax(0).max(0)
    result = heedful.answer(question, context=ARTICLE, model=pair.ours)
    assert result.start == tokens.token_to_chars(int(first.indices)).start
    assert result.end == tokens.token_to_chars(int(last.indices)).end
    assert_within(result.score, first.values * last.values)


@pytest.mark.parametrize("name", ["embed", "intfloat/e5-small-v2"])
def test_sentence_encoders_give_the_same_vectors(name):
    pair = both(name)
    means = torch.stack([run(pair, text).last_hidden_state[0].mean(0) for text in TEXTS])
    expected = torch.nn.functional.normalize(means)
    assert_within(heedful.embed(TEXTS, model=pair.ours), expected, 1e-4)


def test_t5_translates_with_its_own_prefix_and_beams():
    pair = both(T5)
    ids = pair.tokenizer(f"translate English to German: {TEXTS[0]}", return_tensors="pt")
    found = pair.theirs.generate(**ids, num_beams=4, early_stopping=True, max_new_tokens=60)
    expected = pair.tokenizer.decode(found[0], skip_special_tokens=True)
    assert heedful.translate(TEXTS[0], model=pair.ours, to="de").text == expected


def test_the_default_summariser_writes_the_same_summary():
    pair = both("summarize")
    ids = pair.tokenizer(ARTICLE, return_tensors="pt")
    found = pair.theirs.generate(**ids, max_new_tokens=12, min_new_tokens=4)
    expected = pair.tokenizer.decode(found[0], skip_special_tokens=True)
    assert heedful.summarize(ARTICLE, model=pair.ours, max_tokens=12, min_tokens=4).text == expected
