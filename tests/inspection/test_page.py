"""The page as a file, and the command that writes it. test_browser.py opens it."""

import gzip
import io

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import heedful
from heedful.cli import main
from heedful.inspection.numbers import ALPHABET, pack, pack_whole
from tests.support import GPT2, loaded


def read(packed):
    """The format, read apart from the code that writes it."""
    (rows, columns), digits, text = packed["shape"], packed["digits"], packed["text"]
    bounds = packed["bounds"]
    low, high = read(bounds) if isinstance(bounds, dict) else bounds
    codes = [
        sum(
            ALPHABET.index(c) * 91**p
            for p, c in enumerate(text[i * digits : (i + 1) * digits][::-1])
        )
        for i in range(rows * columns)
    ]
    share = torch.tensor(codes, dtype=torch.float64).view(rows, columns) / (91**digits - 1 or 1)
    return low + share * (high - low)


@given(st.integers(0, 999), st.integers(1, 3), st.booleans(), st.sampled_from([0, 1e-6, 1, 1e5]))
def test_packed_numbers_are_within_the_error_that_they_state(seed, digits, by_column, size):
    generator = torch.Generator().manual_seed(seed)
    matrix = size * torch.randn(1 + seed % 7, 1 + seed % 5, generator=generator)
    packed = pack(matrix, digits, by_column).json
    assert (read(packed) - matrix).abs().max() <= packed["error"] + 1e-12 * size
    assert packed["error"] <= 10 * size / 91 ** min(digits, 2 if by_column else 3)


@given(st.lists(st.integers(0, 300_000), min_size=1, max_size=5))
def test_whole_numbers_are_packed_exactly(numbers):
    assert read(pack_whole(torch.tensor([numbers]))).round().tolist() == [numbers]


def test_bert_on_twenty_tokens_takes_under_two_megabytes():
    text = "The old man went up the stairs every day, but no ship came to the bay any more at all."
    trace = heedful.inspect(text, model=loaded("fill"))
    assert len(trace.tokens) >= 22
    assert len(trace.html().encode()) < 2e6


def test_a_page_does_not_tell_where_its_model_lies(translator):
    assert translator().name not in heedful.inspect("cat", model=translator()).html()


def test_the_command_writes_the_same_page_and_replaces_none_unasked(
    translator, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    options = ["--model", translator().name, "--layers", "1", "--silence", "cross.1.0,encoder.0.1"]
    (tmp_path / "attention.html").write_text("mine")
    (tmp_path / "text.gz").write_bytes(gzip.compress(b"\xef\xbb\xbfcat dog\r\n"))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"cat dog\n")))
    main(["inspect", "cat dog", *options])
    main(["inspect", "-i", "text.gz", "-o", "file.html", *options])
    main(["inspect", "-o", "piped.html", *options])
    silence = [("cross", 1, 0), ("encoder", 0, 1)]
    page = heedful.inspect("cat dog", model=translator(), layers=[1], silence=silence).html()
    for name in ("attention-2.html", "file.html", "piped.html"):
        assert (tmp_path / name).read_text("utf-8") == page
    assert (tmp_path / "attention.html").read_text() == "mine"


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["a", "b", "c"], "one text"),
        (["-i", "missing.txt"], "no file"),
        (["-i", "text.txt", "-o", "text.txt"], "overwrite its input"),
        (["a", "-o", "photo.jpg"], "End its name in .html"),
        (["a", "--layers", "3-1"], "0,4-6"),
        (["-i", "photo.jpg", "--model", GPT2], "not pictures"),
        (["a", "--model", GPT2, "-o", "nowhere/page.html"], "Cannot write"),
    ],
)
def test_the_command_refuses_mistakes(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("text.txt", "photo.jpg"):
        (tmp_path / name).write_text("cat")
    with pytest.raises(SystemExit, match=message):
        main(["inspect", *arguments])
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["cat", "cat"]
