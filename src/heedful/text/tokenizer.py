"""Text to token ids and back. Whatever a text spells, it never becomes a control token."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from heedful.errors import HeedfulError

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
        return (self.single if len(texts) == 1 else self.pair).fill(*texts)

    def encode_controls(self, text: str) -> list[int]:
        """`encode` for trusted text, in which a control token's spelling stands for that token."""
        spellings = "|".join(map(re.escape, sorted(self.controls, key=len, reverse=True)))
        ids = []
        for part in re.split(f"({spellings})", text) if spellings else [text]:
            ids += [self.controls[part]] if part in self.controls else self.encode(part)
        return ids


class Subwords(Tokenizer):
    """WordPiece, byte-level BPE or Unigram, through the `tokenizers` library."""

    limit: int | None = None  # the size of the model's vocabulary, which added words may exceed

    def __init__(self, backend: Any, unknown: str | None = None, mask: str | None = None) -> None:
        from tokenizers import Regex, models, pre_tokenizers

        backend.no_padding()
        backend.no_truncation()
        added = backend.get_added_tokens_decoder()
        self.controls = {token.content: index for index, token in added.items() if token.special}
        self.unknown, self.mask = self.controls.get(unknown or ""), self.controls.get(mask or "")
        self.backend, self._silent = backend, set(self.controls.values()) - {self.unknown}
        self.single, self.pair = self._template("a"), self._template("a", "b")
        backend.encode_special_tokens = True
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
        return self._encoding(text).ids

    def locate(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        encoding = self._encoding(text)
        return encoding.ids, encoding.offsets

    def _encoding(self, text: str) -> Any:
        encoding = self.backend.encode(text, add_special_tokens=False)
        if self.limit and (highest := max(encoding.ids, default=0)) >= self.limit:
            raise HeedfulError(
                f"The tokenizer knows {self.token(highest)!r}, but the model has no embedding for "
                "it. Check that the tokenizer's files belong to these weights."
            )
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
        return [self.unknown if index in self._silent else index for index in ids]

    def token(self, index: int) -> str | None:
        return self.pieces.get(index)

    def decode(self, ids: Ids) -> str:
        spoken = (index for index in ids if index not in self._silent)
        pieces = [UNKNOWN if index == self.unknown else self.token(index) or "" for index in spoken]
        return "".join(pieces).replace("▁", " ").removeprefix(" ")
