"""A job that is stopped, fails or loses its reader destroys nothing, and keeps what it finished."""

import gzip
import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook, load_workbook

import heedful
from heedful.tasks.job import Job
from tests.support import small_checkpoint

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and closed pipes")
TEXTS = ["A joy.", "So dull.", "Fine by me.", "Not again."]
COUNTS = {
    ".txt": lambda path: len(path.read_text().splitlines()),
    ".csv": lambda path: len(path.read_text().splitlines()) - 1,
    ".gz": lambda path: len(gzip.decompress(path.read_bytes()).splitlines()) - 1,
    ".npy": lambda path: len(np.load(path)),
    ".xlsx": lambda path: sum(bool(row[1].value) for row in _sheet(path).iter_rows(2, max_col=2)),
}


def _sheet(path):
    with path.open("rb") as file:
        return load_workbook(file).active


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(TEXTS))
    (tmp_path / "in.en").write_text("\n".join(TEXTS))
    (tmp_path / "in.csv").write_text("\n".join(["text", *TEXTS]))
    book = Workbook()
    for text in ["text", *TEXTS]:
        book.active.append([text])
    book.save(tmp_path / "in.xlsx")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def interrupt():
    signal.raise_signal(signal.SIGINT)


def fail():
    raise heedful.HeedfulError("No.")


@pytest.mark.parametrize("stop", [interrupt, fail])
@pytest.mark.parametrize(
    ("job", "source", "target"),
    [
        ("classify", "in.txt", "out.txt"),
        ("classify", "in.csv", "in.csv"),
        ("classify", "in.csv", "out.csv.gz"),
        ("classify", "in.csv", "out.xlsx"),
        ("classify", "in.xlsx", "in.xlsx"),
        ("embed", "in.csv", "out.npy"),
    ],
)
def test_a_stopped_job_leaves_every_file_and_keeps_its_results(
    run, tmp_path, inputs, monkeypatch, stop, job, source, target
):
    def each(self, *arguments, **options):
        for number, result in zip(count(), usual(self, *arguments, **options)):
            if number == 2:
                stop()
            yield result

    if source != target:
        (tmp_path / target).write_text("old")
    (tmp_path / f"{target}.partial").write_text("an earlier job's")
    before, usual = contents(tmp_path), Job.each
    monkeypatch.setattr(Job, "each", each)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    with pytest.raises(SystemExit) as ending:
        run(job, "-i", source, "-o", target)
    assert ending.value.code == (130 if stop is interrupt else "heedful: No.")
    kept = tmp_path / f"{target}.partial1"
    assert COUNTS[Path(target).suffix](kept) == 2
    kept.unlink()
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("classify -i in.txt -o in.txt", "would replace"),
        ("summarize -i in.txt -o ./in.txt -m google-t5/t5-small", "would replace"),
        ("generate -i in.txt --whole -o in.txt", "would replace"),
        ("translate -i in.txt --to de --json -o in.txt", "would replace"),
        ("answer Who? --context-file in.txt -o in.txt", "would replace"),
        ("embed -i in.csv -o in.csv", "would replace"),
        ("classify -i in.csv --json -o out.xlsx", "Only a table"),
        ("classify -i in.txt --batch-size 0 -o out.gz", "batch_size"),
        ("classify in.txt", "give -i in.txt"),
        ("classify in.en", "give -i in.en"),
        ("classify mistyped.csv", "give -i mistyped.csv"),
        ("classify -i in.xlsm", "Save it as .xlsx"),
        ("tag -i in.xls", r"Save it as \.xlsx"),
        ("classify -i in.txt --json -o out.csv", "Choose .jsonl"),
        ("classify -i in.txt -o out.npy", "Cannot write lines"),
        ("classify -i in.txt -o out.xls", "Cannot write lines"),
        ("classify -i in.csv -o out.xlsx.gz", "Leave out .gz"),
    ],
)
def test_a_refused_job_changes_no_file(run, tmp_path, inputs, arguments, message):
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match=message):
        run(*arguments.split())
    assert contents(tmp_path) == before


def test_a_file_behind_a_standard_stream_is_spared_too(run, tmp_path, inputs, monkeypatch):
    with open("in.txt") as reading, open("in.txt", "a") as adding, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", reading)
        with pytest.raises(SystemExit, match="would replace"):
            heedful.cli.main(["classify", "-o", "in.txt"])
        patch.setattr(sys, "stdout", adding)
        with pytest.raises(SystemExit, match="into the input"):
            heedful.cli.main(["classify"])


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_to_end_closes_the_output_first_and_then_acts(tmp_path, name):
    script = f"""
import pathlib, signal
from heedful.cli.streams import destination
signal.signal(signal.{name}, signal.SIG_DFL)
with destination(pathlib.Path("out.gz")) as file:
    file.write(b"done")
    signal.raise_signal(signal.{name})
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert ended.returncode == -getattr(signal, name)
    kept = tmp_path.resolve() / "out.gz.partial"
    assert ended.stderr.decode() == f"heedful: The finished part of the output is in {kept}.\n"
    assert (os.listdir(tmp_path), gzip.decompress(kept.read_bytes())) == ([kept.name], b"done")


@posix
def test_a_closed_pipe_ends_a_job_quietly(tmp_path):
    small_checkpoint(tmp_path)
    (tmp_path / "in").write_text("good\n" * 100_000)
    command = [sys.executable, "-m", "heedful", "classify", "-m", tmp_path, "-i", tmp_path / "in"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"LABEL_")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
