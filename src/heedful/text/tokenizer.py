"""Text to token ids and back. Whatever a text spells, it never becomes a control token."""

import copy
import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import regex

from heedful.errors import HeedfulError
from heedful.text.chat import ChatTemplate, Message
from heedful.text.lexicon import by_word, lexicon_for
from heedful.text.portions import portions

Ids = Sequence[int]
UNKNOWN = "\ufffd"  # how the unknown token reads in output


@dataclass(frozen=True)
class Input:
    """What a model reads: one text or two, between control tokens."""

    ids: list[int]
    segments: list[int]
    starts: list[int]  # where each text begins in `ids`


@dataclass(frozen=True)
class Template:
    """Control tokens and texts in order, each with its segment. None stands for a text."""

    parts: tuple[tuple[int | None, int], ...]

    @property
    def overhead(self) -> int:
        return sum(token is not None for token, _ in self.parts)

    def fill(self, *texts: Ids) -> Input:
        result = Input([], [], [])
        for token, segment in self.parts:
            ids = [token] if token is not None else texts[len(result.starts)]
            if token is None:
                result.starts.append(len(result.ids))
            result.ids.extend(ids)
            result.segments.extend([segment] * len(ids))
        return result


class Tokenizer(ABC):
    single: Template
    pair: Template
    controls: dict[str, int]  # by spelling
    unknown: int | None
    mask: int | None = None
    chat: ChatTemplate | None = None
    limit: int | None = None  # the size of the model's vocabulary, which added words may exceed

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """The text's own tokens, without the control tokens that `wrap` adds."""

    @abstractmethod
    def decode(self, ids: Ids) -> str:
        """The text of these tokens, leaving out control tokens."""

    @abstractmethod
    def token(self, index: int) -> str | None:
        """A token as the vocabulary spells it."""

    def locate(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """`encode`, and the slice of the text that each token comes from."""
        raise HeedfulError("This model's tokenizer cannot tell where its tokens are in the text.")

    def wrap(self, *texts: Ids) -> Input:
        """Put the model's control tokens around one encoded text or a pair."""
        wrapped = (self.single if len(texts) == 1 else self.pair).fill(*texts)
        self._embedded(wrapped.ids)
        return wrapped

    def _embedded(self, ids: list[int]) -> list[int]:
        if self.limit and (highest := max(ids, default=0)) >= self.limit:
            raise HeedfulError(
                f"The tokenizer knows {self.token(highest)!r}, but the model has no embedding for "
                "it. Check that the tokenizer's files belong to these weights."
            )
        return ids

    def encode_controls(self, text: str) -> list[int]:
        """`encode` for trusted text, in which a control token's spelling stands for that token."""
        return list(self._obey(text, {}))

    def encode_chat(self, messages: Sequence[Message]) -> list[int]:
        """A conversation in its template. Only the template's own control tokens are obeyed.

        While the template runs, a stand-in takes the place of each character of a message at which
        a control token's spelling begins, even one that the next message would have to complete.
        """
        assert self.chat is not None
        used = set(self.chat.source).union(*(message["content"] for message in messages))
        unused = (c for c in map(chr, count(0xF0000)) if c not in used)  # for private use
        stand_ins = dict(zip({spelling[0] for spelling in self.controls}, unused, strict=False))

        def disguised(message: Message) -> Message:
            text = list(message["content"])
            found = self._spellings.finditer("".join(text).rstrip(), overlapped=True, partial=True)
            for match in found:
                if match.group():
                    text[match.start()] = stand_ins[match.group()[0]]
            return {**message, "content": "".join(text)}

        rendered = self.chat.render([disguised(message) for message in messages])
        return list(self._obey(rendered, {ord(new): old for old, new in stand_ins.items()}))

    @functools.cached_property
    def _spellings(self) -> regex.Pattern[str]:
        longest_first = sorted(self.controls, key=len, reverse=True)
        return regex.compile(f"({'|'.join(map(regex.escape, longest_first)) or '(?!)'})")

    def _obey(self, text: str, restore: dict[int, str]) -> Iterator[int]:
        parts = [None, *self._spellings.split(text), None]  # control tokens and texts by turns
        for before, part, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            yield from self._between(before, (part or "").translate(restore), after)
            if after:
                yield self.controls[after]

    def _between(self, before: str | None, text: str, after: str | None) -> list[int]:
        """`encode` for a text that stands between these control tokens."""
        return self.encode(text)


class Subwords(Tokenizer):
    """WordPiece, byte-level BPE or Unigram, through the `tokenizers` library."""

    def __init__(self, backend: Any, unknown: str | None = None, mask: str | None = None) -> None:
        from tokenizers import Regex, models, pre_tokenizers

        backend.no_padding()
        backend.no_truncation()
        added = backend.get_added_tokens_decoder()
        self.controls = {token.content: index for index, token in added.items() if token.special}
        self._added = {token.content: token for token in added.values()}
        self.unknown, self.mask = self.controls.get(unknown or ""), self.controls.get(mask or "")
        self.backend, self._silent = backend, set(self.controls.values()) - {self.unknown}
        self.single, self.pair = self._template("a"), self._template("a", "b")
        backend.encode_special_tokens, self._lexicon = True, lexicon_for(backend)
        if isinstance(backend.model, models.Unigram) and self.controls:
            # Unigram would find them again among its ordinary pieces, unless they are cut in two.
            cuts = "|".join(f"{re.escape(c[0])}(?={re.escape(c[1:])})" for c in self.controls)
            cut = pre_tokenizers.Split(Regex(cuts), "merged_with_previous")
            steps = [backend.pre_tokenizer, cut] if backend.pre_tokenizer else [cut]
            backend.pre_tokenizer = pre_tokenizers.Sequence(steps)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.backend.encode_special_tokens = True  # the library forgets this when it is copied

    def _template(self, *samples: str) -> Template:
        from tokenizers import Encoding

        texts = [Encoding() for _ in samples]
        for text, sample in zip(texts, samples, strict=True):
            text.pad(1, pad_id=_PLACEHOLDER, pad_token=sample)
        wrapped = self.backend.post_process(*texts)
        ids = [None if index == _PLACEHOLDER else index for index in wrapped.ids]
        return Template(tuple(zip(ids, wrapped.type_ids, strict=True)))

    def encode(self, text: str) -> list[int]:
        ids = []
        for _, part in portions(text, self._ids):
            ids += self._ids(part)
        return ids

    def locate(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        ids, offsets = [], []
        for start, part in portions(text, self._ids):
            encoding = self._encoding(part)
            ids += encoding.ids
            offsets += [(start + first, start + last) for first, last in encoding.offsets]
        return ids, offsets

    def _ids(self, text: str) -> list[int]:
        if self._lexicon is None:
            return self._encoding(text).ids
        return by_word(text, lambda word: self._encoding(word).ids, self._lexicon)

    def _between(self, before: str | None, text: str, after: str | None) -> list[int]:
        text = text.lstrip() if before and self._added[before].rstrip else text
        text = text.rstrip() if after and self._added[after].lstrip else text
        return (self._further_on if before and self._further_on else self).encode(text)

    @functools.cached_property
    def _further_on(self) -> "Subwords | None":
        """Llama's tokenizers put a space before the first word, but not after a control token."""
        if getattr(self.backend.pre_tokenizer, "prepend_scheme", None) != "first":
            return None
        other = copy.deepcopy(self)
        other.backend.pre_tokenizer.prepend_scheme = "never"
        return other

    def _encoding(self, text: str) -> Any:
        try:
            encoding = self.backend.encode(text, add_special_tokens=False)
        except Exception as error:  # the library has no class for its own
            if type(error) is not Exception:
                raise
            raise HeedfulError(f"The tokenizer's files are damaged: {error}.") from None
        self._embedded(encoding.ids)
        return encoding

    def token(self, index: int) -> str | None:
        return self.backend.id_to_token(index)

    def decode(self, ids: Ids) -> str:
        spoken = (index for index in ids if index not in self._silent)
        tokens = [UNKNOWN if index == self.unknown else self.token(index) or "" for index in spoken]
        decoder = self.backend.decoder
        return decoder.decode(tokens) if decoder else " ".join(tokens)


_PLACEHOLDER = 2**32 - 1


class SentencePieces(Tokenizer):
    """A SentencePiece model whose pieces are numbered by a separate vocabulary, as in Marian."""

    def __init__(self, processor: Any, vocabulary: dict[str, int], end: str, unknown: str) -> None:
        if not all(type(index) is int and 0 <= index < 2**31 for index in vocabulary.values()):
            raise ValueError("its vocabulary holds an id that is no token's")
        self.processor, self.vocabulary = processor, vocabulary
        self.pieces = {index: piece for piece, index in vocabulary.items()}
        self.controls = {
            piece: index
            for piece, index in vocabulary.items()
            if piece in (end, unknown, "<pad>") or re.fullmatch(">>.+<<", piece)  # a language
        }
        self.unknown: int = vocabulary[unknown]
        self._silent = set(self.controls.values()) - {self.unknown}
        self.single = Template(((None, 0), (vocabulary[end], 0)))
        self.pair = Template(((None, 0), *self.single.parts))

    def encode(self, text: str) -> list[int]:
        pieces = self.processor.encode(text, out_type=str)
        ids = [self.vocabulary.get(piece, self.unknown) for piece in pieces]
        return self._embedded([self.unknown if index in self._silent else index for index in ids])

    def token(self, index: int) -> str | None:
        return self.pieces.get(index)

    def decode(self, ids: Ids) -> str:
        spoken = (index for index in ids if index not in self._silent)
        pieces = [UNKNOWN if index == self.unknown else self.token(index) or "" for index in spoken]
        return "".join(pieces).replace("▁", " ").removeprefix(" ")
