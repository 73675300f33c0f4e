"""llama.cpp through its C interface, which batches sequences and is faster than `Llama`."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import llama_cpp as llama
import numpy as np

from benchmarks.engines.jobs import SAMPLING, Job
from benchmarks.engines.runners.peer import Peer

_BATCH = 2048  # tokens in one call, which llama.cpp works through in parts of `batch_tokens`


class Runner(Peer):
    def __init__(
        self,
        job: Job,
        weights: str,
        flash_attention: bool = True,
        cache: str = "F16",
        batch_tokens: int = 512,
        shared_cache: bool = False,
    ) -> None:
        super().__init__(job, weights)
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
        llama.llama_backend_init()
        path = bytes(Path(weights, "model.gguf"))
        model = llama.llama_model_load_from_file(path, llama.llama_model_default_params())
        options = llama.llama_context_default_params()
        options.n_seq_max = job.size
        options.n_ctx = job.size * -(-((job.length or 64) + job.tokens) // 256) * 256
        options.n_batch, options.n_ubatch = _BATCH, batch_tokens
        options.n_threads = options.n_threads_batch = job.threads
        options.flash_attn_type, options.kv_unified = int(flash_attention), shared_cache
        options.type_k = options.type_v = getattr(llama, f"GGML_TYPE_{cache}")
        self.context = llama.llama_init_from_model(model, options)
        self.batch = llama.llama_batch_init(_BATCH, 0, 1)

    def _step(self, rows: list[list[int]], starts: list[int], every: bool = False) -> np.ndarray:
        """The logits after each row's last token, or after `every` token."""
        if not any(starts):
            llama.llama_memory_clear(llama.llama_get_memory(self.context), False)
        batch, n = self.batch, 0
        assert sum(map(len, rows)) <= _BATCH
        for sequence, (ids, start) in enumerate(zip(rows, starts, strict=True)):
            for offset, token in enumerate(ids):
                batch.token[n], batch.pos[n], batch.n_seq_id[n] = token, start + offset, 1
                batch.seq_id[n][0], batch.logits[n] = sequence, every or offset == len(ids) - 1
                n += 1
        batch.n_tokens = n
        if status := llama.llama_decode(self.context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        shape = n if every else len(rows), self.config["vocab_size"]
        return np.ctypeslib.as_array(llama.llama_get_logits(self.context), shape)

    def generate(self, texts: list[str]) -> list[tuple[str, list[int]]]:
        rows, starts = [encoding.ids for encoding in self.encode(texts)], [0] * len(texts)
        written, sampler = [], _sampler()
        for _ in range(self.job.tokens):
            logits = self._step(rows, starts)
            logits[:, self.config["eos_token_id"]] = -np.inf
            if self.job.sampling:
                ends = np.cumsum([*map(len, rows)]) - 1
                chosen = [llama.llama_sampler_sample(sampler, self.context, i) for i in ends]
            else:
                chosen = logits.argmax(1).tolist()
            written.append(chosen)
            starts = [start + len(row) for start, row in zip(starts, rows, strict=True)]
            rows = [[token] for token in chosen]
        llama.llama_sampler_free(sampler)
        return self.with_text(np.transpose(written).tolist())

    def score(self, texts: list[str]) -> list[list[float]]:
        results = []
        with ThreadPoolExecutor(self.job.threads) as pool:
            for ids in (encoding.ids for encoding in self.encode(texts)):
                results.append(list(pool.map(_logprob, self._step([ids[:-1]], [0], True), ids[1:])))
        return results


def _logprob(logits: np.ndarray, token: int) -> float:
    logits -= logits.max()
    return float(logits[token] - np.log(np.exp(logits).sum()))


def _sampler() -> Any:
    chain = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
    for link in (
        llama.llama_sampler_init_top_k(SAMPLING["top_k"]),
        llama.llama_sampler_init_temp(SAMPLING["temperature"]),
        llama.llama_sampler_init_top_p(SAMPLING["top_p"], 1),
        llama.llama_sampler_init_dist(0),
    ):
        llama.llama_sampler_chain_add(chain, link)
    return chain
