"""What the C++ engines leave to their caller: tokenizing, batching, and an encoder's tasks."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from benchmarks.engines.jobs import Job


class Peer:
    def __init__(self, job: Job, weights: str, workers: int = 1, batch_tokens: int = 0) -> None:
        self.job, self.workers, self.batch_tokens = job, workers, batch_tokens
        self.tokenizer = Tokenizer.from_file(str(Path(weights, "tokenizer.json")))
        self.config = json.loads(Path(weights, "checkpoint.json").read_text())

    def encode(self, texts: list[str]) -> list[Encoding]:
        return self.tokenizer.encode_batch([self.job.prefix + text for text in texts])

    def with_text(self, sequences: list[list[int]]) -> list[tuple[str, list[int]]]:
        return [(self.tokenizer.decode(ids), ids) for ids in sequences]

    def forward(self, batch: list[list[int]]) -> np.ndarray:
        """The encoder and its head, if it has one: [texts, labels] or [texts, length, *]."""
        raise NotImplementedError

    def classify(self, texts: list[str]) -> list[list[float]]:
        scores = np.exp(self._read(self.encode(texts)))
        return (scores / scores.sum(1, keepdims=True)).tolist()

    def embed(self, texts: list[str]) -> np.ndarray:
        encoded = self.encode(texts)
        states = zip(self._read(encoded), encoded, strict=True)
        vectors = np.stack([x[: len(encoding)].sum(0) for x, encoding in states])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def tag(self, texts: list[str]) -> list[list[str]]:
        sentences, results = [text.split() for text in texts], []
        encoded = self.tokenizer.encode_batch(sentences, is_pretokenized=True)
        for words, encoding, logits in zip(sentences, encoded, self._read(encoded), strict=True):
            best, spans = logits.argmax(1), map(encoding.word_to_tokens, range(len(words)))
            results.append([self.config["id2label"][str(best[s[0]])] if s else "O" for s in spans])
        return results

    def _read(self, encoded: list[Encoding]) -> list[Any]:
        ids = [encoding.ids for encoding in encoded]
        batches = list(by_length([*map(len, ids)], self.batch_tokens))
        with ThreadPoolExecutor(self.workers) as pool:
            outputs = pool.map(lambda batch: self.forward([ids[i] for i in batch]), batches)
            return in_order(batches, outputs)


def by_length(lengths: list[int], tokens: int) -> Iterator[list[int]]:
    """The indices of texts of like length, in batches of at most `tokens` with their padding."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    while order:
        count = max(1, tokens // lengths[order[0]])
        yield order[:count]
        order = order[count:]


def in_order(batches: list[list[int]], outputs: Any) -> list[Any]:
    found = {}
    for batch, output in zip(batches, outputs, strict=True):
        found |= zip(batch, output, strict=True)
    return [found[index] for index in range(len(found))]
