import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.data.documents import read_documents
from heedful.data.examples import Columns

STORY = ["It rained all day long.", "The shop on the corner closed early.", "Nobody came!"]


def read(folder, *texts, suffix=".txt"):
    paths = [folder / f"{number}{suffix}" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, "utf-8", newline="")
    return list(read_documents(paths, Columns()))


@pytest.mark.parametrize(
    "text",
    [
        " ".join(STORY),
        "\r\n".join(STORY) + "\r\n",
        "\ufeff\n \n" + "  ".join(STORY) + "\n\n\n",
        *(textwrap.fill(" ".join(STORY), width) for width in (10, 23, 40)),
    ],
)
def test_sentences_are_the_same_however_the_lines_are_broken(tmp_path, text):
    assert read(tmp_path, text) == [*STORY, ""]


def test_blank_lines_rows_and_files_end_documents(tmp_path):
    wanted = ["One.", "Two.", "", "Three.", ""]
    assert read(tmp_path, "One.\nTwo.\n\nThree.") == read(tmp_path, "One. Two.", "Three.") == wanted
    assert read(tmp_path, '{"text": "One. Two."}\n{"text": "Three."}', suffix=".jsonl") == wanted


def test_text_without_punctuation_comes_in_short_parts(tmp_path):
    found = read(tmp_path, "word " * 2000)
    assert max(map(len, found)) <= 1000 and " ".join(found).split() == ["word"] * 2000


@given(st.text("aB .!\n\t猫。", max_size=60))
def test_no_character_is_lost(tmp_path_factory, text):
    found = read(tmp_path_factory.getbasetemp(), text)
    assert "".join("".join(found).split()) == "".join(text.split())
