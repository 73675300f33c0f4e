"""Stopping, resuming, failing, and sharing a run between processes."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

import heedful
from heedful import HeedfulError
from heedful.checkpoints.saved import atomically
from heedful.data.examples import Labelled
from heedful.model import Transformer
from heedful.training import recipes
from heedful.training.choices import Choices
from heedful.training.objectives import Classify
from heedful.training.survey import Survey
from tests.support import T5, loaded
from tests.training.examples import TINY, at_step, interrupted_at, state, train, write

SAMPLE = Path(__file__).with_name("format-1")


def interrupted(step, *arguments, **options):
    with interrupted_at(step):
        train(*arguments, **options)


@pytest.mark.parametrize(
    ("task", "step", "options"),
    [
        ("translate", 10, {}),
        ("translate", 18, {"recipe": "classic"}),
        ("mlm", 10, {"context": 64}),
        ("lm", 7, {"context": 32}),
    ],
)
def test_a_resumed_run_ends_with_identical_weights(tmp_path, task, step, options):
    options = dict(steps=20, batch_size=40, dropout=0.2, **options)  # an epoch is at most 7 steps
    straight = train(task, tmp_path, "straight", **options)
    interrupted(step, task, tmp_path, **options)
    assert heedful.load(tmp_path / "model").config.dropout == 0.2
    resumed = train(task, tmp_path, resume=True)
    assert_close(state(resumed), state(straight), rtol=0, atol=0)
    steps = [
        json.loads(line)["step"]
        for line in (resumed.out / "metrics.jsonl").read_text().splitlines()
    ]
    assert steps == sorted(steps) and set(steps) == set(range(1, 21))


def test_a_finished_run_goes_on_with_a_larger_budget_and_nothing_else_changed(tmp_path):
    train("classify", tmp_path, steps=3)
    assert train("classify", tmp_path, resume=True).steps == 3
    assert train("classify", tmp_path, resume=True, steps=5).steps == 5
    with pytest.raises(HeedfulError, match="width 32"):
        train("classify", tmp_path, resume=True, width=64)
    with pytest.raises(HeedfulError, match="other files"):
        train("classify", tmp_path, resume=True, count=301)


def test_a_model_is_replaced_only_on_request_and_only_by_a_run_that_starts(tmp_path):
    weights = train("classify", tmp_path, steps=2).out / "model.safetensors"
    before = weights.read_bytes()
    (tmp_path / "model" / "notes.txt").write_text("mine")
    with pytest.raises(HeedfulError, match="--overwrite"):
        train("classify", tmp_path, steps=3)
    with pytest.raises(HeedfulError, match="heads"):
        train("classify", tmp_path, overwrite=True, heads=5)
    assert weights.read_bytes() == before
    assert train("classify", tmp_path, steps=3, overwrite=True).steps == 3
    assert (tmp_path / "model" / "notes.txt").read_text() == "mine"


def test_an_overwritten_model_is_kept_until_a_new_run_has_finished(tmp_path):
    out = train("classify", tmp_path, steps=2).out
    before = heedful.classify("owl", model=out)
    for _ in range(2):
        interrupted(1, "classify", tmp_path, steps=3, overwrite=True)
        assert heedful.classify("owl", model=out / ".replaced" / "1") == before
    train("classify", tmp_path, resume=True)
    assert not list(out.glob(".*"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and Linux's limits on a process")
def test_a_run_that_is_killed_or_out_of_room_ends_as_if_nothing_had_happened():
    arguments = ["-m", "tests.training.crashes", "--moments=3", "--files=9", "--disks=1"]
    subprocess.run([sys.executable, *arguments], check=True, cwd=Path(__file__).parents[2])


def test_a_save_clears_away_what_a_killed_one_left(tmp_path):
    killed = atomically(tmp_path / "weights")
    (killed.__enter__().parent / ".tmp123456").touch()  # as safetensors names its own
    with atomically(tmp_path / "weights") as partial:
        partial.write_text("whole")
    assert [path.name for path in tmp_path.iterdir()] == ["weights"]


def test_a_slip_in_the_first_row_does_not_name_a_class(tmp_path):
    (path,) = write("classify", tmp_path)
    first, rest = path.read_text().split("\n", 1)
    path.write_text(f"{first.lower()}\n{rest}")
    out = heedful.train("classify", path, out=tmp_path / "model", steps=1, **TINY).out
    assert heedful.load(out).config.labels == ("N", "NEU", "P")


def test_a_table_is_trained_and_scored_in_the_direction_that_the_languages_say(tmp_path):
    english, german = (path.read_text().splitlines() for path in write("translate", tmp_path, 20))
    found = []
    for name, columns in (("en,de", (english, german)), ("de,en", (german, english))):
        path = tmp_path / f"{name}.csv"
        path.write_text("\n".join([name, *map(",".join, zip(*columns, strict=True))]))
        out = heedful.train("translate", path, to="de", out=tmp_path / name, steps=1, **TINY).out
        found.append(heedful.evaluate(path, model=out, beam=1)["loss"])
    assert found[0] == found[1]


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    options = dict(steps=12, validations=3)
    straight = train("translate", tmp_path, "straight", **options)
    interrupted(5, "translate", tmp_path, **options)

    def fill_up(tensors, path, metadata):
        Path(path).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(HeedfulError, match="No space"):
        patch.setattr(safetensors.torch, "save_file", fill_up)
        train("translate", tmp_path, resume=True)
    assert heedful.translate("owl", model=tmp_path / "model").text
    assert_close(state(train("translate", tmp_path, resume=True)), state(straight), rtol=0, atol=0)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_best_model(tmp_path, monkeypatch):
    at_step(
        monkeypatch, 7, lambda optimizer: [x.fill_(torch.nan) for x in optimizer.state.values()]
    )
    with pytest.raises(HeedfulError, match="finite number at step 9"):
        train("classify", tmp_path, steps=20, validations=4)
    assert all(p.isfinite().all() for p in heedful.load(tmp_path / "model").module.parameters())


def command(task, folder, *options):
    shape = ["--width=32", "--layers=1", "--precision=float32", "--device=cpu", "--dropout=0"]
    return [
        "-m",
        "heedful",
        "train",
        task,
        *write(task, folder),
        "--out",
        folder / "model",
        *shape,
        *options,
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_sigterm_saves(tmp_path):
    arguments = command("classify", tmp_path, "--steps", "100000", "--validations", "10000")
    with subprocess.Popen(
        [sys.executable, *arguments], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "(best)" in line)
        process.terminate()
        assert "--resume" in process.stderr.read()
    assert process.returncode == -signal.SIGTERM
    assert train("classify", tmp_path, resume=True, steps=1).steps >= 10


ONE_BATCH = dict(steps=1, batch_size=8, optimizer="adamw", dropout=0, context=24)


def gradients(result):
    """After one step, Adam's mean is a tenth of the gradient."""
    found = {name: 10 * x for name, x in state(result).items() if name.startswith("mean.")}
    assert any(x.any() for x in found.values())
    return found


@pytest.mark.parametrize("task", ["translate", "mlm", "answer"])
def test_accumulating_gives_the_gradients_of_one_batch(tmp_path, task):
    whole = train(task, tmp_path, "whole", recipe="classic", **ONE_BATCH)
    parts = train(task, tmp_path, "parts", recipe="classic", accumulate=8, **ONE_BATCH)
    assert_close(gradients(parts), gradients(whole), atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("shard", [False, True])
def test_two_processes_give_the_gradients_of_one_and_resume(tmp_path, shard):
    alone = train("translate", tmp_path, "alone", recipe="classic", **ONE_BATCH)
    options = [
        str(x)
        for key, value in ONE_BATCH.items()
        if key != "dropout"
        for x in (f"--{key.replace('_', '-')}", value)
    ]
    start = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--rdzv-backend",
        "c10d",
    ]
    start += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]

    def run(*more):
        arguments = command(
            "translate", tmp_path, "--recipe", "classic", *["--shard"] * shard, *more
        )
        done = subprocess.run([*start, *arguments], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr[-3000:]

    run(*options, "--accumulate", "5")  # so that each process has a part with nothing in it
    assert_close(gradients(tmp_path / "model"), gradients(alone), atol=1e-6, rtol=1e-4)
    run("--resume", "--steps", "3")
    alone = train("translate", tmp_path, "alone", resume=True, steps=3)
    assert_close(gradients(tmp_path / "model"), gradients(alone), atol=1e-4, rtol=1e-2)
    assert heedful.translate("owl", model=tmp_path / "model").text


def test_format_1_opens_whole_and_resumes(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "sample")
    expected = json.loads((folder / "expected.json").read_text())
    found = heedful.score([("owl cat", "Eule Katze")], model=folder / "model")[0]
    assert found.logprobs == pytest.approx(expected["logprobs"], abs=1e-4)
    files = folder / "train.en", folder / "train.de"
    result = heedful.train(
        "translate", *files, out=folder / "model", resume=True, steps=65, device="cpu", quiet=True
    )
    last = json.loads((result.out / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["loss"] == pytest.approx(expected["loss_at_65"], abs=1e-3)


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "heedful.json").write_text('{"format": 2}')
    with pytest.raises(HeedfulError, match="Upgrade"):
        heedful.load(tmp_path)


def test_the_split_loses_nothing_and_keeps_repeats_on_one_side():
    examples = [Labelled((f"text {i % 170}",), "ab"[i % 2]) for i in range(500)]
    survey = Survey(Classify, lambda: iter(examples), None)
    training = list(survey.training())
    assert len(training) + len(survey.valid) == 500 and 45 <= len(survey.valid) <= 55
    assert not {e.texts for e in training} & {e.texts for e in survey.valid}


def test_more_budget_buys_a_larger_model_and_more_repetition_more_dropout():
    def plan(tokens, **budget):
        size = recipes.Size(tokens // 20, tokens, 20_000, 2)
        return recipes.from_nothing("translate", Choices(**budget), size, recipes.Speed(2e11, 150))

    plans = [plan(500_000, minutes=minutes) for minutes in (0.5, 5, 50)]
    for key in ("width", "dropout", "batch_size"):
        assert plans[0][key] <= plans[1][key] < plans[2][key]
    assert plan(10**9, minutes=50)["dropout"] == 0
    assert plan(10**9)["epochs"] == 1 < plan(10**5)["epochs"]
    assert plan(2000, minutes=600)["width"] == 64


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"lora": True}, "--base"),
        ({"steps": 0}, "steps"),
        ({"dropout": 1.0}, "dropout"),
        ({"minutes": float("nan")}, "minutes"),
        ({"next_sentence": True}, "next-sentence"),
        ({"shard": True}, "torchrun"),
        ({"preset": "gpt9"}, "preset"),
        ({"stepz": 3}, "stepz"),
        ({"resume": True}, "no run"),
        ({"count": 1}, "."),
    ],
)
def test_mistakes_are_refused_and_leave_nothing_behind(tmp_path, options, named):
    with pytest.raises(HeedfulError, match=named):
        train("classify", tmp_path, **options)
    assert not (tmp_path / "model").exists()


def test_a_text_that_most_examples_share_stays_in_training():
    examples = [
        Labelled(("query" if i % 20 else f"q{i}", f"p{i}"), "ab"[i % 2]) for i in range(200)
    ]
    assert len(Survey(Classify, lambda: iter(examples), None).valid) == 10


def test_overwriting_spares_files_that_are_no_model(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "vocab.txt").write_text("mine")
    with pytest.raises(HeedfulError, match=r"vocab\.txt"):
        train("classify", tmp_path, steps=1, overwrite=True)
    assert (tmp_path / "model" / "vocab.txt").read_text() == "mine"


def test_validation_data_must_fit_the_training_data_and_stay_the_same(tmp_path):
    valid = tmp_path / "valid.csv"
    valid.write_text("text,label\nsee the owl,good\nsee the fox,bad\n")
    with pytest.raises(HeedfulError, match="good"):
        train("classify", tmp_path, steps=1, valid=valid)
    valid.write_text("text,label\nsee the owl,p\nsee the fox,n\n")
    assert heedful.load(train("classify", tmp_path, steps=1, valid=valid).out).config.labels == (
        "N",
        "NEU",
        "P",
    )
    with pytest.raises(HeedfulError, match="--valid"):
        train("classify", tmp_path, resume=True)
    with pytest.raises(HeedfulError, match="other order"):
        train("translate", tmp_path, "other", valid=write("translate", tmp_path)[::-1])


def test_learned_positions_reach_as_far_as_the_longest_validation_text(tmp_path):
    valid = tmp_path / "valid.csv"
    valid.write_text(f"text,label\nsee the fox,N\nsee the{' owl' * 100},P\n")
    result = train("classify", tmp_path, steps=1, valid=valid, positions="learned")
    assert heedful.load(result.out).config.context > 100


def test_a_model_that_writes_nothing_gets_no_credit_for_the_source(tmp_path):
    (tmp_path / "same.tsv").write_text(
        "source\ttarget\n" + "".join(f"a cat sat {n}\ta cat sat {n}\n" for n in range(50))
    )
    assert (
        heedful.train(
            "translate", tmp_path / "same.tsv", out=tmp_path / "m", steps=1, quiet=True
        ).metrics["bleu"]
        < 5
    )


def test_a_regression_head_is_kept_for_further_training(tmp_path):
    first = train("regress", tmp_path, steps=20).out
    second = train(
        "regress", tmp_path, "second", count=90, base=first, steps=1, learning_rate=1e-12
    ).out
    before, after = (heedful.classify("owl", model=path).scores for path in (first, second))
    assert after == pytest.approx(before, rel=1e-4)


def test_a_base_that_cannot_write_the_targets_is_refused(tmp_path):
    (tmp_path / "es.tsv").write_text(
        "source\ttarget\n" + "".join(f"Year {n}?\t¿Año {n}?\n" for n in range(20)), "utf-8"
    )
    with pytest.raises(HeedfulError, match="cannot write ¿, ñ"):
        heedful.train(
            "translate", tmp_path / "es.tsv", base="google-t5/t5-small", out=tmp_path / "m"
        )


def test_t5_is_told_to_summarise_in_training_and_afterwards(tmp_path, monkeypatch):
    text = "The council met on day {} and talked for hours. In the end it voted for a new bridge."
    rows = "".join(f"{text.format(n)}\tBridge {n}.\n" for n in range(10))
    (tmp_path / "news.tsv").write_text("source\ttarget\n" + rows)
    base, sources, encode = loaded(T5), [], Transformer.encode
    monkeypatch.setattr("heedful.training.prepare.load", lambda *_, **__: base)
    monkeypatch.setattr("heedful.training.run.load", None)  # the base is loaded once

    def watched(module, tokens, *rest):
        sources.extend(base.tokenizer.decode(ids.tolist()) for ids in tokens.split(tokens.ids))
        return encode(module, tokens, *rest)

    monkeypatch.setattr(Transformer, "encode", watched)
    options = dict(base=T5, lora=True, steps=1, batch_size=2, precision="float32", quiet=True)
    model = heedful.load(
        heedful.train("translate", tmp_path / "news.tsv", out=tmp_path / "m", **options).out
    )
    for job in (heedful.summarize, heedful.translate):
        job(text, model=model, max_tokens=2)
    assert len(sources) == 5  # the step, the validation loss, BLEU and the two jobs
    assert all(source.startswith("summarize: The") for source in sources)
