"""Replayed blocks against the same blocks run one operation at a time."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from heedful import kernels
from heedful.model import Cache, Config, Packed, Transformer, quantize, replay

SMALL = Config(
    vocabulary=50, width=64, heads=2, feed_forward=80, encoder_layers=2, decoder_layers=2
)
VARIANTS = [
    SMALL,
    replace(SMALL, positions="relative", norm="rms", pre_norm=True, gated=True, width=96),
    replace(SMALL, positions="learned", encoder_layers=0, scale_output=True, tied=False),
    replace(SMALL, positions="rotary", key_heads=1, encoder_layers=0),
]
TOKENS = Packed.of([[1, 2, 3], [4]])


def encoder():
    torch.manual_seed(0)
    return Transformer(replace(SMALL, decoder_layers=0, task=None)).eval()


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("config", VARIANTS)
@settings(max_examples=6, deadline=None, derandomize=True)
@given(lengths=st.lists(st.integers(1, 90), min_size=1, max_size=9), threads=st.integers(1, 8))
def test_a_replay_gives_the_same_bits(config, int8, lengths, threads):
    model = Transformer(config).eval()
    model, before, replays = quantize(model) if int8 else model, torch.get_num_threads(), []
    batch = Packed.of([[i % 50 for i in range(n)] for n in lengths])

    @torch.inference_mode()
    def steps(step):
        cache = Cache(2, model.cache_dtype)
        first = model.decode(batch, batch if config.encoder_layers else None, cache)
        cache.select([0, 0, len(lengths) - 1])
        return torch.cat([model.head(first), step(cache)])

    with pytest.MonkeyPatch.context() as patch:
        call = kernels.Program.__call__
        patch.setattr(
            kernels.Program, "__call__", lambda *a: replays.append(a[0].shape) or call(*a)
        )
        torch.set_num_threads(threads)
        replayed = steps(lambda cache: model.advance(np.array([1, 2, 3]), cache))
        torch.set_num_threads(before)
        patch.setattr(replay, "_known", lambda *_: None)
        plain = steps(
            lambda cache: model.head(model.decode(Packed.of([[1], [2], [3]]), cache=cache))
        )
    assert torch.equal(replayed, plain)
    assert replays == [(config.width,)] * (1 + bool(config.encoder_layers)) + [(50,)]


@pytest.mark.parametrize(
    "change",
    [
        lambda block: block.feed_forward.register_forward_hook(lambda _, x, y: y.flip(0)),
        lambda block: block.attention.output.weight.data.mul_(3),
        lambda block: setattr(block.attention.output.weight, "data", torch.randn(64, 64)),
        lambda block: setattr(block.attention.output, "weight", nn.Parameter(torch.randn(64, 64))),
        lambda block: setattr(block, "feed_forward", nn.Tanh()),
        lambda block: setattr(block.feed_forward, "forward", lambda x: x[:1].expand_as(x)),
        lambda block: setattr(block.attention, "scale", 5.0),
    ],
)
def test_a_change_to_the_module_acts_at_the_next_call(change):
    model = encoder()
    with torch.inference_mode():
        before = model(TOKENS)
    change(model.encoder.blocks[1])
    with torch.inference_mode():
        after = model(TOKENS)
    assert not torch.allclose(before, after, atol=1e-2)
    assert_close(after, model(TOKENS), atol=1e-4, rtol=1e-4)


@torch.inference_mode()
def test_a_model_that_has_replayed_can_be_copied_and_freed():
    model = encoder()
    expected, twin, weight = (
        model(TOKENS),
        copy.deepcopy(model),
        weakref.ref(model.encoder.blocks[0]),
    )
    del model
    gc.collect()
    assert weight() is None
    assert torch.equal(twin(TOKENS), expected)


def test_several_python_threads_may_replay_one_model():
    model = encoder()

    @torch.inference_mode()
    def run(length):
        return model(Packed.of([[7] * length, [1, 2]]))

    lengths = list(range(1, 200, 3))
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(run, lengths, timeout=120), map(run, lengths)))
