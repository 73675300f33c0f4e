"""The pretext tasks as puzzles made from plain text. Training and evaluation pose the same ones.

Each has two steps. `cut` parts the sentences into records, once. `pose` hides something in a
record, anew for each epoch.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

import numpy as np
from numpy.random import Generator

from heedful.checkpoints.model import Model
from heedful.errors import HeedfulError
from heedful.evaluation.records import Record

Sentences = Iterable[list[int]]  # an empty one ends a document

ORDERS = ("swapped", "in order")
MASKED = 0.15  # of the tokens, wherever masked words are predicted
_GAPS = 0.3  # of a passage's sentences
_PREDICTED = 1 / 6  # of a passage's tokens: those that come last in its order


@dataclass(frozen=True)
class Pretext:
    cut: Callable[[Model, Sentences, int], Iterator[Record]]
    pose: Callable[[Model, Record, Generator], Record] = lambda _, record, __: record

    def records(self, model: Model, sentences: Iterable[str], context: int) -> Iterator[Record]:
        # With a space before each, no spelling tells which sentence began a line.
        encoded = ((model.tokenizer.encode(f" {s}") if s else [], s) for s in sentences)
        return self.cut(model, (ids for ids, text in encoded if ids or not text), context)


def mask_token(model: Model) -> int:
    if model.tokenizer.mask is None:
        raise HeedfulError(f"{model.name} has no mask token. Choose another model.")
    return model.tokenizer.mask


def _passages(sentences: Sentences, room: int, longest: int) -> Iterator[Record]:
    """As many sentences of a document as fit, with their ends in `rows`. Long ones are parted."""
    passage: list[list[int]] = []
    for sentence in chain(sentences, [[]]):
        for start in range(0, len(sentence) or 1, longest):
            part = sentence[start : start + longest]
            if passage and (not part or sum(map(len, passage)) + len(part) > room):
                yield Record(np.concatenate(passage), rows=[*accumulate(map(len, passage))])
                passage = []
            passage += [part] * bool(part)


def _neighbours(sentences: Sentences) -> Iterator[tuple[list[int], list[int]]]:
    return (pair for pair in pairwise(sentences) if all(pair))


def _written(model: Model, source: list[int], target: list[int], start: int, room: int) -> Record:
    """With teacher forcing. A target that is cut short loses its end token too."""
    wanted = model.tokenizer.wrap(target).ids[:room]
    return Record([start, *wanted[:-1]], wanted, source=model.tokenizer.wrap(source).ids)


# Sentence order (ALBERT, Lan et al. 2020)


def _cut_pairs(model: Model, sentences: Sentences, context: int) -> Iterator[Record]:
    room = (context - model.tokenizer.pair.overhead) // 2
    for first, second in _neighbours(sentences):
        yield Record(np.array(first[:room] + second[:room]), rows=[len(first[:room])])


def _swap(model: Model, pair: Record, random: Generator) -> Record:
    in_order = int(random.integers(2))
    both = np.split(pair.tokens, pair.rows)[:: 1 if in_order else -1]
    wrapped = model.tokenizer.wrap(*(ids.tolist() for ids in both))
    row = model.config.summary_row % len(wrapped.ids)
    return Record(np.array(wrapped.ids), [in_order], [row], segments=wrapped.segments)


# Gap sentences (PEGASUS, Zhang et al. 2020)


def _cut_passages(model: Model, sentences: Sentences, context: int) -> Iterator[Record]:
    room = context - model.tokenizer.single.overhead
    return (passage for passage in _passages(sentences, room, room // 2) if len(passage.rows) > 1)


def importance(sentences: Sequence[Sequence[int]]) -> list[float]:
    """ROUGE-1's F1, over tokens, between each sentence and the rest of the passage."""
    counts = [Counter(sentence) for sentence in sentences]
    whole: Counter[int] = sum(counts, Counter())
    shared = (sum(min(n, whole[token] - n) for token, n in own.items()) for own in counts)
    return [2 * n / whole.total() for n in shared]


def _open_gaps(model: Model, passage: Record, random: Generator) -> Record:
    """The sentences that best sum up the rest are taken out. Noise varies the choice."""
    sentences = [ids.tolist() for ids in np.split(passage.tokens, passage.rows[:-1])]
    scores = importance(sentences) * random.uniform(0.8, 1.2, len(sentences))
    gaps = sorted(np.argsort(-scores)[: max(1, round(_GAPS * len(sentences)))])
    target = [token for gap in gaps for token in sentences[gap]]
    for gap in gaps:  # Pegasus has a mask of its own for a sentence
        sentences[gap] = [model.tokenizer.controls.get("<mask_1>") or mask_token(model)]
    source = [token for sentence in sentences for token in sentence]
    return _written(model, source, target, model.start, model.config.context)


# Neighbouring sentences (skip-thought, Kiros et al. 2015)


def _cut_both_ways(model: Model, sentences: Sentences, context: int) -> Iterator[Record]:
    """One decoder writes the next sentence, or after the mask token the one before."""
    room = context - model.tokenizer.single.overhead
    for first, second in _neighbours(sentences):
        yield _written(model, first[:room], second, model.start, context)
        yield _written(model, second[:room], first, mask_token(model), context)


# Permutation (XLNet, Yang et al. 2019)


def _cut_text(model: Model, sentences: Sentences, context: int) -> Iterator[Record]:
    """With room for the query stream, which is packed behind the text."""
    room = int((context - model.tokenizer.single.overhead) / (1 + _PREDICTED))
    return (passage for passage in _passages(sentences, room, room) if len(passage.tokens) > 1)


def _permute(model: Model, passage: Record, random: Generator) -> Record:
    """Each target is asked for at its position, knowing only what comes earlier in the order."""
    wrapped, count = model.tokenizer.wrap(passage.tokens.tolist()), len(passage.tokens)
    asked = wrapped.starts[0] + random.permutation(count)[: max(1, int(_PREDICTED * count))]
    tokens, ranks = np.array(wrapped.ids), np.zeros(len(wrapped.ids), np.int64)
    ranks[asked] = 1 + np.arange(len(asked))
    positions = np.concatenate([np.arange(len(tokens)), asked])
    asking = np.arange(len(positions)) >= len(tokens)
    return Record(
        np.where(asking, mask_token(model), tokens[positions]),
        tokens[asked],
        np.flatnonzero(asking),
        order=np.stack([positions, ranks[positions], asking]),
    )


# Central words and their contexts (word2vec, Mikolov et al. 2013)


def _cut_words(model: Model, sentences: Sentences, context: int) -> Iterator[Record]:
    """Words that are too rare for the vocabulary are left out."""
    for passage in _passages(sentences, context, context):
        if len(known := passage.tokens[passage.tokens != model.tokenizer.unknown]) > 1:
            yield Record(known)


def _central_words(model: Model, passage: Record, random: Generator) -> Record:
    """Each word from those around it. The window shrinks at random, so near ones count more."""
    words, window = passage.tokens, model.settings["pretext"]["window"]
    offsets = np.delete(np.arange(-window, window + 1), window)
    places = np.arange(len(words))[:, None] + offsets  # [words, 2 × window]
    reach = random.integers(window, size=(len(words), 1)) + 1
    near = (abs(offsets) <= reach) & (places >= 0) & (places < len(words))
    return Record(words[places[near]], words, bags=near.sum(1))


def _context_words(model: Model, passage: Record, random: Generator) -> Record:
    """The same words, in pairs. Each of two near words is in the other's context."""
    bagged = _central_words(model, passage, random)
    targets = np.repeat(bagged.targets, bagged.bags)
    return Record(bagged.tokens, targets, bags=np.ones_like(targets))


PRETEXTS = {
    "sentence-order": Pretext(_cut_pairs, _swap),
    "gap-sentences": Pretext(_cut_passages, _open_gaps),
    "permutation": Pretext(_cut_text, _permute),
    "neighbours": Pretext(_cut_both_ways),
    "cbow": Pretext(_cut_words, _central_words),
    "skip-gram": Pretext(_cut_words, _context_words),
}
