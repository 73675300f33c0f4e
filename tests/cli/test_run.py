import errno
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import heedful
from tests.support import GPT2, T5, loaded, small_checkpoint


def process(*arguments, **options):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["translate", "I am a student.", "--to", "fr"], "Je suis "),
        (["generate", "1, 2, 3,", "-m", GPT2, "--max-tokens", "3"], " 4, 5\n"),
        (["summarize", "Short text here.", "-m", T5], "short text here"),
        (["classify", "A joy."], "POSITIVE\t0.99"),
        (["tag", "Ada Lovelace lived in London."], "PER: Ada Lovelace\tLOC: London\n"),
        (["fill", "Paris is the [MASK] of France.", "--top-k", "1"], "capital (0.9"),
        (["answer", "Where?", "--context", "Ada lived in London."], "London\n"),
        (["answer", "Where?", "Who?", "--context", "Ada lived in London."], "London\nAda\n"),
        (["info", "gpt2"], "124,439,808"),
    ],
)
def test_each_command_prints_its_result(run, arguments, expected):
    assert expected in run(*arguments)


def test_as_many_lines_come_out_as_went_in(run, tmp_path):
    lines = ["One cat.\u2028Two dogs.", "", "Yes\x85No", "---", "Yes\fNo"]
    (tmp_path / "in").write_bytes("\r\n".join(lines).encode())
    assert run("translate", "-i", "in", "-o", "out", "--to", "de") == ""
    written = (tmp_path / "out").read_bytes().decode().split("\n")
    assert written == ["Eine Katze.\u2028Zwei Hunde.", "", "Ja\x85Nein", "---", "Ja\fNein", ""]


def test_json_lines_hold_the_fields_and_no_line_separator(run):
    output = run("translate", "--to", "de", "--json", stdin="Yes\u2028No\x85Yes\fNo\n\n")
    first, second = map(json.loads, output.splitlines())
    assert (first["text"], first["stop_reason"]) == ("Ja\u2028Nein\x85Ja\fNein", "end")
    assert second["text"] == ""


@pytest.mark.parametrize("lines", [1, 2])
def test_line_breaks_that_a_model_writes_do_not_add_lines_to_a_files_results(run, tmp_path, lines):
    (tmp_path / "in").write_text("The end.\n" * lines)
    output = run("generate", "-i", "in", "-m", GPT2, "--max-tokens", "3")
    assert "\\n" in output
    assert output.count("\n") == lines


def test_whole_reads_the_input_as_one_text(run):
    expected = heedful.score("One line.\nAnother.", model=loaded(GPT2)).perplexity
    assert run("score", "-m", GPT2, "--whole", stdin="One line.\nAnother.\n") == f"{expected:.3f}\n"


def test_pairs_come_from_two_arguments_or_a_line_with_a_tab(run):
    output = run("classify", "--pairs", "Dull.", "Bad.")
    assert output == run("classify", "--pairs", stdin="Dull.\tBad.\n")
    assert output.count("\n") == 1


@pytest.mark.parametrize("texts", [[], ["a cat", "", "a dog"]])
def test_vectors_are_written_as_a_numpy_array(run, texts):
    run("embed", "-o", "vectors.npy", stdin="".join(f"{text}\n" for text in texts))
    np.testing.assert_array_equal(
        np.load("vectors.npy"), heedful.embed(texts, model=loaded("embed"))
    )


def test_the_name_of_the_output_decides_its_form(run, tmp_path):
    run("embed", "a cat", "a dog", "-o", "vectors.csv")
    expected = heedful.embed(["a cat", "a dog"], model=loaded("embed"))
    np.testing.assert_array_equal(np.loadtxt("vectors.csv", np.float32, delimiter=","), expected)
    run("classify", "A joy.", "-o", "labels.jsonl")
    assert (tmp_path / "labels.jsonl").read_text() == run("classify", "A joy.", "--json")


def test_a_file_can_be_translated_in_place(run, tmp_path):
    (tmp_path / "text").write_text("Yes\nNo\n")
    run("translate", "-i", "text", "-o", "text", "--to", "de")
    assert (tmp_path / "text").read_text() == "Ja\nNein\n"


def test_a_failed_job_keeps_the_old_output_and_its_own_finished_part(run, tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(SystemExit, match="Item 2"):
        run("fill", "-o", "out", stdin="A [MASK].\nNo mask.\n")
    assert (tmp_path / "out").read_text() == "old"
    assert (tmp_path / "out.partial").read_text().count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["translate", "Hello"], "--to de"),
        (["classify", "-i", "absent"], "Cannot read absent"),
        (["classify", "a", "-i", "absent"], "not both"),
        (["classify", "a", "-o", "absent/out"], "Cannot write"),
        (["classify", "--pairs", "a\tb\tc"], "Line 1 has 2 tabs"),
        (["generate", "a", "-m", GPT2, "--top-p", "0.5"], "top_p cannot act"),
        (["generate", "a", "-m", GPT2, "--batch-size", "0"], "batch_size"),
        (["answer", "Who?"], "--context"),
        (["embed", "a", "-o", "a.npy", "--json"], "--json"),
    ],
)
def test_a_mistake_ends_the_command_with_one_plain_message(run, arguments, message):
    with pytest.raises(SystemExit, match=f"^heedful: .*{message}.*$"):
        run(*arguments)


def test_a_full_disk_behind_standard_output_is_a_plain_message(run, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="output: No space left"):
        output = SimpleNamespace(buffer=SimpleNamespace(write=full), flush=lambda: None)
        patch.setattr(sys, "stdout", output)
        run("info", "gpt2")


@pytest.mark.parametrize(
    ("arguments", "fails"),
    [(["--help"], False), (["translate", "--help"], False), (["classify", "--jsno"], True)],
)
def test_help_and_mistyped_options_do_not_import_pytorch(arguments, fails):
    result = process("-X", "importtime", "-m", "heedful", *arguments)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert bool(result.returncode) == fails
    assert "cyclopts" in imported
    assert not imported & {"torch", "numba"}


def test_a_pipe_gets_only_results_whatever_the_locale_and_without_transformers(tmp_path):
    small_checkpoint(tmp_path, id2label={"0": "süß", "1": "süß"})
    script = "import sys; sys.modules['transformers'] = None; from heedful.cli import main; main()"
    plain = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    result = process("-c", script, "classify", "-m", tmp_path, input="good 猫\nbad\n", env=plain)
    assert (result.returncode, result.stdout, result.stderr) == (0, "süß\t1.0000\n" * 2, "")
