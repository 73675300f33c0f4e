"""Remembering the tokens of words, which reads a corpus several times faster than the library."""

import re
from collections.abc import Callable
from typing import Any

_WORD = re.compile(r"\s*+\S*+(?:[^\S ]\s*+\S*+)*+")  # up to a space that follows a non-space
_WORDS, _LONGEST = 2**17, 32  # how many are remembered, and of how many characters

Lexicon = dict[str, list[int]]


def lexicon_for(backend: Any) -> Lexicon | None:
    """An empty one if a word's tokens cannot depend on its neighbours, as with GPT-2's rules."""
    from tokenizers import normalizers, pre_tokenizers

    apart = (
        isinstance(backend.pre_tokenizer, pre_tokenizers.ByteLevel)
        and backend.pre_tokenizer.use_regex
        and isinstance(backend.normalizer, normalizers.NFC | None)
        and all(token.special for token in backend.get_added_tokens_decoder().values())
    )
    return {} if apart else None


def by_word(text: str, encode: Callable[[str], list[int]], lexicon: Lexicon) -> list[int]:
    ids: list[int] = []
    for word in _WORD.findall(text):
        if (found := lexicon.get(word)) is None:
            found = encode(word)
            if len(lexicon) >= _WORDS:
                lexicon.clear()
            if len(word) <= _LONGEST:
                lexicon[word] = found
        ids += found
    return ids
