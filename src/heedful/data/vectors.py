"""Word vectors in word2vec's text format: a word and its numbers on each line."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from heedful.data.cells import composed
from heedful.data.lines import read_lines
from heedful.errors import HeedfulError

Vector = NDArray[np.float32]


def write_vectors(path: Path, words: Sequence[str], vectors: Vector) -> None:
    """The first line gives the number of words and of dimensions."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        print(*vectors.shape, file=file)
        for word, vector in zip(words, vectors, strict=True):
            print(word, *(f"{x:.6g}" for x in vector.tolist()), file=file)


def read_vectors(path: Path) -> Iterator[tuple[str, Vector]]:
    """fastText's files are the same, and GloVe's only lack the first line."""
    promised, size, count = None, 0, 0
    for number, line in enumerate(read_lines(path), 1):
        # Only these part the fields: a word may hold a no-break space.
        fields = [field for field in line.replace("\t", " ").split(" ") if field]
        if not fields:
            continue
        if not size and len(fields) == 2 and all(x.isdecimal() and len(x) < 19 for x in fields):
            promised, size = map(int, fields)
            continue
        size = size or len(fields) - 1
        word, vector = _entry(fields, size)
        if vector is None:
            raise HeedfulError(
                f"Line {number} of {path} is not a word and {size or 'its'} numbers, with spaces "
                "between them and a point for decimals. Vectors are read in word2vec's text format."
            )
        count += 1
        yield composed(word), vector
    if not count:
        raise HeedfulError(f"{path} holds no vectors.")
    if promised not in (None, count):
        raise HeedfulError(
            f"The first line of {path} announces {promised} words, but it has {count}. If it was "
            "shortened on purpose, remove that line."
        )


def _entry(fields: list[str], size: int) -> tuple[str, Vector | None]:
    """A few of GloVe's words hold spaces, but those never end in a number."""
    word = fields[:-size]
    if not word or (len(word) > 1 and _numbers(word[-1:]) is not None):
        return "", None
    return " ".join(word), _numbers(fields[-size:])


def _numbers(fields: list[str]) -> Vector | None:
    try:
        with np.errstate(over="ignore"):
            values = np.array(fields, np.float32)
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None
