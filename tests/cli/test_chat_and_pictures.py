"""The commands choose a model that suits a chat or a picture."""

import json
import shutil
from pathlib import Path

import pytest
import sklearn.datasets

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
