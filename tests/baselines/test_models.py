import numpy as np
import pytest
import torch
from torch.nn import functional

from heedful import HeedfulError
from heedful.baselines import Predecessor, PredecessorConfig
from heedful.baselines.cells import CELLS
from heedful.baselines.convolutional import Convolution, neighbours
from heedful.model import Config, Packed
from heedful.model.probe import observing

SCORES = ("dot", "cosine", "additive", "location", "general")
KINDS = [
    *(dict(architecture=a, cell=cell) for a in ("lstm", "lstm-attention") for cell in CELLS),
    *(dict(architecture="conv", kernel=kernel) for kernel in (1, 2, 5)),
    *(
        dict(architecture=a, score=score, window=window)
        for a in ("lstm-attention", "conv")
        for score, window in zip(SCORES, (1, None, 2, 1, None), strict=True)
    ),
]
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda k: "-".join(map(str, k.values())))


def make(**kind):
    torch.manual_seed(0)
    base = Config(vocabulary=30, width=16, encoder_layers=2, decoder_layers=2, context=32)
    return Predecessor(PredecessorConfig.like(base, **kind)).eval()


def sequences(seed, count=5):
    generator = np.random.default_rng(seed)
    return [generator.integers(30, size=n).tolist() for n in generator.integers(1, 9, count)]


def record(model, target, source):
    seen = []
    with observing(lambda module, name, x: seen.append((module, name, x)) or x):
        return model(Packed.of([target]), Packed.of([source])), seen


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("name", CELLS)
def test_cells_and_their_gradients_are_pytorchs(name, backwards):
    torch.manual_seed(0)
    cell, theirs = CELLS[name](6, 8), getattr(torch.nn, name.upper())(6, 8)
    torch.nn.init.normal_(cell.input.bias)

    def arranged(x):
        if name != "lstm":
            return x
        write, erase, show, new = x.chunk(4)
        return torch.cat([write, -erase, new, show])

    weights = cell.input.weight, cell.recurrent.weight, cell.input.bias, 0 * cell.input.bias
    for parameter, own in zip(theirs.parameters(), weights, strict=True):
        parameter.data = arranged(own.detach())
    lengths = np.array([3, 7, 1, 7, 4])
    x, way = torch.randn(22, 6, requires_grad=True), [0] if backwards else []
    outputs, (last, *_) = cell.read(x, lengths, backwards=backwards)
    alone = [theirs(part.flip(way))[0] for part in x.split(lengths.tolist())]
    expected = torch.cat([part.flip(way) for part in alone])
    torch.testing.assert_close(outputs, expected)
    torch.testing.assert_close(last, torch.stack([part[-1] for part in alone]))
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sin().sum(), x) for y in (outputs, expected))
    )


@pytest.mark.parametrize(("kernel", "before"), [(1, 0), (3, 1), (3, 2), (4, 2), (5, 4)])
def test_packed_convolution_is_pytorchs(kernel, before):
    layer = Convolution(make(architecture="conv", kernel=kernel).config)
    x, lengths = torch.randn(12, 16), [1, 8, 3]
    filters = layer.filters.weight.view(32, kernel, 16).mT
    padded = (functional.pad(part.T, (before, kernel - 1 - before)) for part in x.split(lengths))
    expected = torch.cat(
        [functional.conv1d(part, filters, layer.filters.bias).T for part in padded]
    )
    windows = neighbours(x, np.array(lengths), torch.zeros(3, before, 16), kernel)
    torch.testing.assert_close(layer(windows), functional.glu(expected))


def test_attention_follows_bahdanaus_equations():
    model = make(architecture="lstm-attention", cell="rnn", score="additive", scale_scores=False)
    _, seen = record(model, [1, 2, 3], [4, 5, 6, 7])
    layer, score = model.decoder.blocks[0], model.decoder.blocks[0].cross.score
    h, last = model.encoder(model.embedding.weight[4:8], np.array([4]))
    s, states = model.decoder.start(last)[0, :16], []
    for y in 4 * model.embedding.weight[1:4]:
        energies = torch.tanh(score.for_query[0] @ s + h @ score.for_key[0].T) @ score.vector[0, 0]
        context = energies.softmax(0) @ h
        s = torch.tanh(layer.cell.input(y) + layer.cell.recurrent(s) + layer.context(context))
        states.append(s)
    (found,) = (x for module, name, x in seen if module is layer)
    torch.testing.assert_close(found, torch.stack(states))


@each_kind
def test_a_result_depends_on_neither_batch_mates_nor_the_future(kind):
    model, targets, sources = make(**kind), sequences(1), sequences(2)
    batch = Packed.of(targets)
    together = batch.split(model(batch, Packed.of(sources)))
    for target, source, logits in zip(targets, sources, together, strict=True):
        longer = model(Packed.of([[*target, 9, 3]]), Packed.of([source]))
        torch.testing.assert_close(longer[:-2], logits)
    torch.cat(together).square().sum().backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


@each_kind
@torch.inference_mode()
def test_cached_rows_may_be_copied_dropped_and_joined_by_new_ones(kind):
    model, generator = make(**kind), np.random.default_rng(3)
    cache, rows = model.new_cache(), []
    for step in range(8):
        parents = generator.integers(len(rows), size=3).tolist() if rows and step != 5 else []
        count = int(generator.integers(not parents, 3))
        prompts, sources = sequences(step, count), sequences(step + 50, count)
        fed = [[int(generator.integers(30))] for _ in parents] + prompts
        rows = [([*rows[p][0], *new], rows[p][1]) for p, new in zip(parents, fed, strict=False)]
        rows += zip(prompts, sources, strict=True)
        cache.select(parents)
        batch = Packed.of(fed)
        found = model.decode(batch, Packed.of(sources) if count else None, cache)[batch.lasts]
        targets, whole = (Packed.of(side) for side in zip(*rows, strict=True))
        torch.testing.assert_close(found, model.decode(targets, whole)[targets.lasts])


@pytest.mark.parametrize("architecture", ["lstm-attention", "conv"])
def test_an_observer_sees_weights_that_keep_to_the_window(architecture):
    model, target, source = make(architecture=architecture, window=1), [1] * 8, [2, 3, 4, 5, 6]
    logits, seen = record(model, target, source)
    torch.testing.assert_close(logits, model(Packed.of([target]), Packed.of([source])))
    layer = next(module for module, name, _ in seen if name == "weights")
    weights = torch.cat([x[0, 0] for m, name, x in seen if (m, name) == (layer, "weights")])
    near = (torch.arange(8).clamp(max=4)[:, None] - torch.arange(5)).abs() <= 1
    assert torch.equal(weights > 0, near)
    torch.testing.assert_close(weights.sum(1), torch.ones(8))


def test_a_table_of_positions_has_an_end():
    with pytest.raises(HeedfulError, match="33 tokens do not fit the context of 32"):
        make(architecture="conv")(Packed.of([[1]]), Packed.of([[1] * 33]))
