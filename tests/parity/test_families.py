"""The same checks for every family."""

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.nn.functional import kl_div

import heedful
from heedful.model import Cache, Packed
from tests.parity.reference import (
    SMOL,
    TEXTS,
    TOKENIZER_ONLY,
    Both,
    assert_same_logprobs,
    assert_within,
)
from tests.support import AWKWARD, GPT2, T5

REWRITERS = [T5, "google/flan-t5-small", "facebook/bart-base", "marian", "marian-separate"]
REWRITERS += ["pegasus"]
WRITERS = [GPT2, "openai-community/gpt2", SMOL, "llama", *REWRITERS]
MASKED = [
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "distilbert/distilbert-base-uncased",
]
READERS = [*MASKED, "xlnet"]
FINE_TUNED = [
    "classify",
    "tag",
    "answer",
    "embed",
    "intfloat/e5-small-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
]
SEARCHES = {
    "plain": ({}, {}),
    "length penalty": ({"length_penalty": 2.0},) * 2,
    "no repeats": (
        {"repetition_penalty": 1.3, "no_repeat_ngram": 2},
        {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2},
    ),
    "least length": ({"min_tokens": 6}, {"min_new_tokens": 6}),
}


def on(names):
    return pytest.mark.parametrize("pair", names, indirect=True)


def their_search(pair, text, **options):
    """Each hypothesis without its prompt and padding, and the scores of beam search."""
    ids = torch.tensor([pair.ids(text)])
    found = pair.theirs.generate(ids, return_dict_in_generate=True, output_scores=True, **options)
    end = pair.theirs.generation_config.eos_token_id
    rows = found.sequences[:, 1 if pair.writes_from_source else ids.shape[1] :].tolist()
    cut = [tuple(row[: row.index(end) + 1] if end in row else row) for row in rows]
    return cut, found.get("sequences_scores")


@on(WRITERS + READERS + FINE_TUNED + TOKENIZER_ONLY)
def test_token_ids_are_equal_on_awkward_text(pair):
    assert [pair.ids(text) for text in AWKWARD] == pair.tokenizer(AWKWARD)["input_ids"]


@on(WRITERS + READERS + TOKENIZER_ONLY)
@settings(max_examples=60)
@given(text=st.text(st.characters(codec="utf-8") | st.sampled_from(" \n.aé猫\u0301"), max_size=30))
def test_token_ids_are_equal_on_any_text(pair, text):
    assume(not text.startswith(">>"))  # as Marian's language markers do
    assume(not any(control in text for control in pair.ours.tokenizer.controls))  # these stay text
    assert pair.ids(text) == pair.tokenizer(text)["input_ids"]


@on(WRITERS + READERS + FINE_TUNED + TOKENIZER_ONLY)
def test_pairs_are_wrapped_alike(pair):
    ours = pair.ours.tokenizer.wrap(*map(pair.ours.tokenizer.encode, TEXTS[:2]))
    theirs = pair.tokenizer(*TEXTS[:2], return_token_type_ids=True)
    assert ours.ids == theirs["input_ids"]
    if pair.ours.config.segments > 1 or pair.ours.config.positions == "xl":
        assert ours.segments == theirs["token_type_ids"]


@on(REWRITERS)
def test_targets_use_the_targets_tokenizer(pair):
    text, target = "Der alte Wärter stieg die Treppe hinauf", pair.ours.target_tokenizer
    ids = target.wrap(target.encode(text)).ids
    assert ids == pair.tokenizer(text_target=text)["input_ids"]
    assert target.decode(ids) == text


@on(WRITERS + READERS)
def test_log_probabilities_are_within_a_thousandth(pair):
    assert_same_logprobs(pair)


@on(WRITERS + READERS)
def test_batched_equals_alone(pair):
    for text, together in zip(TEXTS, pair.logprobs(*pair.rows(TEXTS)), strict=True):
        assert_within(together, pair.logprobs(*pair.rows([text]))[0])


@on([SMOL, "llama", "pegasus", "xlnet"])
def test_int8_stays_close_and_does_not_depend_on_the_batch(pair):
    rounded = Both(pair.folder, heedful.load(pair.folder, precision="int8"))
    exact, together = (torch.cat(model.logprobs(*pair.rows(TEXTS))) for model in (pair, rounded))
    alone = torch.cat([rounded.logprobs(*pair.rows([text]))[0] for text in TEXTS])
    assert 0 < kl_div(together, exact, reduction="batchmean", log_target=True) < 0.02
    assert kl_div(together, alone, reduction="batchmean", log_target=True) < 1e-5


@on(WRITERS)
@torch.inference_mode()
def test_cached_equals_uncached(pair):
    (row,), sources = pair.rows(TEXTS[:1])
    module, cache = pair.ours.module, Cache()
    states = [module.decode(Packed.of([row[:3]]), sources and Packed.of(sources), cache)]
    states += [module.decode(Packed.of([[token]]), None, cache) for token in row[3:]]
    assert_within(module.head(torch.cat(states)).log_softmax(-1), pair.logprobs([row], sources)[0])


@on(WRITERS)
def test_a_changed_future_token_changes_nothing_before_it(pair):
    (row,), sources = pair.rows(TEXTS[:1])
    changed = [*row[:6], 7 if row[6] != 7 else 8, *row[7:]]
    (before,), (after,) = pair.logprobs([row], sources), pair.logprobs([changed], sources)
    assert torch.equal(before[:6], after[:6])
    assert not torch.equal(before[6], after[6])


@on(WRITERS)
def test_greedy_output_is_equal(pair):
    results = heedful.generate(TEXTS, model=pair.ours, beam=1, max_tokens=10)
    for text, result in zip(TEXTS, results, strict=True):
        assert [result.token_ids] == their_search(pair, text, num_beams=1, max_new_tokens=10)[0]


@on([GPT2, "llama", *REWRITERS])
@pytest.mark.parametrize("search", SEARCHES)
def test_beams_and_their_scores_are_equal(pair, search):
    ours, theirs = SEARCHES[search]
    text = "translate English to German: Thank you." if pair.ours.name == T5 else TEXTS[2]
    result = heedful.generate(text, model=pair.ours, beam=3, n_best=3, max_tokens=10, **ours)
    tokens, scores = their_search(
        pair, text, num_beams=3, num_return_sequences=3, max_new_tokens=10, **theirs
    )
    assert [candidate.token_ids for candidate in result.candidates] == tokens
    assert_within([candidate.score for candidate in result.candidates], scores)


@on(WRITERS)
def test_score_gives_the_log_probability_of_each_token(pair):
    (row,), sources = pair.rows(TEXTS[:1])
    (result,) = heedful.score([(TEXTS[0],) * 2 if sources else TEXTS[0]], model=pair.ours)
    theirs = pair.their_logprobs(row, sources and sources[0])
    assert result.token_ids == tuple(row[1:])
    assert_within(result.logprobs, theirs[range(len(row) - 1), row[1:]])


@on(MASKED)
def test_fill_offers_the_same_candidates(pair):
    text = "Paris is the [MASK] of France."
    ids = pair.tokenizer(text.replace("[MASK]", pair.tokenizer.mask_token))["input_ids"]
    theirs = pair.their_logprobs(ids)[ids.index(pair.tokenizer.mask_token_id)].exp().topk(3)
    (ours,) = heedful.fill(text, model=pair.ours, top_k=3).candidates
    assert [candidate.token_id for candidate in ours] == theirs.indices.tolist()
    assert_within([candidate.score for candidate in ours], theirs.values)


@on(["google-bert/bert-base-uncased", "FacebookAI/roberta-base"])
def test_a_word_of_several_tokens_has_their_probabilities_from_the_left(pair):
    text = "The Ninja Turtles are Leonardo, Raphael, Michelangelo and [MASK]."
    (found,) = heedful.fill(text, model=pair.ours, top_k=20, max_tokens=3).candidates
    assert [c.score for c in found] == sorted((c.score for c in found), reverse=True)
    word = next(c for c in found if len(c.token_ids) > 1)
    masks, expected = pair.tokenizer.mask_token * len(word.token_ids), 0
    ids = pair.tokenizer(text.replace("[MASK]", masks))["input_ids"]
    for row, token in enumerate(word.token_ids, ids.index(pair.tokenizer.mask_token_id)):
        expected += pair.their_logprobs(ids)[row, token]
        ids[row] = token
    assert word.text.isalnum()
    assert word.score == pytest.approx(float(expected.exp()), rel=1e-3)
