"""`transformers` in float32, in batches of like length."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    logging,
)

from benchmarks.engines.jobs import BEAM, Job
from benchmarks.engines.runners.peer import by_length, in_order

_CLASSES = {
    "generate": AutoModelForCausalLM,
    "translate": AutoModelForSeq2SeqLM,
    "classify": AutoModelForSequenceClassification,
}
_BATCH_TOKENS = 768


class Runner:
    def __init__(self, job: Job, weights: str) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        torch.set_num_threads(job.threads)
        self.job, self.tokenizer = job, AutoTokenizer.from_pretrained(weights)
        self.model = _CLASSES[job.task].from_pretrained(weights, dtype=torch.float32)
        if job.task == "generate":
            self.tokenizer.pad_token, self.tokenizer.padding_side = self.tokenizer.eos_token, "left"

    @torch.inference_mode()
    def _each_batch(self, texts: list[str], compute: Callable[..., Any]) -> list[Any]:
        ids = self.tokenizer([self.job.prefix + text for text in texts]).input_ids
        batches = list(by_length([*map(len, ids)], _BATCH_TOKENS))
        rows = ({"input_ids": [ids[index] for index in batch]} for batch in batches)
        inputs = (self.tokenizer.pad(batch, return_tensors="pt") for batch in rows)
        return in_order(batches, (compute(**batch) for batch in inputs))

    def generate(self, texts: list[str]) -> list[tuple[str, list[int]]]:
        count = self.job.tokens
        options = dict(min_new_tokens=count, max_new_tokens=count, do_sample=False)
        found = self._each_batch(texts, lambda **x: self.model.generate(**x, **options)[:, -count:])
        return [(self.tokenizer.decode(ids), ids.tolist()) for ids in found]

    def translate(self, texts: list[str]) -> list[str]:
        options = dict(num_beams=BEAM, max_length=300, early_stopping=True)
        found = self._each_batch(texts, lambda **x: self.model.generate(**x, **options))
        return self.tokenizer.batch_decode(found, skip_special_tokens=True)

    def classify(self, texts: list[str]) -> list[list[float]]:
        return self._each_batch(texts, lambda **x: self.model(**x).logits.softmax(1).tolist())
