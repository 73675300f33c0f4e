"""Each pretext task learns, resumes, is evaluated, and starts another task."""

import json
import math
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import heedful
from heedful import HeedfulError
from heedful.cli import main
from heedful.data.vectors import read_vectors
from heedful.evaluation.puzzles import PRETEXTS
from heedful.evaluation.records import Record
from heedful.training.choices import WORD_TASKS
from heedful.training.objectives.words import NoiseLearner
from tests.training.examples import NOUNS, TINY, interrupted_at, state, train

KINDS = {"cat": "fur", "dog": "fur", "fox": "fur", "owl": "wings", "hen": "wings", "cow": "horns"}


def stories(path, count=200):
    """Documents whose three sentences come in a fixed order, and share an animal."""
    nouns = random.Random(count).choices(list(NOUNS), k=count)
    path.write_text(
        "\n".join(f"First came the {n}. Its {KINDS[n]} grew. Last the {n} slept.\n" for n in nouns)
    )
    return path


def pretrain(task, folder, out="model", **options):
    shape = dict(width=32, device="cpu", quiet=True) if task in WORD_TASKS else TINY
    return heedful.train(task, stories(folder / "text.txt"), out=folder / out, **shape | options)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    runs = {}

    def run(task):
        if task not in runs:
            folder = tmp_path_factory.mktemp(task)
            options = dict(learning_rate=0.05) if task in WORD_TASKS else dict(dropout=0)
            valid = stories(folder / "valid.txt", 30)
            options |= dict(steps=120, batch_size=16, validations=1, valid=valid)
            runs[task] = pretrain(task, folder, **options), valid
        return runs[task]

    return run


@pytest.mark.parametrize("task", PRETEXTS)
def test_evaluate_poses_the_puzzles_of_validation_and_the_model_has_learnt_them(trained, task):
    result, valid = trained(task)
    report = heedful.evaluate(valid, model=result.out)
    assert report["pretext"] == task
    _, counts = np.unique(valid.read_text().replace(".", " .").split(), return_counts=True)
    shares = counts / counts.sum()
    without_context = -shares @ np.log(shares)
    if task == "sentence-order":  # validation masks words too
        assert report["accuracy"] == result.metrics["accuracy"] > 0.95
        assert result.metrics["masked_loss"] < without_context / 2
        return
    assert report["loss"] == pytest.approx(result.metrics["loss"], abs=1e-4)
    assert report["loss"] < (without_context - 0.1 if task in WORD_TASKS else 0.6)


@pytest.mark.parametrize("task", PRETEXTS)
def test_a_resumed_run_ends_with_identical_weights(tmp_path, task):
    options = dict(steps=6, batch_size=100, validations=1)
    options |= {} if task in WORD_TASKS else {"dropout": 0.2}
    straight = pretrain(task, tmp_path, "straight", **options)
    with interrupted_at(3):
        pretrain(task, tmp_path, **options)
    assert_close(state(pretrain(task, tmp_path, resume=True)), state(straight), rtol=0, atol=0)


@pytest.mark.parametrize("task", ["sentence-order", "permutation", "skip-gram"])
def test_how_a_batch_is_divided_does_not_change_the_gradient(tmp_path, task):
    options = dict(steps=2, batch_size=8, validations=1)
    options |= {} if task in WORD_TASKS else dict(dropout=0, recipe="classic")
    whole, parts = (
        state(pretrain(task, tmp_path, f"in{n}", accumulate=n, **options)) for n in (1, 9)
    )
    means = [name for name in whole if name.startswith("mean.")]
    assert_close([parts[n] for n in means], [whole[n] for n in means], atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("task", PRETEXTS)
def test_a_pretext_model_starts_a_classifier(tmp_path, task):
    base = pretrain(task, tmp_path, steps=5, batch_size=16, validations=1).out
    rows = (f"First came the {n}. {i},{int(KINDS[n] == 'fur')}\n" for n in NOUNS for i in range(15))
    (tmp_path / "owls.csv").write_text("text,label\n" + "".join(rows))
    options = dict(base=base, steps=60, learning_rate=3e-3, validations=1, quiet=True)
    heedful.train("classify", tmp_path / "owls.csv", out=tmp_path / "m", **options)
    model = heedful.load(tmp_path / "m")
    assert (model.config.labels, model.config.decoder_layers) == (("0", "1"), 0)
    assert heedful.evaluate(tmp_path / "owls.csv", model=model)["accuracy"] > 0.95


@pytest.mark.parametrize("task", ["gap-sentences", "neighbours"])
def test_a_translator_starts_from_both_stacks_and_sees_the_whole_source(trained, tmp_path, task):
    base = heedful.load(trained(task)[0].out)
    tuned = train("translate", tmp_path, count=30, base=base.name, steps=1, learning_rate=1e-12)
    model = heedful.load(tuned.out)
    assert base.config.bottleneck == (task == "neighbours") and not model.config.bottleneck
    assert_close(model.module.state_dict(), base.module.state_dict())
    assert "pretext" not in model.settings


def test_the_saved_models_serve_the_jobs(trained):
    pair = "First came the owl.", "Its wings grew."
    orders = heedful.classify([pair, pair[::-1]], model=trained("sentence-order")[0].out)
    assert [found.label for found in orders] == ["in order", "swapped"]
    assert heedful.generate(pair[0], model=trained("neighbours")[0].out).text.strip() == pair[1]
    filled = heedful.fill("First [MASK] the owl.", model=trained("permutation")[0].out)
    assert filled.candidates[0][0].text == "came"
    with pytest.raises(HeedfulError, match="not to fill in words"):
        heedful.fill("First [MASK] the owl.", model=trained("neighbours")[0].out)


def test_after_permutations_no_word_sees_a_gap(trained):
    trace = heedful.inspect("First [MASK] the owl.", model=trained("permutation")[0].out)
    gap = int(trace.inputs.tokens.order.asking.argmax())
    assert gap and not trace.weights()[..., gap].any()


@pytest.mark.parametrize("task", WORD_TASKS)
def test_the_saved_vectors_are_the_models_and_group_like_words(trained, task):
    out = trained(task)[0].out
    header, *lines = (out / "vectors.txt").read_text("utf-8").splitlines()
    table = {word: np.array(rest, np.float32) for word, *rest in map(str.split, lines)}
    assert header == f"{len(lines)} 32" and {"cat", "First", "."} < table.keys()
    assert heedful.embed("cat", model=out) == pytest.approx(table["cat"], abs=1e-5)
    unit = {word: vector / np.linalg.norm(vector) for word, vector in table.items()}
    assert unit["cat"] @ unit["dog"] > unit["cat"] @ unit["Its"] + 0.3


def test_negative_sampling_is_word2vecs_formula():
    shape = dict(vocabulary=9, width=4, heads=1, encoder_layers=0, decoder_layers=0)
    module = heedful.model.Transformer(heedful.model.Config(**shape, task="fill", tied=False))
    noise = np.array([[1, 2, 3, 4, 5], [8, 8, 0, 1, 2]])
    record = Record(np.array([3, 4, 5]), np.array([6, 7]), bags=np.array([2, 1]), noise=noise)
    found = NoiseLearner(module, {"precision": "float32", "label_smoothing": 0})([record])[0]
    inputs, outputs = module.embedding.weight, module.head.output.weight
    wanted = 0
    for x, target, others in zip([inputs[3:5].mean(0), inputs[5]], [6, 7], noise, strict=True):
        odds = outputs @ x - math.log(5)
        wanted -= functional.logsigmoid(odds[target]) + functional.logsigmoid(-odds[others]).sum()
    assert_close(found, wanted)


@pytest.mark.parametrize(("size", "task"), [(32, "classify"), (8, "lm"), (50, "translate")])
def test_a_file_of_vectors_starts_the_embeddings(tmp_path, size, task):
    words = [*NOUNS, "katze", "lynx"]  # the data spells Katze, and has no lynx
    vectors = np.random.default_rng(0).normal(3, 5, (len(words), size))
    path = tmp_path / "glove.txt"
    path.write_text(
        "\n".join(" ".join([w, *map(str, v)]) for w, v in zip(words, vectors, strict=True))
    )
    still = dict(steps=1, learning_rate=1e-12, validations=1, count=40)
    model = heedful.load(train(task, tmp_path, vectors=path, **still).out)
    assert (len(model.tokenizer.encode(" lynx")) == 1) == (task == "classify")
    assert model.tokenizer.decode(model.tokenizer.encode(" owls 🦉 owl")) == " owls 🦉 owl"
    spelt = [*NOUNS, "lynx" if task == "classify" else "Katze"]
    rows = model.module.embedding.weight[[model.tokenizer.encode(f" {w}")[0] for w in spelt]]
    given = torch.from_numpy(vectors[[words.index(word.lower()) for word in spelt]]).float()
    ratios = torch.pdist(rows.detach()) / torch.pdist(given)  # their geometry is kept
    assert ratios.max() / ratios.min() < 1.001
    assert len(list(read_vectors(path))) == len(words)


def test_the_commands_train_and_evaluate(tmp_path, capsys):
    text, out = str(stories(tmp_path / "text.txt")), str(tmp_path / "words")
    main(["train", "skip-gram", text, "--out", out, "--steps", "2", "--window", "2", "-q"])
    main(["evaluate", text, "--model", out, "--json"])
    assert json.loads(capsys.readouterr().out)["pretext"] == "skip-gram"
    assert heedful.load(out).settings["pretext"]["window"] == 2


@pytest.mark.parametrize(
    ("task", "options", "named"),
    [
        ("cbow", {"layers": 2}, "--layers cannot act for cbow"),
        ("permutation", {"next_sentence": True}, "--next-sentence"),
        ("permutation", {"window": 1}, "Leave out --window"),
        ("permutation", {"teacher": "any"}, "cannot act"),
        ("permutation", {"vectors": "missing.txt"}, "missing.txt"),
    ],
)
def test_mistakes_are_refused_and_leave_nothing_behind(tmp_path, task, options, named):
    with pytest.raises(HeedfulError, match=named):
        pretrain(task, tmp_path, **options)
    assert not (tmp_path / "model").exists()


def test_unfit_data_and_bases_are_refused(trained, tmp_path):
    lone = tmp_path / "lone.txt"
    lone.write_text("One sentence.\n\n" * 50)
    with pytest.raises(HeedfulError, match="blank line"):
        heedful.train("neighbours", lone, out=tmp_path / "m")
    with pytest.raises(HeedfulError, match="blank line"):
        heedful.evaluate(lone, model=trained("neighbours")[0].out)
    with pytest.raises(HeedfulError, match=r"needs an encoder model, but .* an encoder-decoder"):
        heedful.train("sentence-order", lone, base=trained("neighbours")[0].out, out=tmp_path / "m")


@pytest.mark.parametrize("task", ["neighbours", "skip-gram"])
def test_runs_that_were_stopped_in_format_1_open_and_resume(tmp_path, task):
    folder = shutil.copytree(Path(__file__).with_name("format-1-pretexts"), tmp_path / "sample")
    text, out = folder / "text.txt", folder / task
    assert (out / ".tokens").exists()
    before = heedful.evaluate(text, model=out)["loss"]
    after = heedful.train(task, text, out=out, resume=True, device="cpu", quiet=True)
    expected = json.loads((folder / "expected.json").read_text())[task]
    assert [before, after.metrics["loss"]] == pytest.approx(expected, abs=1e-3)
