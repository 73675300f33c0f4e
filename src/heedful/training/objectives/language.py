"""Learning from plain text: the next token, or masked words."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from heedful.checkpoints.model import Model
from heedful.data.examples import Columns, read_passages
from heedful.errors import HeedfulError
from heedful.evaluation.puzzles import MASKED, mask_token
from heedful.evaluation.records import Record
from heedful.tasks.generate import generate
from heedful.text.batches import batches
from heedful.training.corpus import Corpus
from heedful.training.objectives.objective import Objective, Seed

# Lines are read in pieces, so that validation can split off the end of a long one.
_PIECE = re.compile(r".{1,200}(?=\s|\Z)|.{1,200}", re.DOTALL)


class Line(NamedTuple):
    text: str  # with its line break
    last: bool = False  # of a row in a table, after which a model should stop


class Text(Objective):
    running_text = True

    @staticmethod
    def read(paths: Sequence[Path], columns: Columns) -> Iterator[Line]:
        for text, is_row in read_passages(paths, columns):
            yield from map(Line, _PIECE.findall(text if is_row else text + "\n"))
            if is_row:
                yield Line("", last=True)

    @staticmethod
    def texts(example: Line) -> Sequence[str]:
        return [example.text]


class NextToken(Text):
    head = "generate"
    stacks = ("decoder",)
    context = 256

    def records(self, examples: Iterable[Line]) -> Iterator[Record]:
        """Blocks of one context and the token after it, with which the next block begins."""
        waiting: list[int] = []
        for lines in batches(examples, lambda line: len(line.text), 2**14):
            waiting += self._encode(lines)
            whole = max(0, len(waiting) - 1) // self.window * self.window
            yield from (
                Record(waiting[i : i + self.window + 1]) for i in range(0, whole, self.window)
            )
            del waiting[:whole]
        if len(waiting) > 1:
            yield Record(waiting)

    def _encode(self, lines: Sequence[Line]) -> Iterator[int]:
        ends, first = self.model.generation["eos_token_id"], 0
        for index, line in enumerate(lines, 1):
            if line.last or index == len(lines):
                yield from self.tokenizer.encode("".join(text for text, _ in lines[first:index]))
                if line.last:  # the next row begins as a prompt will
                    empty = self.tokenizer.wrap([])
                    yield from (int(np.ravel(ends)[0]), *empty.ids[: empty.starts[0]])
                first = index

    def draw(self, corpus: Corpus, index: int, seed: Seed | None) -> Record:
        """Each epoch cuts the text in other places."""
        tokens = corpus[index].tokens
        if seed is not None and 0 < index < len(corpus) - 1:
            shift = hash(seed[:2]) % self.window
            both = np.concatenate([tokens[:-1], corpus[index + 1].tokens])
            tokens = both[shift : shift + self.window + 1]
        return Record(tokens[:-1], tokens[1:])

    def samples(self, examples: Sequence[Line]) -> list[tuple[str, str]]:
        start = next((line.text for line in examples if line.text.strip()), "")
        prompt = self.tokenizer.decode(self.tokenizer.encode(start)[: min(16, self.window // 4)])
        limit = min(48, self.window // 2)
        return [
            (
                prompt,
                generate(prompt, model=self.model, temperature=0.8, seed=0, max_tokens=limit).text,
            )
        ]


class MaskedWords(Text):
    """Devlin et al. 2019. Masks are drawn anew each epoch, as in RoBERTa."""

    head = "fill"
    context = 128

    def records(self, examples: Iterable[Line]) -> Iterator[Record]:
        """Passages of whole lines. `follows` says that one continues the last one's document."""
        mask_token(self.model)
        if self.model.config.positions == "xl":
            raise HeedfulError(f"{self.model.name} knows no masks. Its task is permutation.")
        paired = self.plan["next_sentence"]
        room = self.window - (self.tokenizer.pair if paired else self.tokenizer.single).overhead
        room //= 1 + paired
        passage: list[int] = []
        continues = False
        for line in examples:
            ids = (
                self.tokenizer.encode(" " * bool(passage) + line.text.strip())
                if line.text.strip()
                else []
            )
            if passage and (not ids or len(passage) + len(ids) > room):
                yield Record(passage, follows=[continues])
                passage, continues = [], True
            passage += ids
            while len(passage) > room:
                yield Record(passage[:room], follows=[continues])
                passage, continues = passage[room:], True
            continues &= bool(ids)  # a blank line ends a document
        if passage:
            yield Record(passage, follows=[continues])

    def draw(self, corpus: Corpus, index: int, seed: Seed | None) -> Record:
        random, passages, follows = np.random.default_rng(seed or index), [corpus[index].tokens], []
        if self.plan["next_sentence"]:
            second = index if corpus[index].follows[0] else (index + 1) % len(corpus)
            first = second - 1 if second else 0
            if random.random() < 0.5:
                second = int(random.integers(len(corpus)))
            follows = [second == first + 1 and corpus[second].follows[0]]
            passages = [corpus[first].tokens, corpus[second].tokens]
        wrapped = self.tokenizer.wrap(*(ids.tolist() for ids in passages))
        places = zip(wrapped.starts, passages, strict=True)
        words = np.concatenate([start + np.arange(len(ids)) for start, ids in places])
        record = Record(wrapped.ids, segments=wrapped.segments, follows=follows)
        return masked(self.model, record, words, random)


def masked(model: Model, record: Record, words: Any, random: np.random.Generator) -> Record:
    """15% of the rows `words` become targets: most masked, some replaced, and some left alone."""
    rows = np.sort(random.choice(words, max(1, round(MASKED * len(words))), replace=False))
    tokens, chance = np.array(record.tokens), random.random(len(rows))
    targets, others = tokens[rows], random.integers(model.config.vocabulary, size=len(rows))
    tokens[rows] = np.select([chance < 0.8, chance < 0.9], [mask_token(model), others], targets)
    return record._replace(tokens=tokens, targets=targets, rows=rows)
