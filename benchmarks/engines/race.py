"""One job: the engines take turns on the same texts, round after round."""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.engines.inputs import rounds_of
from benchmarks.engines.jobs import HEEDFUL, TRANSFORMERS, Job
from benchmarks.engines.limits import best_so_far, least_seconds
from benchmarks.engines.prepare import settings_for, version_of, warm_up, weights_for
from benchmarks.engines.quality import Judge
from benchmarks.engines.runners.heedful import Runner
from benchmarks.engines.worker import Turn, Worker

_BEATEN = 0.6  # of the fastest peer's speed; a slower one leaves after two rounds
Turns = dict[str, list[tuple[list[str], Turn]]]  # each engine's texts and results, round by round


def race(name: str, job: Job, engines: list[str], data: Path, work: Path) -> dict[str, Any]:
    best_so_far(job.threads, work)  # before the job and after it
    judge = Judge(job)
    rounds, answers = rounds_of(job, data, judge.model)
    weights = {engine: weights_for(engine, job, work) for engine in engines}
    settings = {engine: settings_for(name, engine, job, work, rounds[0]) for engine in engines}
    if HEEDFUL in engines:  # fill the kernel cache, or compiling would count as time and memory
        getattr(Runner(job.brief, job.model), job.task)(warm_up(job, rounds[0]))
    if job.whole_process:
        turns = _whole_processes(job, weights, rounds)
    else:
        with ExitStack() as stack:
            workers = {}
            for engine in engines:
                texts = warm_up(job, _share(engine, rounds[0]))
                workers[engine] = Worker(engine, job, weights[engine], settings[engine], texts)
                stack.callback(workers[engine].close)
            turns = _take_turns(job, workers, rounds)

    judged = min((len(done) for e, done in turns.items() if e != TRANSFORMERS), default=1)
    results = {}
    for engine, done in turns.items():
        outputs = {}
        for texts, turn in done[:judged]:
            outputs |= zip(texts, turn.outputs, strict=True)
        whole, last = len(done[0][0]) == job.size, done[-1][1]
        results[engine] = {
            "version": version_of(engine),
            "settings": settings[engine],
            "speeds": _speeds(job, done),
            "peak": last.peak,
            "beyond_imports": last.peak - last.imports,
            "quality": judge(outputs, answers) if whole else "",
        }
    limits = best_so_far(job.threads, work)
    shares = [
        least_seconds(job, judge.model, limits, texts, turn.outputs) / turn.seconds
        for texts, turn in ([] if job.whole_process else turns.get(HEEDFUL, []))
    ]
    return {
        "title": job.title,
        "precision": job.precision,
        "unit": job.measure[1],
        "threads": job.threads,
        "date": str(date.today()),
        "limits": vars(limits),
        "share": median(shares) if shares else None,
        "engines": results,
    }


def _speeds(job: Job, done: list[tuple[list[str], Turn]]) -> list[float]:
    return [len(texts) * job.measure[0] / turn.seconds for texts, turn in done]


def _share(engine: str, texts: list[str]) -> list[str]:
    """`transformers` is too slow to matter, and runs part of one round."""
    return texts[: max(32, len(texts) // 4)] if engine == TRANSFORMERS else texts


def _take_turns(job: Job, workers: dict[str, Worker], rounds: list[list[str]]) -> Turns:
    for worker in workers.values():
        worker.wait()
    turns: Turns = {engine: [] for engine in workers}
    running = list(workers)
    for number, texts in enumerate(rounds):
        for engine in reversed(running) if number % 2 else running:
            share = _share(engine, texts)
            turns[engine].append((share, workers[engine].run(share)))
        running = [engine for engine in running if engine != TRANSFORMERS]
        if number == 1:
            peers = {e: max(_speeds(job, turns[e])) for e in running if e != HEEDFUL}
            beaten = [e for e, speed in peers.items() if speed < _BEATEN * max(peers.values())]
            running = [engine for engine in running if engine not in beaten]
    return turns


def _whole_processes(job: Job, weights: dict[str, str], rounds: list[list[str]]) -> Turns:
    def once(engine: str, texts: list[str]) -> Turn:
        with tempfile.TemporaryDirectory() as empty:
            start = time.perf_counter()
            environment = {"NUMBA_CACHE_DIR": empty} if job.empty_cache else {}
            worker = Worker(engine, job, weights[engine], environment, [])
            turn = worker.run(texts)
            worker.finish()
            return replace(turn, seconds=time.perf_counter() - start)

    turns: Turns = {engine: [] for engine in weights}
    for texts in rounds:
        for engine, done in turns.items():
            done.append((texts, once(engine, texts)))
    return turns
