"""Decoding through CUDA graphs, against the same steps run one operation at a time.

Without a GPU a stand-in does what a graph does: it repeats the captured operations on the same
tensors, and knows nothing else of Python.
"""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from heedful.model import Cache, Config, Packed, Transformer, graphs

SMALL = Config(
    vocabulary=50, width=32, heads=4, feed_forward=40, encoder_layers=1, decoder_layers=2
)
WAITS_FOR_THE_DEVICE = ("_local_scalar_dense", "nonzero", "lift_fresh", "masked_select")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class StandIn(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        assert operation.overloadpacket.__name__ not in WAITS_FOR_THE_DEVICE
        self.calls.append((operation, args, kwargs or {}, operation(*args, **kwargs or {})))
        return self.calls[-1][-1]

    def replay(self):
        for operation, args, kwargs, results in self.calls:
            again = operation(*args, **kwargs)
            for place, x in zip(tree_leaves(results), tree_leaves(again), strict=True):
                if place.data_ptr() != x.data_ptr():
                    place.copy_(x)


def capture_on_the_cpu(work, _):
    with StandIn() as graph:
        return graph.replay, work()


@torch.inference_mode()
def decode(model, device):
    """Beams are reordered, a row leaves, one arrives, the cache grows and the keys pass 128."""
    random, cache, states = torch.Generator().manual_seed(0), Cache(slots=300), []

    def text(*lengths):
        ids = [torch.randint(50, (n,), generator=random).tolist() for n in lengths]
        return Packed.of(ids, device=device)

    paired = model.config.encoder_layers
    model.decode(text(110, 3, 1), text(5, 9, 2) if paired else None, cache)
    for step in range(45):
        rows = len(cache.own.lengths)
        if step == 30:
            model.decode(text(*[1] * rows, 200), text(150) if paired else None, cache)
        else:
            kept = rows - (step == 12)
            cache.select([0, *torch.randint(rows, (kept - 1,), generator=random).tolist()])
            states.append(model.advance(text(*[1] * kept).ids.cpu().numpy(), cache))
    return torch.cat(states)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize(
    "config",
    [
        SMALL,
        replace(SMALL, positions="relative", norm="rms", pre_norm=True, gated=True),
        replace(SMALL, positions="rotary", key_heads=2, encoder_layers=0),
        replace(SMALL, score="additive", window=3),
    ],
)
def test_a_graph_gives_what_its_operations_give(monkeypatch, config, device):
    torch.manual_seed(0)
    model = Transformer(config).eval().to(device, torch.float64 if device == "cpu" else None)
    capture, captured = capture_on_the_cpu if device == "cpu" else graphs._capture, []
    monkeypatch.setattr(graphs, "_capture", lambda *a: captured.append(1) or capture(*a))
    monkeypatch.setattr(graphs, "serves", lambda _: True)
    replayed = decode(model, device)
    assert 3 <= len(captured) <= 6
    monkeypatch.setattr(graphs, "serves", lambda _: False)
    assert_close(replayed, decode(model, device), atol=1e-4, rtol=1e-4)
