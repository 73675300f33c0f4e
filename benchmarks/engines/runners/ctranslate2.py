"""CTranslate2. It sorts the texts of a call by length itself, except for an encoder."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from benchmarks.engines.jobs import BEAM, SAMPLING, Job
from benchmarks.engines.runners.peer import Peer

_KINDS = {
    **dict.fromkeys(("generate", "score"), ctranslate2.Generator),
    **dict.fromkeys(("translate", "summarize"), ctranslate2.Translator),
}


class Runner(Peer):
    def __init__(
        self, job: Job, weights: str, workers: int = 1, batch: int = 0, batch_tokens: int = 0
    ) -> None:
        super().__init__(job, weights, workers, batch_tokens)
        self.batch, head = batch, Path(weights, "head.npz")
        self.head = dict(np.load(head)) if head.exists() else {}
        # Loading leaves an OpenMP team with its thread. While that lives, there are more threads
        # than cores, so libgomp sleeps at every barrier and decoding is several times slower.
        with ThreadPoolExecutor(1) as passing:
            self.model = passing.submit(
                _KINDS.get(job.task, ctranslate2.Encoder),
                weights,
                compute_type=job.precision,
                inter_threads=workers,
                intra_threads=job.threads // workers,
            ).result()

    def _batches(self, texts: list[str]) -> tuple[list[list[str]], int]:
        """The tokens, and a batch size that leaves no worker idle."""
        share = -(-len(texts) // self.workers)
        tokens = [encoding.tokens for encoding in self.encode(texts)]
        return tokens, min(self.batch or share, share)

    def generate(self, texts: list[str]) -> list[tuple[str, list[int]]]:
        (prompts, size), options = self._batches(texts), {}
        if self.job.sampling:
            ctranslate2.set_random_seed(0)
            options = {f"sampling_{key.replace('_', '')}": x for key, x in SAMPLING.items()}
        results = self.model.generate_batch(
            prompts,
            max_batch_size=size,
            min_length=self.job.tokens,
            max_length=self.job.tokens,
            include_prompt_in_result=False,
            **options,
        )
        return self.with_text([result.sequences_ids[0] for result in results])

    def score(self, texts: list[str]) -> list[list[float]]:
        tokens, size = self._batches(texts)
        return [r.log_probs for r in self.model.score_batch(tokens, max_batch_size=size)]

    def translate(self, texts: list[str], **options: Any) -> list[str]:
        sources, size = self._batches(texts)
        results = self.model.translate_batch(
            sources, beam_size=BEAM, max_batch_size=size, **options
        )
        to_id = self.tokenizer.token_to_id
        return [self.tokenizer.decode([*map(to_id, r.hypotheses[0])]).strip() for r in results]

    def summarize(self, texts: list[str]) -> list[str]:
        """With BART's settings. Its last token is a forced end, which is not written here."""
        return self.translate(
            texts,
            target_prefix=[["<s>"]] * len(texts),
            min_decoding_length=self.job.tokens - 1,
            max_decoding_length=self.job.tokens - 1,
            length_penalty=2,
            no_repeat_ngram_size=3,
        )

    def forward(self, batch: list[list[int]]) -> np.ndarray:
        x = np.asarray(self.model.forward_batch(batch).last_hidden_state).copy()
        if self.job.task == "classify":
            x = np.maximum(self._linear(x[:, 0], "pre_classifier"), 0)
        return self._linear(x, "classifier") if self.head else x

    def _linear(self, x: np.ndarray, name: str) -> np.ndarray:
        return x @ self.head[f"{name}.weight"].T + self.head[f"{name}.bias"]
