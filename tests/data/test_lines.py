import gzip
import io
import sys

import pytest

from heedful import HeedfulError
from heedful.data.lines import read_lines, read_parallel


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lines.txt"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("closed", [True, False])
def test_only_line_endings_end_a_line(path, ending, start, closed):
    lines = ["a\u2028b", "", " c\x85d ", "e\ff\vg\th"]
    path.write_bytes((start + ending.join(lines) + ending * closed).encode())
    assert list(read_lines(path)) == lines


def test_gzipped_files_are_read_and_a_cut_one_is_refused(tmp_path):
    path = tmp_path / "lines.gz"
    path.write_bytes(gzip.compress("é\nb\n".encode()))
    assert list(read_lines(path)) == ["é", "b"]
    path.write_bytes(path.read_bytes()[:-6])
    with pytest.raises(HeedfulError, match="Cannot read"):
        list(read_lines(path))


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1), ("utf-16-le", 2)])
def test_another_encoding_is_refused_until_it_is_named(path, encoding, line):
    path.write_bytes("tea\ncafé\n".encode(encoding))
    with pytest.raises(HeedfulError, match=f"Line {line} .*--encoding"):
        list(read_lines(path))
    assert list(read_lines(path, encoding)) == ["tea", "café"]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("before", [0, 1, 1638, 5000])
def test_the_first_line_that_is_not_text_is_named_wherever_it_lies(path, ending, before):
    for fault, named in ((b"caf\xe9", "is not utf-8"), (b"t\0e\0a\0", "has a NUL")):
        path.write_bytes(ending.join([*["thé".encode()] * before, fault, b"tea", fault]))
        with pytest.raises(HeedfulError, match=f"Line {before + 1} of .* {named}"):
            list(read_lines(path))


def test_a_missing_file_and_an_unknown_encoding_are_named(path):
    with pytest.raises(HeedfulError, match=r"lines\.txt: No such file"):
        list(read_lines(path))
    path.touch()
    with pytest.raises(HeedfulError, match="utf-9"):
        list(read_lines(path, "utf-9"))


def test_standard_input_is_read_lazily_and_left_open(monkeypatch):
    source = io.BytesIO(b"a line\n" * 100_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(source))
    assert next(read_lines(None)) == "a line"
    assert source.tell() < 300_000


def test_parallel_files_of_unequal_length_are_refused_with_both_counts(tmp_path, path):
    path.write_text("a\u2028b\nc\n", "utf-8")
    (tmp_path / "target").write_text("x\ny\n\n")  # as an editor may leave it
    assert list(read_parallel(path, tmp_path / "target")) == [("a\u2028b", "x"), ("c", "y")]
    (tmp_path / "target").write_text("x\ny\nz\n")
    with pytest.raises(HeedfulError, match=r"has 2 lines but .* has 3"):
        read_parallel(path, tmp_path / "target")
