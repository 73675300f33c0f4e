"""The predecessors, and the Transformer's variants, through the one trainer and the one search."""

import pytest
import torch
from torch.testing import assert_close

import heedful
from heedful import HeedfulError
from heedful.cli import main
from heedful.model import Packed, observing
from tests.training.examples import interrupted_at, state, train, write

ARCHITECTURES = ("lstm", "lstm-attention", "conv")
SCORES = ("scaled-dot", "dot", "general", "additive", "cosine", "location")
KINDS = [  # each architecture with each score; every other one has a window
    *(dict(architecture=a, cell=c) for a in ARCHITECTURES[:2] for c in ("rnn", "gru", "lstm")),
    *(
        dict(architecture=architecture, score=score, window=2 if (i + j) % 2 else None)
        for i, architecture in enumerate(("lstm-attention", "conv", "transformer"))
        for j, score in enumerate(SCORES)
    ),
]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return train("translate", folder, architecture=request.param, width=48, steps=150).out


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_it_learns_to_translate(trained, precision):
    model = heedful.load(trained, precision=precision)
    found = heedful.translate(["owl fox", "hen", "cat dog cow"], model=model, batch_size=2)
    assert [result.text for result in found] == ["Eule Fuchs", "Huhn", "Katze Hund Kuh"]


@pytest.mark.parametrize("architecture", ARCHITECTURES[1:])
def test_attention_is_not_saturated_at_the_start(tmp_path, architecture):
    """A softmax that begins at 0 and 1 has no gradient, and the model learns without its source."""
    model = heedful.load(
        train("translate", tmp_path, architecture=architecture, width=128, steps=1, warmup=1000).out
    )
    seen = []
    with observing(lambda module, name, x: (name == "weights" and seen.append(x)) or x):
        model.module(Packed.of([range(10, 20)]), Packed.of([range(20, 40)]))
    assert torch.cat(seen, dim=2).amax(dim=3).mean() < 0.4


def test_it_is_evaluated_and_described_but_not_exported(trained, tmp_path):
    assert heedful.evaluate(*write("translate", tmp_path, 40), model=trained)["bleu"] > 60
    info = heedful.info(trained)
    weights = sum(p.numel() for p in heedful.load(trained).module.parameters())
    assert (info.parameters, info.feed_forward) == (weights, None)
    assert (info.score is None) == (info.architecture == "lstm") == (info.heads == 0)
    with pytest.raises(HeedfulError, match="no class for"):
        heedful.export(trained, out=tmp_path / "exported")


def test_it_embeds_a_text_as_it_would_alone(trained):
    vectors = heedful.embed(["owl fox", "hen"], model=trained)
    assert vectors.shape == (2, 48)
    assert_close(vectors[1], heedful.embed("hen", model=trained))


def test_swapped_files_are_not_evaluated(trained, tmp_path):
    with pytest.raises(HeedfulError, match="other order"):
        heedful.evaluate(*write("translate", tmp_path, 4)[::-1], model=trained)


def test_it_can_be_a_base_for_translation_only(trained, tmp_path):
    tuned = train("translate", tmp_path, base=trained, lora=True, steps=2)
    assert heedful.translate("owl fox", model=tuned.out).text == "Eule Fuchs"
    with pytest.raises(HeedfulError, match="only translates"):
        train("classify", tmp_path, "other", base=trained, steps=2)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: "-".join(map(str, kind.values())))
def test_each_kind_resumes_runs_in_any_batch_and_is_described(tmp_path, kind):
    options = dict(steps=4, dropout=0.2, count=20, precision="mixed", validations=1, **kind)
    whole = train("translate", tmp_path, "whole", **options)
    with interrupted_at(2):
        train("translate", tmp_path, **options)
    resumed = train("translate", tmp_path, resume=True, **options)
    assert_close(state(resumed), state(whole), atol=0, rtol=0)
    assert vars(heedful.info(resumed.out)).items() >= kind.items()
    texts = ["owl", "cat dog cow hen owl fox fox", "hen cow"]
    for precision in ("float32", "int8"):
        model = heedful.load(resumed.out, precision=precision)
        alone, together = (
            heedful.translate(texts, model=model, beam=3, max_tokens=8, batch_size=size)
            for size in (1, 3)
        )
        assert [x.text for x in alone] == [x.text for x in together]
        assert [x.score for x in alone] == pytest.approx([x.score for x in together], abs=1e-3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--score scaled-dot --no-pre-norm", dict(score="dot", scale_scores=True, pre_norm=False)),
        ("--score dot --positions none", dict(score="dot", scale_scores=False, positions="none")),
        ("--score cosine --window 2 --no-residual", dict(score="cosine", window=2, residual=False)),
        ("--architecture lstm --cell gru", dict(architecture="lstm", cell="gru")),
        ("--architecture conv --kernel 2 --score location", dict(kernel=2, score="location")),
    ],
)
def test_options_reach_the_saved_model(tmp_path, options, expected):
    files, out = map(str, write("translate", tmp_path, 30)), str(tmp_path / "model")
    main(["train", "translate", *files, "--out", out, *f"--steps 2 -q {options}".split()])
    model = heedful.load(out)
    assert vars(model.config).items() >= expected.items()
    assert all(p.any() for p in model.module.parameters() if p.dim() == 2)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("lm", dict(architecture="lstm"), "only translates"),
        ("translate", dict(cell="gru"), "--cell cannot act"),
        ("translate", dict(architecture="lstm", window=3), "try lstm-attention"),
        ("translate", dict(architecture="lstm", kernel=3), "--kernel cannot act"),
        ("translate", dict(architecture="conv", residual=False), "--residual cannot act"),
        ("translate", dict(architecture="lstm-attention", width=33), "even width"),
        ("translate", dict(base="any", residual=False), "with --base"),
        ("translate", dict(gflops=100), "without --minutes"),
    ],
)
def test_options_that_cannot_act_are_refused(tmp_path, task, options, message):
    with pytest.raises(HeedfulError, match=message):
        train(task, tmp_path, count=30, steps=1, **options)
