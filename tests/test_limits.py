"""Past each stated limit the refusal takes little memory and time, and at one nothing breaks."""

import gzip
import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import heedful
from heedful import HeedfulError, limits
from heedful.cli import main
from heedful.data.examples import read_labelled, read_tagged, read_text
from tests.support import capped, edit_json, small_checkpoint

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "tests" / "training" / "format-1" / "model"
BLOCK = gzip.compress(b"word " * 2**20)  # a file may be many of these, one after another


@pytest.fixture(scope="module", autouse=True)
def compiled():
    """So that no cap is spent on compiling kernels."""
    heedful.inspect("owl", model=SAMPLE)
    heedful.translate("owl", model=SAMPLE)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("a.txt.gz", []), ("a.csv.gz", ["--delimiter=,"]), ("a.txt.gz", ["--whole"])],
)
def test_a_line_of_a_gigabyte_is_refused_without_being_read(tmp_path, name, arguments):
    (tmp_path / name).write_bytes(gzip.compress(b"text\n") + BLOCK * 200)
    with capped(200), pytest.raises(SystemExit, match=r"Line 2 .* limit of 20,000,000"):
        main(["classify", "-i", str(tmp_path / name), *arguments])


def test_so_is_one_in_training_data(tmp_path):
    (tmp_path / "a.gz").write_bytes(BLOCK * 200)
    with capped(800), pytest.raises(HeedfulError, match=r"Line 1 .* limit of 200,000,000"):
        list(read_text([tmp_path / "a.gz"]))


def test_many_lines_do_not_make_one_text_or_one_cell_past_the_limit(tmp_path):
    lines = (BLOCK + gzip.compress(b"\n")) * 200
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b'text,label\nso so,1\n"') + lines)
    with capped(200), pytest.raises(SystemExit, match=r"As one text, .* limit of 20,000,000"):
        main(["score", "-i", str(path), "--whole"])
    with capped(), pytest.raises(HeedfulError, match=r"Line 3 .*20000000"):
        list(read_labelled([path]))


def test_tagged_words_without_an_empty_line_are_refused(tmp_path):
    (tmp_path / "a.conll.gz").write_bytes(gzip.compress(b"word O\n" * 2**17) * 1000)
    with capped(200), pytest.raises(HeedfulError, match=r"Line 100001 .* empty line"):
        list(read_tagged([tmp_path / "a.conll.gz"]))


@pytest.mark.parametrize(
    ("job", "text", "options", "message"),
    [
        ("translate", 4_000_001, {}, "limit of 20,000,000 characters"),
        ("translate", 1, {"beam": 10**9}, "beam is 1,000,000,000, but the limit is 1,000"),
        ("generate", 1, {"n_best": 10**9}, "limit is 1,000"),
        ("generate", 1, {"max_tokens": 10**9}, "do not fit the context"),
        ("inspect", 200_000, {}, "limit is 2,048"),
    ],
)
def test_a_job_refuses_what_is_past_a_limit(job, text, options, message):
    with capped(200), pytest.raises(HeedfulError, match=message):
        getattr(heedful, job)("word " * text, model=SAMPLE, **options)


def test_more_threads_than_any_machine_has_are_refused():
    with pytest.raises(HeedfulError, match="limit is 1,024"):
        heedful.load("no/such/folder", threads=limits.THREADS + 1)


def test_the_widest_beam_runs():
    with capped():
        assert heedful.translate("owl", model=SAMPLE, beam=limits.BEAM, max_tokens=3).text


@pytest.mark.parametrize("name", sorted(limits.CONFIG.keys() - {"labels"}))
def test_a_config_costs_little_whatever_size_it_claims(tmp_path, name):
    folder = shutil.copytree(SAMPLE, tmp_path / "model")
    config, most = json.loads((folder / "heedful.json").read_text())["config"], limits.CONFIG[name]
    edit_json(folder / "heedful.json", config=config | {name: most + 1})
    with capped(100), pytest.raises(HeedfulError, match=f"{name} .* limit is {most:,}"):
        heedful.load(folder)
    edit_json(folder / "heedful.json", config=config | {name: most})
    with capped(100), suppress(HeedfulError):  # most do not fit the weights
        assert heedful.translate("owl", model=folder, max_tokens=2).text


@pytest.mark.parametrize("key", ["vocab_size", "num_hidden_layers", "num_labels"])
def test_so_does_that_of_another_familys_checkpoint(tmp_path, key):
    small_checkpoint(tmp_path)
    edit_json(tmp_path / "config.json", **{key: 10**12})
    for job in (heedful.load, heedful.info):
        with capped(100), pytest.raises(HeedfulError, match="limit is"):
            job(tmp_path)


def test_the_manual_states_every_limit():
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    named = [value for name, value in vars(limits).items() if name.isupper() and name != "CONFIG"]
    assert [n for n in (*named, *limits.CONFIG.values()) if f" {n:,} " not in page] == []
