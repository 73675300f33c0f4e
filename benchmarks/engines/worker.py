"""An engine in a process of its own, so that its memory and its threads are its own too.

This module imports no engine, and nothing that would count towards one's memory.
"""

import importlib
import multiprocessing
import os
import re
import time
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.engines.jobs import Job

Settings = dict[str, Any]  # a Runner's keywords, `threads`, and in capitals environment variables


@dataclass(frozen=True)
class Turn:
    seconds: float
    outputs: list[Any]
    peak: float  # megabytes resident, at most, since the process began
    imports: float  # megabytes resident before it loaded the model


class Worker:
    """Starts to load at once. With `warm_up`, it then runs those texts, writing only a little."""

    def __init__(
        self, engine: str, job: Job, weights: str, settings: Settings, warm_up: list[str]
    ) -> None:
        context = multiprocessing.get_context("spawn")
        self.engine, self.warming = engine, bool(warm_up)
        self.pipe, theirs = context.Pipe()
        arguments = theirs, engine, job, weights, settings, warm_up
        self.process = context.Process(target=_serve, args=arguments, daemon=True)
        self.process.start()
        theirs.close()

    def wait(self) -> None:
        """Until it is warm."""
        if self.warming:
            self.warming = self._receive()

    def run(self, texts: list[str], patience: float | None = None) -> Turn | None:
        """None if there is no answer within `patience` seconds."""
        self.wait()
        self.pipe.send(texts)
        return self._receive() if self.pipe.poll(patience) else None

    def finish(self) -> None:
        """Let the process end as a program does."""
        self.pipe.send(None)
        self.process.join()

    def close(self) -> None:
        self.process.kill()
        self.process.join()

    def _receive(self) -> Any:
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            raise RuntimeError(f"The worker of {self.engine} failed; see above.") from None


def _serve(
    pipe: Connection, engine: str, job: Job, weights: str, settings: Settings, warm_up: list[str]
) -> None:
    job = replace(job, threads=settings.pop("threads", job.threads))
    threads = str(job.threads)
    os.environ |= dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), threads
    )
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}  # NumPy would add a pool
    os.environ |= {name: str(value) for name, value in settings.items() if name.isupper()}
    module = importlib.import_module(f"benchmarks.engines.runners.{engine}")
    imports = _megabytes("VmRSS")
    runner = module.Runner(job, weights, **{k: v for k, v in settings.items() if k.islower()})

    def run(texts: list[str]) -> list[Any]:
        task, step = getattr(runner, job.task), job.together or len(texts)
        return [x for start in range(0, len(texts), step) for x in task(texts[start:][:step])]

    if warm_up:
        runner.job = job.brief
        run(warm_up)
        runner.job = job
        _settle()
        pipe.send(False)
    while texts := pipe.recv():
        start = time.perf_counter()
        outputs = run(texts)
        seconds = time.perf_counter() - start
        if not job.whole_process:
            _settle()
        pipe.send(Turn(seconds, outputs, _megabytes("VmHWM"), imports))


def _settle() -> None:
    """Wait until idle threads have stopped spinning, which would slow the next engine."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def _megabytes(field: str) -> float:
    """From Linux. `getrusage` would report the parent's peak, which survives `exec`."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
