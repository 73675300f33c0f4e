"""Examples as token ids, written to disk once and memory-mapped, so that size is no limit."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heedful.evaluation.records import Record

_STORED = Record._fields.index("features") + 1  # the fields in a file, which stopped runs rely on


def bits(floats: Any) -> NDArray[np.int32]:
    return np.asarray(floats, np.float32).reshape(-1).view(np.int32)


class Corpus:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._ends = _mapped(path.with_suffix(".index"), np.int64).reshape(-1, _STORED)
        self._values = _mapped(path, np.int32)

    @classmethod
    def write(cls, path: Path, records: Iterable[Record]) -> "Corpus":
        with ExitStack() as stack:
            values, index = (
                stack.enter_context(p.open("wb")) for p in (path, path.with_suffix(".index"))
            )
            written = 0
            for record in records:
                ends = []
                for field in record[:_STORED]:
                    if len(field):
                        written += values.write(np.asarray(field, np.int32).tobytes()) // 4
                    ends.append(written)
                index.write(np.array(ends, np.int64).tobytes())
        return cls(path)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, index: int) -> Record:
        ends = self._ends[index].tolist()
        starts = [int(self._ends[index - 1, -1]) if index else 0, *ends[:-1]]
        return Record(*(self._values[start:end] for start, end in zip(starts, ends, strict=True)))

    def lengths(self, field: str) -> NDArray[np.int64]:
        column = Record._fields.index(field)
        if column:
            return self._ends[:, column] - self._ends[:, column - 1]
        return self._ends[:, 0] - np.concatenate([[0], self._ends[:-1, -1]])[: len(self)]

    def frequencies(self, vocabulary: int) -> NDArray[np.int64]:
        """How often each token occurs, in a corpus that stores nothing else."""
        parts = np.array_split(self._values, 1 + len(self._values) // 2**24)
        return np.sum([np.bincount(part, minlength=vocabulary) for part in parts], axis=0)


def _mapped(path: Path, dtype: Any) -> NDArray[Any]:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.zeros(0, dtype)
