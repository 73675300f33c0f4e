"""ONNX Runtime, for encoders. Several workers share one session."""

from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.engines.jobs import Job
from benchmarks.engines.runners.peer import Peer


class Runner(Peer):
    def __init__(self, job: Job, weights: str, workers: int = 1, batch_tokens: int = 0) -> None:
        super().__init__(job, weights, workers, batch_tokens)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if workers > 1 else job.threads
        self.session = onnxruntime.InferenceSession(
            Path(weights, "model.onnx"), options, ["CPUExecutionProvider"]
        )

    def forward(self, batch: list[list[int]]) -> np.ndarray:
        ids, mask = np.zeros((2, len(batch), max(map(len, batch))), np.int64)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
        return self.session.run(None, {"input_ids": ids, "attention_mask": mask})[0]
