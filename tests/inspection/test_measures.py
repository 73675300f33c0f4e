import json
import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import heedful
from heedful.inspection.measures import measure
from heedful.inspection.tokens import Line, Token
from tests.support import T5, loaded

TEXT = "The owl slept because it was tired."


def line(labels, side=0):
    return Line(tuple(map(Token, labels, range(len(labels)))), tuple(labels), side)


def test_heads_are_ranked_by_what_they_do():
    trace = heedful.inspect(TEXT, model=loaded("generate"))
    assert trace.rank("previous")[0][:2] == (4, 11)  # GPT-2's well-known previous-token head
    count = len(trace.tokens)
    even = torch.ones(count, count).tril() / torch.arange(1, count + 1)[:, None]
    made = torch.stack([torch.eye(count), even, *trace["decoder.0.attention.weights"][2:]])
    trace = heedful.inspect(TEXT, model=trace.model, replace={"decoder.0.attention.weights": made})
    assert trace.rank("same")[0] == (0, 0, 1)
    assert trace.rank("spread")[0] == (0, 1, pytest.approx(1))


@given(st.text("abc", min_size=1, max_size=8), st.integers(0, 99))
def test_measures_equal_their_definitions(text, seed):
    places = range(len(text))
    scores = torch.randn(1, len(text), len(text), generator=torch.Generator().manual_seed(seed))
    masked = scores.masked_fill(torch.ones_like(scores).triu(1) > 0, -torch.inf)
    weights = masked.softmax(2)
    found = measure(weights, masked, line(text), line(text), "decoder")
    definitions = {
        "previous": lambda i, j: j == i - 1,
        "same": lambda i, j: j == i,
        "resting": lambda i, j: j == 0,
        "repeat": lambda i, j: j < i and text[j] == text[i],
        "induction": lambda i, j: 0 < j <= i and text[j - 1] == text[i],
    }
    for name, counts in definitions.items():
        rows = [[weights[0, i, j] for j in places if counts(i, j)] for i in places]
        sums = [float(sum(row)) for row in rows if row]
        assert (name in found) == bool(sums)
        if sums:
            assert found[name].item() == pytest.approx(sum(sums) / len(sums), abs=1e-6)
    assert all(0 <= value <= 1 + 1e-6 for value in found.values())


def test_gpt2s_induction_heads_are_found():
    trace = heedful.inspect(" owl red seven of stone the blue ran" * 2, model=loaded("generate"))
    assert {(5, 1), (5, 5)} < {head[:2] for head in trace.rank("induction")[:3]}  # well known


def test_reach_runs_from_the_same_patch_to_the_opposite_corner():
    patches, weights = line("c1234", side=2), torch.eye(5).repeat(2, 1, 1)
    weights[1, 1:, 1:] = torch.eye(4).flip(0)
    found = measure(weights, weights, patches, patches, "encoder")
    assert found["reach"].tolist() == pytest.approx([0, 1])


def test_a_translations_page_opens_on_a_head_that_aligns_what_is_being_written():
    source, target = "The treaty was signed in August 1992.", "Le traité a été signé en août 1992."
    trace = heedful.inspect(source, model=loaded(T5), to="fr", target=target)
    opening = json.loads(re.search(r'"opening":({.*?})', trace.html())[1])
    strongest = trace.weights("cross")[opening["layer"], opening["head"]].argmax(1)
    read = dict(zip(trace.output_tokens, (trace.tokens[key] for key in strongest), strict=True))
    assert (read["août"], read["1992"]) == ("August", "1992")
