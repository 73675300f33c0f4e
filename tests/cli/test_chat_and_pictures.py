"""The commands choose a model that suits a chat or a picture."""

import io
import json
import shutil
from pathlib import Path

import pytest
import sklearn.datasets

from heedful.cli import main

PALACE = Path(sklearn.datasets.__file__).parent / "images" / "china.jpg"


def test_a_chat_is_answered_streamed_or_not(run):
    asked = "generate", "--chat", "What is the capital of France?", "--system", "Be brief."
    streamed = run(*asked, "--max-tokens", "10")
    assert "Paris" in streamed
    assert json.loads(run(*asked, "--max-tokens", "10", "--json"))["text"] + "\n" == streamed


def test_a_photo_is_classified_as_an_input_file_or_an_argument(run):
    shutil.copy(PALACE, "My photo.JPG")
    assert run("classify", "-i", "My photo.JPG").startswith("palace\t")
    assert run("classify", "My photo.JPG").startswith("palace\t")


def test_a_mistyped_picture_is_not_classified_as_a_text(run, capsys):
    with pytest.raises(SystemExit) as stopped:
        run("classify", "phtoo.jpg")
    assert "No such file" in capsys.readouterr().err + str(stopped.value)


def test_typed_lines_are_one_conversation_and_piped_lines_are_not(run, monkeypatch, capsys):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    lines, asked = (
        "My name is Ada.\nWhat is my name?\n",
        ("generate", "--chat", "--max-tokens", "12"),
    )
    assert "Ada" not in run(*asked, stdin=lines).splitlines()[-1]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(Terminal(lines.encode())))
    main(asked)
    assert "Ada" in capsys.readouterr().out.splitlines()[-1]


def test_a_folder_gives_each_picture_with_its_path(run):
    Path("trip/day 2").mkdir(parents=True)
    shutil.copy(PALACE, "trip/day 2/é.jpeg")
    for clutter in ("._é.jpeg", "Thumbs.db"):
        Path("trip", clutter).write_text("?")
    label, _, path = run("classify", "trip").split("\t")
    assert (label, Path(path.strip())) == ("palace", Path("trip/day 2/é.jpeg"))
    assert json.loads(run("classify", "-i", "trip", "--json"))["path"] == path.strip()
    assert run("classify", stdin=path).startswith("palace\t")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["empty/"], "no pictures"), (["a.jpg", "Thumbs.db"], "Thumbs.db"), (["b.heic"], "HEIC")],
)
def test_what_is_no_picture_is_not_classified_as_a_text(run, arguments, named):
    Path("empty").mkdir()
    shutil.copy(PALACE, "a.jpg")
    for name in ("Thumbs.db", "b.heic"):
        Path(name).write_text("?")
    with pytest.raises(SystemExit, match=named):
        run("classify", *arguments)
