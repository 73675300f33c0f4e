"""A long text in portions that give the same tokens as the whole.

The `tokenizers` library takes 200 bytes for each character that it holds, and slows as it grows.
"""

import re
from collections.abc import Callable, Iterator

_SIZE, _SEEN = 4096, 32  # characters in a portion, and on each side of a cut that is tried
_WORD_END = re.compile(
    r"(?<=[^\W_])[ ，。、](?=[^\W_])"
)  # a space, or what stands for one in Chinese


def portions(text: str, encode: Callable[[str], list[int]]) -> Iterator[tuple[int, str]]:
    """Each with its start. A word's end is cut only if the tokens around it stay as they were."""
    start = 0
    for place in range(_SIZE, len(text) - _SIZE // 2, _SIZE):
        if end := _WORD_END.search(text, place, place + _SIZE // 4):
            cut = end.start()
            left, right = text[cut - _SEEN : cut], text[cut : cut + _SEEN]
            if encode(left) + encode(right) == encode(left + right):
                yield start, text[start:cut]
                start = cut
    yield start, text[start:]
