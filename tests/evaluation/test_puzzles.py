"""The puzzles hide what they should, and no more."""

from collections import Counter
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from heedful.evaluation.puzzles import PRETEXTS, importance
from heedful.evaluation.records import Record, states
from heedful.model import Config, Transformer
from tests.support import loaded

SHAPE = dict(vocabulary=2000, width=32, heads=2, feed_forward=32, encoder_layers=2, dropout=0)
LENGTHS = st.lists(st.integers(0, 30), max_size=12)  # of sentences; 0 ends a document


def model_for(**changes):
    """BERT's tokenizer, whose control tokens are all below 1000."""
    torch.manual_seed(0)
    return replace(
        loaded("fill"),
        module=Transformer(Config(**SHAPE | changes)).eval(),
        generation={"bos_token_id": 1},
        settings={"pretext": {"window": 3}},
    )


@pytest.fixture(scope="module")
def model():
    return model_for(decoder_layers=1, context=24)


def numbered(lengths):
    """Sentences in which each token occurs once."""
    tokens = iter(range(1000, 2000))
    return [[next(tokens) for _ in range(length)] for length in lengths]


def posed(task, model, sentences, seed=0):
    for index, record in enumerate(PRETEXTS[task].cut(model, sentences, 24)):
        yield record, PRETEXTS[task].pose(model, record, np.random.default_rng([seed, index]))


def words(ids):
    return [int(token) for token in ids if token >= 1000]


@given(LENGTHS)
def test_every_puzzle_fits_the_context_and_stays_in_one_document(model, lengths):
    sentences = numbered(lengths)
    documents = np.cumsum([not sentence for sentence in sentences])
    home = {
        token: n for n, sentence in zip(documents, sentences, strict=True) for token in sentence
    }
    for task in PRETEXTS:
        for _, puzzle in posed(task, model, sentences):
            assert len(puzzle.bags) or max(len(puzzle.tokens), len(puzzle.source)) <= 24
            assert len({home[t] for t in words([*puzzle.tokens, *puzzle.source])}) == 1


@given(LENGTHS)
def test_the_label_says_whether_the_sentences_were_swapped(model, lengths):
    found = list(posed("sentence-order", model, numbered(lengths)))
    assert len(found) == sum(map(all, pairwise(lengths)))
    for _, puzzle in found:
        assert puzzle.targets == [words(puzzle.tokens) == sorted(words(puzzle.tokens))]


@given(LENGTHS)
def test_gaps_and_source_together_are_the_passage(model, lengths):
    for passage, puzzle in posed("gap-sentences", model, numbered(lengths)):
        assert sorted(words(puzzle.source) + words(puzzle.targets)) == passage.tokens.tolist()
        assert words(puzzle.source) and words(puzzle.targets) == sorted(words(puzzle.targets))
        assert puzzle.source.count(model.tokenizer.mask) == max(1, round(0.3 * len(passage.rows)))
        assert puzzle.tokens[1:] == puzzle.targets[:-1]


@given(st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=6), min_size=2, max_size=5))
def test_importance_is_rouge_1_against_the_rest(sentences):
    for index, found in enumerate(importance(sentences)):
        own, rest = sentences[index], [*chain(*sentences[:index], *sentences[index + 1 :])]
        shared = (Counter(own) & Counter(rest)).total()
        precision, recall = shared / len(own), shared / len(rest)
        assert found == pytest.approx(shared and 2 * precision * recall / (precision + recall))


def test_the_sentence_that_sums_up_the_others_becomes_the_gap(model):
    sentences = [[1001, 1002, 1003], [1001, 1002, 1004, 1005], [1004, 1005, 1006]]
    ((_, puzzle),) = posed("gap-sentences", model, sentences)
    assert words(puzzle.targets) == sentences[1]


def test_neighbours_are_asked_for_both_ways_from_different_first_tokens(model):
    first, second = numbered([3, 4])
    (_, ahead), (_, back) = posed("neighbours", model, [first, second])
    assert [words(x) for x in (ahead.source, ahead.targets)] == [first, second]
    assert [words(x) for x in (back.source, back.targets)] == [second, first]
    assert ahead.tokens[0] != back.tokens[0]


@pytest.mark.parametrize("positions", ["rotary", "learned", "relative", "xl"])
def test_a_permuted_target_depends_on_just_those_before_it_in_the_order(positions):
    model = model_for(decoder_layers=0, task="fill", positions=positions)
    ((_, puzzle),) = posed("permutation", model, numbered([18]))
    asked = puzzle.order[0, puzzle.rows]
    assert puzzle.tokens[asked].tolist() == puzzle.targets.tolist() and len(asked) == 3
    before = states(model.module, [puzzle])[0]
    for rank, position in enumerate(asked):
        tokens = puzzle.tokens.copy()
        tokens[position] = 1999
        after = states(model.module, [puzzle._replace(tokens=tokens)])[0]
        assert (after != before).any(1).tolist() == [n > rank for n in range(3)]


@pytest.mark.parametrize("task", ["sentence-order", "gap-sentences", "permutation"])
def test_the_filler_of_bfloat16_changes_nothing(task):
    model = model_for(decoder_layers=int(task == "gap-sentences"), task="fill", segments=2)
    records = [puzzle for _, puzzle in posed(task, model, numbered([5, 7, 9, 4, 6]))]
    with torch.autocast("cpu", torch.bfloat16):
        rounded = states(model.module, records)[0]
    torch.testing.assert_close(rounded, states(model.module, records)[0], atol=0.1, rtol=0)


def test_contexts_lie_on_both_sides_and_near_words_are_in_more_of_them(model):
    passage, random = Record(np.arange(1000, 1900)), np.random.default_rng
    pairs = PRETEXTS["skip-gram"].pose(model, passage, random(0))
    distances = Counter((pairs.tokens - pairs.targets).tolist())
    wanted = {side * n: 900 * (4 - n) / 3 for n in (1, 2, 3) for side in (-1, 1)}
    assert distances == pytest.approx(wanted, rel=0.15)
    bags = PRETEXTS["cbow"].pose(model, passage, random(0))
    assert bags.targets.tolist() == passage.tokens.tolist()
    assert np.repeat(bags.targets, bags.bags).tolist() == pairs.targets.tolist()
