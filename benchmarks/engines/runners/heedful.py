"""Heedful, through its public functions and with its default batches."""

from typing import Any

import heedful
from benchmarks.engines.jobs import BEAM, SAMPLING, Job
from heedful import load


class Runner:
    def __init__(self, job: Job, weights: str) -> None:
        self.job = job
        self.model = load(weights, precision=job.precision, device="cpu", threads=job.threads)

    def _write(self, task: Any, texts: list[str], **options: Any) -> list[Any]:
        tokens = self.job.tokens
        return task(texts, model=self.model, min_tokens=tokens, max_tokens=tokens, **options)

    def generate(self, texts: list[str]) -> list[tuple[str, list[int]]]:
        options = SAMPLING | {"seed": 0} if self.job.sampling else {"temperature": 0}
        return [(r.text, [*r.token_ids]) for r in self._write(heedful.generate, texts, **options)]

    def summarize(self, texts: list[str]) -> list[str]:
        return [r.text for r in self._write(heedful.summarize, texts, beam=BEAM)]

    def translate(self, texts: list[str]) -> list[str]:
        return [r.text for r in heedful.translate(texts, model=self.model, to="de", beam=BEAM)]

    def score(self, texts: list[str]) -> list[Any]:
        return [r.logprobs for r in heedful.score(texts, model=self.model)]

    def classify(self, texts: list[str]) -> list[list[float]]:
        return [[*r.scores.values()] for r in heedful.classify(texts, model=self.model)]

    def tag(self, texts: list[str]) -> list[list[str]]:
        results = heedful.tag(texts, model=self.model, pretokenized=True)
        return [[word.label for word in result.words] for result in results]

    def embed(self, texts: list[str]) -> Any:
        return heedful.embed(texts, model=self.model)
