"""Time Heedful beside CTranslate2, llama.cpp, ONNX Runtime and `transformers`, on Linux.

    python -m benchmarks.engines DATA                       # every job
    python -m benchmarks.engines DATA main                  # or `wide`, or the names of jobs
    python -m benchmarks.engines DATA gpt2 t5 --engines heedful
    python -m benchmarks.engines DATA --report              # the table and chart of earlier runs

DATA holds the data sets of docs/performance.md. The first run of a job converts the checkpoint for
each peer and searches for the peer's fastest settings. The work folder keeps both, with the
machine's limits, results.json and ratios.svg, so it serves one machine. A result is kept only if
all the job's engines ran side by side.
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.engines import report
from benchmarks.engines.jobs import ENGINES, HEEDFUL, JOBS, MAIN, WIDE
from benchmarks.engines.race import race
from heedful import HeedfulError, kernels

GROUPS = {"main": MAIN, "wide": WIDE}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.engines",
        description=__doc__,
        epilog="\n".join(f"  {name:20}{job.title}, {job.precision}" for name, job in JOBS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    kernels.use_threads(None)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add("jobs", nargs="*", metavar="JOB", help="main, wide, or any of those below")
    add("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="only these")
    add("--rounds", type=int, help="instead of each job's own number")
    add("--threads", type=int, default=torch.get_num_threads())
    add("--trained", type=Path, help="an English to German model from `heedful train translate`")
    add("--work", type=Path, default=Path.home() / ".cache/heedful-benchmark")
    add("--report", action="store_true", help="run nothing")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.jobs if name not in JOBS | GROUPS]:
        parser.error(f"there is no job {unknown[0]}; choose from {', '.join(GROUPS | JOBS)}")
    if "trained" in options.jobs and not (options.trained or options.report):
        parser.error("the job `trained` needs --trained")
    if min(options.threads, 1 if options.rounds is None else options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    return options


def main() -> None:
    options = parse()
    names = [name for word in options.jobs or JOBS for name in GROUPS.get(word, [word])]
    options.work.mkdir(parents=True, exist_ok=True)
    path = options.work / "results.json"
    kept = json.loads(path.read_text()) if path.exists() else {}
    shown = [kept[name] for name in names if name in kept and options.report]
    for name in [] if options.report else names:
        job, start = JOBS[name], time.perf_counter()
        engines = [engine for engine in (HEEDFUL, *job.peers) if engine in options.engines]
        if not engines or not (model := job.model or options.trained):
            print(f"{name}: skipped, for want of --trained or of engines", file=sys.stderr)
            continue
        threads, rounds = job.threads or options.threads, options.rounds or job.rounds
        job = replace(job, model=str(model), threads=threads, rounds=rounds)
        shown.append(race(name, job, engines, options.data, options.work))
        rows = report.table(shown[-1:]).split("\n", 2)[2]
        print(f"{name}: {time.perf_counter() - start:.0f} s\n{rows}", file=sys.stderr)
        if len(engines) > len(job.peers):
            kept[name] = shown[-1]
            path.write_text(json.dumps(kept, indent=1))
    print(report.table(shown), report.method(shown), sep="\n\n")
    report.chart([kept[name] for name in JOBS if name in kept], options.work / "ratios.svg")


if __name__ == "__main__":
    try:
        main()
    except HeedfulError as error:
        sys.exit(str(error))
