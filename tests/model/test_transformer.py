import importlib
import math
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from heedful import HeedfulError
from heedful.model import (
    PRESETS,
    Cache,
    Config,
    Packed,
    Transformer,
    attention,
    quantize,
    rotate,
    sinusoids,
)
from heedful.model.layers import dropout
from heedful.model.scope import fused

SMALL = Config(
    vocabulary=50, width=32, heads=2, feed_forward=48, encoder_layers=2, decoder_layers=2
)
VARIANTS = {
    "paper": SMALL,
    "learned, decoder only": replace(SMALL, positions="learned", encoder_layers=0, pre_norm=True),
    "rotary, gated": replace(SMALL, positions="rotary", gated=True, activation="silu", tied=False),
    "relative, rms": replace(SMALL, positions="relative", norm="rms", pre_norm=True, bias=False),
    "grouped queries": replace(SMALL, width=128, heads=4, key_heads=2, positions="rotary"),
    "additive, in a window": replace(SMALL, score="additive", window=2),
    "location, no residuals": replace(SMALL, score="location", residual=False, positions="none"),
    "bottleneck": replace(SMALL, bottleneck=True),
    "too odd for kernels": replace(SMALL, width=30, heads=3, feed_forward=7),
}
SOURCES = [[3, 4, 5], list(range(1, 30)), [9]]
TARGETS = [list(range(10, 31)), [7], [1, 2, 3, 4, 5]]


@pytest.fixture(params=VARIANTS)
def model(request):
    torch.manual_seed(0)
    return Transformer(VARIANTS[request.param]).eval()


def sources(model, rows=SOURCES, device="cpu"):
    return Packed.of(rows, device=device) if model.config.encoder_layers and rows else None


def test_attention_is_the_papers_formula():
    queries, keys, values = torch.randn(3, 4, 6).double()
    weights = [[math.exp(q @ k / math.sqrt(6)) for k in keys] for q in queries]
    expected = [sum(w * v for w, v in zip(row, values, strict=True)) / sum(row) for row in weights]
    assert_close(attention(queries, keys, values, torch.zeros(()), 6**-0.5), torch.stack(expected))


def test_sinusoids_are_the_papers():
    table = sinusoids(torch.arange(40), 16)
    for position, i in [(0, 0), (1, 0), (17, 3), (39, 7)]:
        angle = position / 10_000 ** (2 * i / 16)
        assert table[position, [i, 8 + i]].tolist() == pytest.approx(
            [math.sin(angle), math.cos(angle)], abs=1e-6
        )


def test_rotary_scores_depend_only_on_distance():
    query, key = torch.randn(2, 1, 1, 16)

    def score(*positions):
        turns = sinusoids(torch.tensor(positions), 16)
        return float((rotate(query, turns[:1]) * rotate(key, turns[1:])).sum())

    assert score(3, 8) == pytest.approx(score(20, 25), abs=1e-4)
    assert score(3, 8) != pytest.approx(score(3, 9), abs=1e-4)


@pytest.mark.parametrize("pre_norm", [False, True])
def test_the_encoder_decoder_equals_pytorchs_own_layers(pre_norm):
    ours = Transformer(replace(SMALL, pre_norm=pre_norm, encoder_layers=1, decoder_layers=1)).eval()
    states = []
    for stack, kind, extra in [
        (ours.encoder, nn.TransformerEncoderLayer, ()),
        (
            ours.decoder,
            nn.TransformerDecoderLayer,
            (nn.Transformer.generate_square_subsequent_mask(5),),
        ),
    ]:
        layer, block = kind(32, 2, 48, dropout=0, norm_first=pre_norm), stack.blocks[0]
        layer.linear1.weight = block.feed_forward.expand.weight
        layer.linear2.weight = block.feed_forward.contract.weight
        layer.linear1.bias.data.zero_(), layer.linear2.bias.data.zero_()
        layer.self_attn.in_proj_weight = block.attention.query_key_value.weight
        layer.self_attn.out_proj.weight = block.attention.output.weight
        if extra:
            joined = torch.cat([block.cross.query.weight, block.cross.key_value.weight])
            layer.multihead_attn.in_proj_weight = nn.Parameter(joined)
            layer.multihead_attn.out_proj.weight = block.cross.output.weight
        ids = torch.tensor(TARGETS[2] if extra else SOURCES[0])
        x = ours.embedding(ids) * 32**0.5 + sinusoids(torch.arange(len(ids)), 32)
        states.append(stack.final_norm(layer(x, *states, *extra)))
    logits = ours(Packed.of(TARGETS[2:]), Packed.of(SOURCES[:1]))
    assert_close(logits, states[1] @ ours.embedding.weight.T, atol=1e-5, rtol=1e-5)


@torch.no_grad()  # which takes the plain PyTorch forms
def test_kernels_the_formula_and_the_fused_form_agree(model, monkeypatch):
    expected = model(Packed.of(TARGETS), sources(model))
    for mode in (torch.inference_mode, torch.enable_grad):
        with mode():
            assert_close(model(Packed.of(TARGETS), sources(model)), expected, atol=2e-5, rtol=1e-5)
    module = importlib.import_module("heedful.model.attention")
    monkeypatch.setattr(module, "fast_attention", fused)
    assert_close(model(Packed.of(TARGETS), sources(model)), expected, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_cache_follows_rows_that_split_leave_and_join(model, mode):
    steps = [  # the rows that go on, and how many new ones join
        ([], 2), ([1, 0, 0], 0), ([2, 1], 1), ([2, 2, 0, 1], 0), ([3], 0), ([0, 0], 0), ([], 1),
    ]  # fmt: skip
    cache, rows, count = Cache(slots=2), [], 0
    with mode():
        for parents, joining in steps:
            new = [(SOURCES[(count + i) % 3], TARGETS[(count + i) % 3]) for i in range(joining)]
            count += joining
            rows = [(rows[p][0], [*rows[p][1], 11 + i]) for i, p in enumerate(parents)]
            tokens = Packed.of([target[-1:] for _, target in rows] + [target for _, target in new])
            rows += new
            cache.select(parents)
            cached = model.decode(tokens, sources(model, [s for s, _ in new]), cache)[tokens.lasts]
            alone = [model.decode(Packed.of([t]), sources(model, [s]))[-1] for s, t in rows]
            assert_close(cached, torch.stack(alone), atol=2e-5, rtol=1e-5)


def test_a_cache_reuses_the_slots_of_rows_that_left():
    model, cache = Transformer(replace(SMALL, encoder_layers=0)).eval(), Cache(slots=64)
    with torch.inference_mode():
        for _ in range(50):
            cache.select([])
            model.decode(Packed.of(TARGETS), cache=cache)
    assert cache.own.capacity == 64


def test_a_changed_future_token_changes_nothing_before_it(model):
    before, after = (model(Packed.of([[1, 2, 3, x]]), sources(model, SOURCES[:1])) for x in (4, 5))
    assert torch.equal(before[:3], after[:3])
    assert not torch.allclose(before[3], after[3])


def test_a_packed_batch_has_the_gradients_of_its_sequences_alone(model):
    def gradients(targets, rows):
        loss = model(Packed.of(targets), sources(model, rows)).logsumexp(1).sum()
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))])

    with torch.inference_mode():  # nothing that this leaves behind may get in training's way
        model(Packed.of(TARGETS), sources(model))
    alone = sum(gradients([t], [s]) for t, s in zip(TARGETS, SOURCES, strict=True))
    assert_close(gradients(TARGETS, SOURCES), alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5])
def test_dropout_zeroes_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(999, 101), rate)
    assert (dropped == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert dropped.max() == pytest.approx(1 / (1 - rate))


def test_a_fully_masked_row_is_finite():
    queries, keys, values = torch.randn(3, 2, 4, requires_grad=True)
    out = attention(queries, keys, values, torch.full((2, 2), torch.finfo().min), 0.5)
    assert out.isfinite().all()
    assert torch.autograd.grad(out.sum(), queries)[0].isfinite().all()


def test_int8_is_close_and_exactly_the_same_in_any_batch(model):
    with torch.inference_mode():
        exact = model(Packed.of(TARGETS), sources(model))
        rough = quantize(model)(Packed.of(TARGETS), sources(model))
        alone = model(Packed.of(TARGETS[2:]), sources(model, SOURCES[2:]))
    assert 0 < (rough - exact).norm() < 0.03 * exact.norm()
    assert torch.equal(rough[-5:], alone)


@pytest.mark.parametrize("device", ["meta", "cuda"])
def test_the_model_runs_on_another_device(model, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    expected = model(Packed.of(TARGETS), sources(model))
    model.to(device)
    with torch.inference_mode():
        hidden = model.decode(
            Packed.of(TARGETS, device=device), sources(model, device=device), Cache()
        )
        logits = model.head(hidden)
    assert (logits.device.type, logits.shape) == (device, expected.shape)
    if device == "cuda":
        assert_close(logits.cpu(), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "millions"),
    {
        "transformer-base": 63, "transformer-big": 214, "gpt2": 124, "gpt2-medium": 355,
        "gpt2-large": 774, "gpt2-xl": 1558, "bert-base": 110, "bert-large": 335,
    }.items(),
)  # fmt: skip
def test_presets_have_their_known_sizes(name, millions):
    with torch.device("meta"):
        model = Transformer(PRESETS[name])
    assert round(sum(p.numel() for p in model.parameters()) / 1e6) == millions


@pytest.mark.parametrize(
    "change",
    [
        {"heads": 5},
        {"width": 0},
        {"positions": "alibi"},
        {"task": "tag"},
        {"key_heads": 3},
    ],
)
def test_impossible_configs_are_refused(change):
    with pytest.raises(HeedfulError):
        replace(SMALL, **change)


def test_a_refused_step_leaves_the_cache_as_it_was():
    model, cache = (
        Transformer(replace(SMALL, positions="learned", encoder_layers=0, context=4)).eval(),
        Cache(),
    )
    with torch.inference_mode():
        model.decode(Packed.of([[1, 2, 3]]), cache=cache)
        with pytest.raises(HeedfulError, match="6 tokens"):
            model.decode(Packed.of([[1, 2, 3]]), cache=cache)
        assert_close(
            model.decode(Packed.of([[4]]), cache=cache), model.decode(Packed.of([[1, 2, 3, 4]]))[3:]
        )


@pytest.mark.parametrize("decoder_layers", [0, 2])
def test_chosen_rows_equal_those_of_all_the_hidden_states(decoder_layers):
    model, rows = (
        Transformer(replace(SMALL, decoder_layers=decoder_layers)).eval(),
        torch.tensor([21, 0, 26]),
    )
    inputs = Packed.of(TARGETS), Packed.of(SOURCES) if decoder_layers else None
    assert_close(model.hidden(*inputs, rows), model.hidden(*inputs)[rows])
