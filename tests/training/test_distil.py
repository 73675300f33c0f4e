"""A student starts from its teacher's blocks, imitates it, and is a model like any other."""

import json

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import heedful
from heedful import HeedfulError
from heedful.checkpoints.families import family_of
from heedful.training.distil import divergence
from heedful.training.student import with_depths
from tests.support import small_checkpoint
from tests.training.examples import interrupted_at, state, train, write


@pytest.fixture(scope="module")
def teachers(tmp_path_factory):
    """Those for which it does not matter what they know have trained for three steps."""
    found = {}

    def teacher(task):
        if task not in found:
            steps = {"classify": 80, "translate": 150}.get(task, 3)
            options = dict(layers=2, steps=steps, dropout=0, batch_size=32, validations=1)
            found[task] = train(task, tmp_path_factory.mktemp(task), context=48, **options).out
        return found[task]

    return teacher


def test_a_student_follows_its_teacher_where_the_labels_say_nothing(teachers, tmp_path):
    teacher, (data,) = teachers("classify"), write("classify", tmp_path)
    rows = [line.split("\t") for line in data.read_text().splitlines()]
    noise = np.random.default_rng(0).choice(["P", "N", "NEU"], len(rows))
    path = tmp_path / "noise.csv"
    path.write_text(
        "text,label\n" + "".join(f"{r[1]},{n}\n" for r, n in zip(rows, noise, strict=True))
    )
    options = dict(steps=100, learning_rate=3e-3, validations=1, quiet=True)
    heedful.train("classify", path, teacher=teacher, out=tmp_path / "m", **options)
    assert heedful.load(tmp_path / "m").config.encoder_layers == 1
    assert heedful.evaluate(data, model=tmp_path / "m")["accuracy"] > 0.9


def test_a_translator_learns_the_teachers_outputs_and_not_the_references(teachers, tmp_path):
    source, target = write("translate", tmp_path)
    target.write_text("Kuh\n" * 300)
    options = dict(steps=120, learning_rate=5e-3, validations=1, quiet=True)
    heedful.train(
        "translate", source, target, teacher=teachers("translate"), out=tmp_path / "m", **options
    )
    model = heedful.load(tmp_path / "m")
    assert (model.config.encoder_layers, model.config.decoder_layers) == (1, 1)
    assert heedful.translate(["owl", "dog fox"], model=model)[0].text == "Eule"


@pytest.mark.parametrize("task", ["classify", "regress", "tag", "answer", "lm", "mlm", "translate"])
def test_a_student_resumes_exactly_and_its_batches_may_be_divided(teachers, tmp_path, task):
    options = dict(teacher=teachers(task), steps=3, batch_size=6, validations=1, count=60)
    options |= dict(learning_rate=1e-6)
    straight = state(train(task, tmp_path, "straight", **options))
    with interrupted_at(1):
        train(task, tmp_path, **options)
    assert_close(state(train(task, tmp_path, resume=True, **options)), straight, rtol=0, atol=0)
    parts = state(train(task, tmp_path, "parts", accumulate=3, **options))
    assert not any(".blocks.1." in name for name in parts)
    means = [name for name in parts if name.startswith("mean.")]
    assert_close([parts[n] for n in means], [straight[n] for n in means], atol=1e-5, rtol=1e-3)


def test_a_student_has_the_lower_blocks_and_is_exported_with_its_own_depth(tmp_path):
    weights = small_checkpoint(tmp_path / "teacher", num_hidden_layers=4)
    (tmp_path / "d.csv").write_text(
        "text,label\n" + "".join(f"{'good ' * n},{n % 2}\n" for n in range(1, 30))
    )
    options = dict(teacher=tmp_path / "teacher", steps=1, learning_rate=1e-12, precision="mixed")
    heedful.train("classify", tmp_path / "d.csv", out=tmp_path / "m", quiet=True, **options)
    exported = heedful.export(tmp_path / "m", out=tmp_path / "exported")
    assert json.loads((exported / "config.json").read_text())["num_hidden_layers"] == 2
    for own, block in enumerate(heedful.load(exported).module.encoder.blocks):
        theirs = weights[f"encoder.layer.{own}.output.dense.weight"]
        assert_close(block.feed_forward.contract.weight, theirs)


@pytest.mark.parametrize(
    "kind",
    [
        "bert",
        "roberta",
        "distilbert",
        "gpt2",
        "t5",
        "bart",
        "marian",
        "llama",
        "vit",
        "xlnet",
        "pegasus",
    ],
)
def test_every_familys_config_is_given_the_students_depth(kind):
    settings = {"model_type": kind}
    config = family_of(settings).translate(settings)
    wanted = {"encoder_layers": 3, "decoder_layers": 2}
    depths = {side: count for side, count in wanted.items() if getattr(config, side)}
    found = family_of(settings).translate(with_depths(settings, config, depths))
    assert {side: getattr(found, side) for side in depths} == depths


def test_the_divergence_is_hintons_and_ignores_padding():
    own, theirs = torch.randn(2, 4, 5, generator=torch.Generator().manual_seed(0))
    p, q = (theirs / 2).softmax(-1), (own / 2).softmax(-1)
    padded = (torch.nn.functional.pad(x, (0, 2), value=-torch.inf) for x in (own, theirs))
    assert_close(divergence(*padded), 4 * (p * (p / q).log()).sum())


@pytest.mark.parametrize(
    ("task", "options", "named"),
    [
        ("tag", {}, "Fine-tune it first"),
        ("regress", {}, "Fine-tune it first"),
        ("classify", {"layers": 3}, "has 2 layers"),
        ("classify", {"heads": 2}, "--heads cannot act with --teacher"),
        ("classify", {"base": "other"}, "--base cannot act with --teacher"),
    ],
)
def test_what_a_teacher_cannot_teach_is_refused(teachers, tmp_path, task, options, named):
    with pytest.raises(HeedfulError, match=named):
        train(task, tmp_path, teacher=teachers("classify"), **options)
    assert not (tmp_path / "model").exists()


def test_a_teacher_is_never_overwritten(teachers, tmp_path):
    with pytest.raises(HeedfulError, match="would replace --teacher"):
        train(
            "classify", tmp_path, teachers("classify"), teacher=teachers("classify"), overwrite=True
        )
