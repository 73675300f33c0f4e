"""A peer's converted weights and its best settings. Both are found once, and kept."""

import json
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.engines.jobs import CT2, HEEDFUL, LLAMA, ONNX, TRANSFORMERS, Job
from benchmarks.engines.worker import Settings, Worker

_GAIN = 0.97  # of the best time so far, to replace it; less is noise
_MKL = [
    {"CT2_USE_MKL": 0},  # then it multiplies with oneDNN
    {"CT2_USE_MKL": 1, "CT2_USE_EXPERIMENTAL_PACKED_GEMM": 1},
]


def version_of(engine: str) -> str:
    return version("llama-cpp-python" if engine == LLAMA else engine)


def weights_for(engine: str, job: Job, work: Path) -> str:
    if engine in (HEEDFUL, TRANSFORMERS):
        return job.model
    name, own = Path(job.model).name, Path(job.model, "model.safetensors")
    if own.exists():  # a folder may be trained again
        name += f"-{int(own.stat().st_mtime)}"
    folder = work / "models" / f"{name}-{engine}-{job.precision}"
    if not folder.exists():
        from benchmarks.engines.convert import convert  # slow to import

        print(f"  converting to {folder}", file=sys.stderr)
        folder.parent.mkdir(exist_ok=True)
        convert(engine, job, folder)
    return str(folder)


def warm_up(job: Job, texts: list[str]) -> list[str]:
    return texts if job.tokens else texts[: max(2, len(texts) // 8)]


def settings_for(name: str, engine: str, job: Job, work: Path, texts: list[str]) -> Settings:
    if engine in (HEEDFUL, TRANSFORMERS) or job.whole_process:
        return {}
    path = work / "settings.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    key = f"{name}, {job.threads} threads, {engine} {version_of(engine)}"
    if key not in known:
        known[key] = _search(engine, job, weights_for(engine, job, work), texts)
        path.write_text(json.dumps(known, indent=1))
    return known[key]


def _search(engine: str, job: Job, weights: str, texts: list[str]) -> Settings:
    """Walk along one axis after another, for as long as that gains. A slower trial is cut short."""
    axes = _axes(engine, job)
    best = {key: value for start, *_ in axes for key, value in start.items()}

    def trial(settings: Settings, patience: float | None) -> float | None:
        worker = Worker(engine, job, weights, settings, warm_up(job, texts))
        try:
            turn = worker.run(texts, patience and 1.25 * patience + 0.05)
            if turn and (again := worker.run(texts, turn.seconds)):  # one run may be disturbed
                turn = min(turn, again, key=lambda each: each.seconds)
        finally:
            worker.close()
        took = f"{turn.seconds:.2f} s" if turn else "slower"
        print(f"  trying {engine} {settings}: {took}", file=sys.stderr)
        return turn and turn.seconds

    least = trial(best, None) if axes else None
    for _, *directions in axes:
        for direction in directions:
            before = best
            for change in direction:
                seconds = trial(best | change, least)
                if seconds is None or seconds > _GAIN * least:
                    break
                best, least = best | change, seconds
            if best is not before:
                break
    return best


def _axes(engine: str, job: Job) -> list[list]:
    """For each setting, where the search starts and then the directions in which it may walk."""

    def axis(name: str, start: object, *directions: list) -> list:
        return [{name: start}, *([{name: value} for value in values] for values in directions)]

    several, axes = (job.together or job.size) > 1, []
    if not several and job.threads >= 4:  # one sequence may not keep many cores busy
        halves = [job.threads >> n for n in range(1, job.threads.bit_length())]
        axes.append(axis("threads", job.threads, halves))
    if engine == LLAMA:
        axes += [axis("flash_attention", True, [False]), axis("cache", "F16", ["F32"])]
        if job.length:
            axes.append(axis("batch_tokens", 512, [256, 128, 64], [1024]))
        if several and job.tokens:
            axes.append(axis("shared_cache", False, [True]))
        return axes
    if several and job.threads > 1:
        fewer = [n for n in range(job.threads - 1, 0, -1) if job.threads % n == 0]
        axes.append(axis("workers", job.threads, [1] if engine == ONNX else fewer))
    if job.task in ("classify", "tag", "embed"):
        smaller = [] if job.length else [256, 128, 64]
        axes.append(axis("batch_tokens", 512, smaller, [1024, 2048, 4096]))
    elif several and job.task == "translate":
        axes.append(axis("batch", 32, [16, 8], [64, 128, 256]))
    # MKL's int8 products are quick only on Intel's processors.
    vendors = ["GenuineIntel"] if job.precision == "int8" else ["GenuineIntel", "AuthenticAMD"]
    if engine == CT2 and any(vendor in Path("/proc/cpuinfo").read_text() for vendor in vendors):
        axes.append([_MKL[0], _MKL[1:]])
    return axes
