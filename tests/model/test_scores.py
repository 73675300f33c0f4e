"""Score functions, windows, two streams and patches, each against its formula."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from heedful.model import (
    Config,
    Layout,
    Order,
    Packed,
    Scope,
    Transformer,
    attend,
    observing,
    score_function,
)

ENCODER = Config(
    vocabulary=50, width=32, heads=2, feed_forward=48, encoder_layers=2, decoder_layers=0, task=None
)
FORMULAS = {
    "dot": lambda m, head, s, h, j: s @ h,
    "cosine": lambda m, head, s, h, j: m.sharpness[head].sum() * (s @ h) / s.norm() / h.norm(),
    "general": lambda m, head, s, h, j: s @ m.matrix[head] @ h,
    "location": lambda m, head, s, h, j: m.places[head, j] @ s,
    "additive": lambda m, head, s, h, j: (
        m.vector[head, 0]
        @ torch.tanh(torch.cat([m.for_query[head], m.for_key[head]], 1) @ torch.cat([s, h]))
    ),
}


@pytest.mark.parametrize("window", [None, 1])
@pytest.mark.parametrize("name", FORMULAS)
@torch.no_grad()
def test_a_score_is_its_formula(name, window):
    torch.manual_seed(0)
    score, (queries, keys, values) = score_function(name, ENCODER), torch.randn(3, 5, 2, 16)
    scope = Scope(Layout.between(np.array([5]), np.array([5])), window=window)
    result = attend(queries, keys, values, scope, 1.0, score)
    for i, head in np.ndindex(5, 2):
        seen = [j for j in range(5) if abs(i - j) <= (window or 5)]
        scores = [FORMULAS[name](score, head, queries[i, head], keys[j, head], j) for j in seen]
        assert_close(result[i, head], torch.stack(scores).softmax(0) @ values[seen, head])


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (3, 2, 5, 7), (2, 3, 18, 1)])
def test_the_additive_kernel_and_its_gradients_are_the_formulas(shape):
    torch.manual_seed(0)
    sequences, heads, queries, keys = shape
    score = score_function("additive", replace(ENCODER, heads=heads, head_width=32))
    s, h = (3 * torch.randn(sequences, heads, n, 32) for n in (queries, keys))
    upstream, found = torch.randn(shape).relu(), []
    for dtype in (torch.float32, torch.float64):  # kernels take only the first
        inputs = [x.to(dtype).requires_grad_() for x in (s, h)]
        scores = score.to(dtype).compare(*inputs)
        assert ("Additive" in scores.grad_fn.name()) == (dtype is torch.float32)
        wanted = [*inputs, score.for_query, score.vector]
        found.append([scores, *torch.autograd.grad(scores, wanted, upstream.to(dtype))])
    assert_close(*found, check_dtype=False, atol=1e-4, rtol=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(1, 200), st.integers(1, 200)), min_size=1, max_size=3),
    st.integers(1, 90),
)
def test_a_window_cut_into_pieces_equals_the_whole_masked_matrix(lengths, window):
    counts, key_counts = np.array(lengths).T
    layout = Layout.between(counts, key_counts)
    layout.firsts = np.zeros_like(counts)
    queries, (keys, values) = (
        torch.randn(counts.sum(), 1, 4),
        torch.randn(2, key_counts.sum(), 1, 4),
    )
    arguments = queries, keys, values, Scope(layout, window=window), 0.5
    with observing(lambda layer, name, x: x):
        whole = attend(*arguments)
    assert_close(attend(*arguments), whole)


def test_a_window_scores_a_number_of_pairs_that_is_linear_in_length():
    def pairs(length):
        groups = Layout.between(np.array([length]), np.array([length])).groups("cpu", 64)
        return sum(group.distance.numel() for group in groups)

    assert pairs(16_000) < 10.5 * pairs(1600)


@pytest.mark.parametrize("positions", ["xl", "rotary", "learned", "relative"])
def test_an_asking_token_knows_only_the_tokens_before_it_in_the_order(positions):
    torch.manual_seed(0)
    model = Transformer(replace(ENCODER, positions=positions)).eval()
    order = Order(np.array([0, 1, 2, 3, 1]), np.array([0, 2, 3, 1, 2]), np.arange(5) == 4)

    def answer(ids):
        return model(replace(Packed.of([[*ids, 9]]), order=order))[4]

    assert torch.equal(answer([1, 2, 3, 4]), answer([1, 7, 8, 4]))
    assert not torch.allclose(answer([1, 2, 3, 4]), answer([1, 2, 3, 5]))


def test_patches_are_a_strided_convolution():
    config = replace(ENCODER, patch_size=4, image_size=8, context=5, positions="learned")
    patches, images = Transformer(config).embedding, torch.randn(2, 3, 8, 8)
    expected = torch.conv2d(images, patches.weight.view(32, 3, 4, 4), patches.bias, 4)
    assert_close(patches(images).view(2, 5, 32)[:, 1:], expected.flatten(2).mT)
