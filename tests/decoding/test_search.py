"""Search alone, on a toy model whose every sequence can be listed."""

import collections
import itertools
import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from heedful import HeedfulError
from heedful.decoding import Request, Rules, follow, search
from heedful.decoding.filters import choices

END, SIZE = 0, 4
quick = settings(max_examples=25, deadline=None, derandomize=True)


def logits_after(history):
    generator = random.Random(str(tuple(history)))
    return torch.tensor([generator.gauss(0, 1.5) for _ in range(SIZE)])


class Toy:
    def __init__(self, logits=logits_after):
        self.rows, self.logits, self.widest = [], logits, 0

    def __call__(self, parents, tokens, new):
        self.rows = [(*self.rows[p], t) for p, t in zip(parents, tokens.tolist(), strict=True)]
        self.rows += [tuple(request.prompt) for request in new]
        self.widest = max(self.widest, len(self.rows))
        return torch.stack([self.logits(row) for row in self.rows])


def logprobs(prompt, tokens):
    return [
        float(logits_after([*prompt, *tokens[:i]]).log_softmax(0)[token])
        for i, token in enumerate(tokens)
    ]


def one(request, step=None, **rules):
    return next(search(step or Toy(), [request], Rules(ends=(END,), **rules), 1))


@quick
@given(st.integers(0, 999), st.sampled_from([0.0, 0.6, 1.0, 2.0]))
def test_a_wide_beam_equals_exhaustive_search(prompt, penalty):
    everything = [
        tokens
        for length in range(1, 5)
        for tokens in itertools.product(range(SIZE), repeat=length)
        if END not in tokens[:-1] and (tokens[-1] == END or length == 4)
    ]
    scores = {t: sum(logprobs([prompt], t)) / len(t) ** penalty for t in everything}
    found = one(Request([prompt], 4), beam=128, length_penalty=penalty, early_stopping="never")
    assert [h.tokens for h in found[:10]] == sorted(scores, key=scores.get, reverse=True)[:10]
    assert [h.score for h in found] == pytest.approx([scores[h.tokens] for h in found], abs=1e-5)
    assert found[0].logprobs == pytest.approx(logprobs([prompt], found[0].tokens), abs=1e-5)


@quick
@given(st.integers(0, 999))
def test_greedy_search_takes_the_best_token_each_time(prompt):
    expected = []
    while len(expected) < 9 and END not in expected:
        expected.append(int(logits_after([prompt, *expected]).argmax()))
    (found,) = one(Request([prompt], 9))
    assert list(found.tokens) == expected
    assert found.stop_reason == ("end" if END in expected else "length")
    steps = list(follow(Toy(), Request([prompt], 9), Rules(ends=(END,))))
    assert [list(h.tokens) for h in steps] == [expected[: i + 1] for i in range(len(expected))]


@pytest.mark.parametrize("batch_size", [1, 7, 64])
@pytest.mark.parametrize(
    "rules",
    [
        {"beam": 4},
        {"beam": 3, "repetition_penalty": 1.4, "no_repeat_ngram": 3},
        {"temperature": 1.2, "top_p": 0.9, "seed": 5, "repetition_penalty": 1.3},
    ],
)
def test_a_batch_gives_what_each_request_gets_alone(batch_size, rules):
    requests = [
        Request(
            [1 + i // 3**k % 3 for k in range(1 + i % 5)],
            2 + i % 11,
            min_tokens=i % 3,
            stops=lambda t: t[-2:] == (1, 2),
        )
        for i in range(40)
    ]
    together = search(Toy(), requests, Rules(ends=(END,), **rules), batch_size)
    assert list(together) == [one(request, **rules) for request in requests]


def test_an_endless_stream_is_read_lazily_and_within_the_caches_capacity():
    step, read = Toy(), itertools.count()
    requests = (Request([number], 9) for number in read)
    list(itertools.islice(search(step, requests, Rules(ends=(END,)), 64, capacity=50), 100))
    assert step.widest == 5
    assert next(read) < 150


def test_bans_and_forced_tokens_are_obeyed():
    eager = Toy(lambda _: torch.tensor([9.0, 3.0, 2.0, 1.0]))
    assert one(Request([1], 9, min_tokens=3), eager)[0].tokens == (1, 1, 1, END)
    assert one(Request([1], 9, may_end=bool), eager)[0].tokens == (1, END)
    assert one(Request([1], 9, min_tokens=4), eager, no_repeat_ngram=2)[0].tokens == (
        1,
        2,
        1,
        3,
        END,
    )
    assert one(Request([3], 9, min_tokens=3), eager, banned=((1, 1),))[0].tokens == (1, 2, 1, END)
    (found,) = one(Request([1], 3, min_tokens=9), eager, forced_first=3, forced_last=END)
    assert (found.tokens, found.stop_reason) == ((3, 1, END), "length")


def test_scores_that_are_not_numbers_and_dead_ends_are_errors():
    with pytest.raises(HeedfulError, match="not finite"):
        one(Request([1], 3), Toy(lambda _: torch.tensor([0.0, torch.nan] * 20)))
    for rules in ({}, {"temperature": 1.0}):
        with pytest.raises(HeedfulError, match="no token"):
            one(Request([1], 9, min_tokens=9), no_repeat_ngram=1, **rules)


def sample(logits, rules, draw):
    with torch.inference_mode():
        options = choices(logits[None], [(Request([0], 9), ())], rules, [draw])
    return options.tokens[options.gains > -torch.inf].item()


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"temperature": 1}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        ({"temperature": 1, "top_k": 3}, [0, 4 / 9, 2 / 9, 3 / 9]),
        ({"temperature": 1, "top_p": 0.6}, [0, 4 / 7, 0, 3 / 7]),
        ({"temperature": 1, "top_k": 2, "top_p": 0.5}, [0, 1, 0, 0]),
        ({"temperature": 1e-30}, [0, 1, 0, 0]),
    ],
)
def test_samples_follow_the_filtered_distribution(rules, expected):
    logits = torch.tensor([0.1, 0.4, 0.2, 0.3]).log()
    counts = collections.Counter(sample(logits, Rules(**rules), i / 500) for i in range(500))
    assert [counts[token] / 500 for token in range(4)] == pytest.approx(expected, abs=0.004)


def test_top_p_reaches_far_into_a_flat_vocabulary():
    logits = -torch.arange(9000) * 1e-6
    assert sample(logits, Rules(temperature=1, top_p=0.5), 0.9999) == pytest.approx(4490, abs=10)
