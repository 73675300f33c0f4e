"""Every example in the manual, the notebook and the help texts runs, in this process.

A page's examples run in order, in a folder of tiny files. Training stops after two steps and starts
from a shrunken base. What `torchrun` would start runs as one process; tests/training has more.
"""

import io
import os
import re
import shutil
import subprocess
import sys

import pytest
from torch.distributed import run as torchrun

import heedful
from heedful.cli import main
from tests.manual import samples
from tests.manual.pages import COMMANDS, PAGES, ROOT, blocks, help_examples, name_of
from tests.support import loaded

NOT_RUN = re.compile(r"(\.venv/bin/)?(python3?|pip|uv|pytest)\b|\.ci/")  # installs and benchmarks
MODELS = {  # for pages that use one without training it
    "en-de": "heedful train translate train.en train.de --out en-de",
    "fr-en": "heedful train translate train.fr train.en --out fr-en",
    "mood": "heedful train classify train.tsv --base distilbert/distilbert-base-uncased --out mood",
}
# Bash does the quoting, the patterns and the pipes, and hands over what the program would get.
CAPTURE = """
heedful() { cat > .input; printf '%s\\0' "$FUNCNAME" "$@" > .arguments; }
torchrun() { cat > .input; printf '%s\\0' "$FUNCNAME" "$@" > .arguments; }
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    (folder / "files").mkdir()
    samples.write_files(folder / "files")
    return folder


@pytest.fixture(autouse=True)
def workplace(store, tmp_path, monkeypatch):
    def brief(function):
        def call(*arguments, **options):
            options = {k: v for k, v in options.items() if k not in ("minutes", "epochs", "gflops")}
            if (name := options.get("base")) and not os.path.exists(name):
                small = store / name
                options["base"] = str(small) if small.exists() else samples.shrunk(name, small)
            if "preset" in options:
                options |= dict(width=32, heads=2, feed_forward=32, layers=1)
            return function(*arguments, **options | dict(steps=2, shard=None))

        return call

    def load(running, default):
        name = running.model or default
        fresh = heedful.load if os.path.exists(name) else loaded
        return fresh(name, precision=running.precision)

    monkeypatch.chdir(shutil.copytree(store / "files", tmp_path / "work"))
    monkeypatch.setattr("heedful.cli.options.Running.load", load)
    monkeypatch.setattr(sys, "stdin", sys.stdin)  # so that it is put back
    for name in ("train", "compare"):
        monkeypatch.setattr(heedful, name, brief(getattr(heedful, name)))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_a_pages_examples_run(page, store):
    run(blocks(page), store)


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples_that_fit_a_terminal_and_run(command, store):
    examples = help_examples(command)
    assert f"heedful {command}" in examples
    assert max(map(len, examples.splitlines())) <= 80
    run([("sh", examples)], store)


def test_an_example_that_is_wrong_fails(store):
    for example in [
        "heedful info gpt2 --jsno",
        "cat lost.txt | heedful embed",
        "pytest tests/lost",
    ]:
        with pytest.raises((SystemExit, subprocess.CalledProcessError, AssertionError)):
            run([("sh", example)], store)


def run(examples, store):
    everything, names = "\n".join(code for _, code in examples), {}
    for name, command in MODELS.items():
        first = re.search(rf"(--out |out=\"|[ \"]){name}(?![\w-])", everything)
        if first and "out" not in first[1]:
            if not (store / name).exists():
                shell(command)
                shutil.move(name, store)
            shutil.copytree(store / name, name)
    for language, code in examples:
        assert language in ("sh", "python", "python excerpt", "text"), f"Label this block:\n{code}"
        if language == "python":
            exec(code, names)
        elif language == "sh":
            for line in re.split(r"\n| && ", code.replace("\\\n", "")):
                shell(line.strip())


def shell(line):
    if NOT_RUN.match(line):
        for path in re.findall(r"(?<!\S)(?:benchmarks|tests|docs|\.ci)/\S+", line):
            assert (ROOT / path).exists(), line
        return
    script = CAPTURE + line.removeprefix(".venv/bin/")
    subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], input=b"", check=True)
    if not os.path.exists(".arguments"):
        return
    with open(".arguments", encoding="utf-8") as file, open(".input", "rb") as given:
        program, *arguments = file.read().split("\0")[:-1]
        sys.stdin = io.TextIOWrapper(io.BytesIO(given.read()))
    os.remove(".arguments")
    if program == "torchrun":
        launch = torchrun.parse_args(arguments)
        assert launch.module and launch.training_script == "heedful"
        arguments = launch.training_script_args
    print(f"$ {line}")
    main(arguments)
