"""One pass over the training data, to learn its size and labels and to set some of it aside."""

import hashlib
import heapq
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from heedful.errors import HeedfulError
from heedful.training.objectives import Objective

_MOST_EXAMPLES, _MOST_CHARACTERS = 1100, 200_000  # for validation, which is done many times
_SAMPLE_CHARACTERS = 20_000_000  # to learn a tokenizer from


class Survey:
    """`read` gives the examples anew each time, since they need not fit in memory."""

    def __init__(
        self,
        objective: type[Objective],
        read: Callable[[], Iterator[Any]],
        valid: Iterator[Any] | None,
    ) -> None:
        self._objective, self._read = objective, read
        self.count = self.characters = self.digest = 0
        self.labels: dict[str, int] = {}
        keys = heapq.nsmallest(_MOST_EXAMPLES, self._tally(read()))
        if not self.characters:
            raise HeedfulError("The training data holds no text.")
        # What is set aside: keys up to this one, or the text from this character on.
        self._last_key, self._first_character = b"", self.characters + 1
        if valid is None and objective.running_text:
            self._first_character = self.characters - min(_MOST_CHARACTERS, self.characters // 10)
        elif valid is None:
            self._last_key = keys[min(1000, max(1, self.count // 10)) - 1]
        self.valid = self._few(valid or (example for example, held in self._marked() if held))
        if not self.valid or next(self.training(), None) is None:
            raise HeedfulError("There is too little data to both train and validate.")
        for example in self.valid:
            self.labels |= {x: 0 for x in objective.labels(example) if x not in self.labels}

    def training(self) -> Iterator[Any]:
        return (example for example, held in self._marked() if not held)

    def sample(self) -> Iterator[Any]:
        """Training examples from all over the data."""
        return islice(self.training(), 0, None, 1 + self.characters // _SAMPLE_CHARACTERS)

    def _tally(self, examples: Iterable[Any]) -> Iterator[bytes]:
        for example in examples:
            self.count += 1
            self.characters += sum(map(len, self._objective.texts(example)))
            labels = self._objective.labels(example)
            self.digest = zlib.crc32(
                "\0".join([*self._objective.texts(example), *labels]).encode(), self.digest
            )
            for label in labels:
                self.labels[label] = self.labels.get(label, 0) + 1
            yield self._key(example)

    def _key(self, example: Any) -> bytes:
        """Random but fixed, and equal for repeats, so that none is on both sides of the split."""
        return hashlib.blake2b(self._objective.texts(example)[0].encode(), digest_size=8).digest()

    def _marked(self) -> Iterator[tuple[Any, bool]]:
        seen = 0
        for example in self._read():
            seen += sum(map(len, self._objective.texts(example)))
            early = bool(self._last_key) and self._key(example) <= self._last_key
            yield example, early or seen > self._first_character

    def _few(self, examples: Iterable[Any]) -> list[Any]:
        if not self._objective.running_text:
            return heapq.nsmallest(_MOST_EXAMPLES, examples, key=self._key)
        lines, seen = [], 0
        for line in examples:
            lines.append(line)
            if (seen := seen + len(line.text)) > _MOST_CHARACTERS:
                break
        return lines
