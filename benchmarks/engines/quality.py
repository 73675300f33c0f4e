"""How good an engine's outputs are, by the data's answers or by agreement with float32.

The float32 model is Heedful's, which the parity tests hold to `transformers`. A peer that agrees
with it in float32 was therefore converted correctly.
"""

import functools
import math
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import sacrebleu
import torch

from benchmarks.engines.jobs import Job
from benchmarks.engines.runners.heedful import Runner
from heedful.model import Packed

Outputs = dict[str, Any]  # by text
_TOKENS = 2048  # of generated text and its prompts that float32 reads again


class Judge:
    def __init__(self, job: Job) -> None:
        self.job, self.float32 = job, Runner(replace(job, precision="float32"), job.model)
        self.model, self.exact = self.float32.model, {}
        self._logprobs = functools.cache(self._read_again)

    def __call__(self, outputs: Outputs, answers: Outputs) -> str:
        self.answers = answers
        return getattr(self, self.job.quality)(outputs)

    def bleu(self, outputs: Outputs) -> str:
        wanted = [self.answers[text] for text in outputs]
        return f"BLEU {sacrebleu.corpus_bleu([*outputs.values()], [wanted]).score:.2f}"

    def accuracy(self, outputs: Outputs) -> str:
        right = [np.argmax(scores) == self.answers[text] for text, scores in outputs.items()]
        return f"accuracy {np.mean(right):.1%}"

    def perplexity(self, outputs: Outputs) -> str:
        return f"perplexity {math.exp(-np.mean([*chain(*outputs.values())])):.2f}"

    def same_tokens(self, outputs: Outputs) -> str:
        """The share of tokens that float32 would have chosen too, after the same ones before."""
        return f"{np.mean([top for _, top in self._tokens(outputs)]):.1%} same tokens"

    def surprise(self, outputs: Outputs) -> str:
        """float32's perplexity on sampled text: high when an engine draws from the wrong odds."""
        return f"perplexity {math.exp(-np.mean([p for p, _ in self._tokens(outputs)])):.1f}"

    def same_text(self, outputs: Outputs) -> str:
        return "same text" if all(a == b for a, b in self._pairs(outputs)) else "another text"

    def chrf(self, outputs: Outputs) -> str:
        found, exact = zip(*self._pairs(outputs), strict=True)
        return f"chrF {sacrebleu.corpus_chrf(found, [exact]).score:.1f} to float32"

    def probability_error(self, outputs: Outputs) -> str:
        error = np.mean([abs(a[0] - b[0]) for a, b in self._pairs(outputs)])
        return f"probability off by {error:.4f}"

    def cosine(self, outputs: Outputs) -> str:
        return f"cosine {np.mean([a @ b for a, b in self._pairs(outputs)]):.4f} to float32"

    def same_labels(self, outputs: Outputs) -> str:
        same = [x == y for a, b in self._pairs(outputs) for x, y in zip(a, b, strict=True)]
        return f"{np.mean(same):.2%} same labels"

    def _pairs(self, outputs: Outputs) -> list[tuple[Any, Any]]:
        """The first round's outputs, each with float32's."""
        texts = list(islice(outputs, self.job.size))
        if not self.exact:
            self.exact = dict(zip(texts, getattr(self.float32, self.job.task)(texts), strict=True))
        return [(outputs[text], self.exact[text]) for text in texts]

    def _tokens(self, outputs: Outputs) -> list[tuple[float, bool]]:
        found, read = [], 0
        for text, (_, written) in outputs.items():
            if len(written) != self.job.tokens:
                raise RuntimeError(f"An engine wrote {len(written)} tokens, not {self.job.tokens}.")
            prompt = self.model.tokenizer.encode(text)
            if (read := read + len(prompt) + len(written)) <= _TOKENS:
                found += self._logprobs(tuple(prompt), tuple(written))
        return found

    @torch.inference_mode()
    def _read_again(self, prompt: tuple[int], written: tuple[int]) -> list[tuple[float, bool]]:
        """Each written token's log-probability, and whether it is the likeliest but for the end."""
        module, ids = self.model.module, torch.tensor(written)
        logits = module.head(module.decode(Packed.of([[*prompt, *written[:-1]]]))[-len(ids) :])
        logits[:, self.model.generation["eos_token_id"]] = -math.inf
        logprobs = logits.log_softmax(1).gather(1, ids[:, None])[:, 0]
        return list(zip(logprobs.tolist(), (logits.argmax(1) == ids).tolist(), strict=True))
