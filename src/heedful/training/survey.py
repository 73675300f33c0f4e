"""One pass over the training data, to learn its size and labels and to set some of it aside."""

import hashlib
import heapq
import zlib
from collections import Counter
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
        self.labels: Counter[str] = Counter()
        groups = self._tally(read())
        if not self.characters:
            raise HeedfulError("The training data holds no text.")
        # What is set aside: the examples with these keys, or the text from this character on.
        self._keys: set[bytes] = set()
        self._first_character = self.characters + 1
        if valid is None and objective.running_text:
            self._first_character = self.characters - min(_MOST_CHARACTERS, self.characters // 10)
        elif valid is None:
            room = min(1000, max(1, self.count // 10))
            for key in sorted(groups):
                if groups[key] <= room:
                    self._keys.add(key)
                    room -= groups[key]
            self._keys = self._keys or {min(groups, key=groups.__getitem__)}
        self.valid = self._few(valid or (example for example, held in self._marked() if held))
        if not self.valid or next(self.training(), None) is None:
            raise HeedfulError("There is too little data to both train and validate.")
        for example in self.valid:
            self._digest(example)

    def training(self) -> Iterator[Any]:
        return (example for example, held in self._marked() if not held)

    def sample(self) -> Iterator[Any]:
        """Training examples from all over the data."""
        return islice(self.training(), 0, None, 1 + self.characters // _SAMPLE_CHARACTERS)

    def _tally(self, examples: Iterable[Any]) -> Counter[bytes]:
        """Returns how many examples have each of the lowest keys."""
        groups: Counter[bytes] = Counter()
        ceiling = b"\xff" * 9
        for example in examples:
            self.count += 1
            self.characters += sum(map(len, self._objective.texts(example)))
            self.labels.update(self._objective.labels(example))
            self._digest(example)
            if not self._objective.running_text and (key := self._key(example)) < ceiling:
                groups[key] += 1
            if len(groups) > 8 * _MOST_EXAMPLES:
                ceiling = sorted(groups)[2 * _MOST_EXAMPLES]
                groups = Counter({key: n for key, n in groups.items() if key < ceiling})
        return groups

    def _digest(self, example: Any) -> None:
        parts = [*self._objective.texts(example), *self._objective.labels(example)]
        self.digest = zlib.crc32("\0".join(parts).encode(), self.digest)

    def _key(self, example: Any) -> bytes:
        """Random but fixed, and equal for repeats, so that none is on both sides of the split."""
        return hashlib.blake2b(self._objective.texts(example)[0].encode(), digest_size=8).digest()

    def _marked(self) -> Iterator[tuple[Any, bool]]:
        seen = 0
        for example in self._read():
            seen += sum(map(len, self._objective.texts(example)))
            early = bool(self._keys) and self._key(example) in self._keys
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
