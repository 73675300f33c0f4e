import numpy as np
import pytest

from heedful import HeedfulError
from heedful.data.vectors import read_vectors, write_vectors


def read(folder, text):
    (folder / "v.txt").write_text(text, "utf-8", newline="")
    return [(word, vector.tolist()) for word, vector in read_vectors(folder / "v.txt")]


@pytest.mark.parametrize(
    "text",
    [
        "2 2\ncafé 1 -0.5\n7 0 2e1\n",
        "\ufeff2 2\r\ncafe\u0301 1 -0.5 \r\n7 0 2e1 \r\n\r\n",
        "café\t1\t-0.5\n7\t0\t20",
    ],
)
def test_the_forms_of_word2vec_fasttext_and_glove_agree(tmp_path, text):
    assert read(tmp_path, text) == [("café", [1, -0.5]), ("7", [0, 20])]


def test_words_may_hold_spaces(tmp_path):
    found = read(tmp_path, "a 1 2\n. . . 3 4\n\xa0 5 6\n")
    assert [word for word, _ in found] == ["a", ". . .", "\xa0"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "no vectors"),
        ("3 2\na 1 2\n", "announces 3"),
        ("a 1 2\nb 1\n", "Line 2"),
        ("a 1 2\nb 1 2 3\n", "Line 2"),
        ("a 1 nan\n", "Line 1"),
        ("a 1,5 2,5\n", "Line 1"),
        ("word\n", "Line 1"),
    ],
)
def test_damage_is_refused_by_its_line(tmp_path, text, named):
    with pytest.raises(HeedfulError, match=named):
        read(tmp_path, text)


def test_what_is_written_is_read_back(tmp_path):
    table = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)
    write_vectors(tmp_path / "v.txt", ["猫", "12", "."], table)
    words, vectors = zip(*read_vectors(tmp_path / "v.txt"), strict=True)
    assert words == ("猫", "12", ".") and np.stack(vectors) == pytest.approx(table, rel=1e-5)
