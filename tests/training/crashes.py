"""Kill small training runs, or take their disk away, and see that each ends as if nothing happened.

    python -m tests.training.crashes --moments 50 --files 1 --disks 10

Each run is a fork of this process, which keeps to one thread so that forking is safe.
"""

import argparse
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

import safetensors.torch
from torch.testing import assert_close

import heedful
from heedful import HeedfulError
from heedful.checkpoints.saved import read_notes, read_versioned
from heedful.training import loop, report
from heedful.training.run import Run
from tests.training.examples import train

STEPS, REFUSED = 6, 3
run = partial(train, "classify", count=60, threads=1)
# An epoch has 4 steps.
begin = partial(run, steps=STEPS, batch_size=16, dropout=0.2, validations=2, overwrite=True)


def forked(trap, folder):
    """The exit status of a run that overwrites an older model, with `trap` set."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    status = 1
    try:
        shutil.copytree(folder / "older", folder / "model")
        trap()
        begin(folder)
        status = 0
    except HeedfulError as error:
        status = REFUSED if "Cannot write" in str(error) else 1
    finally:
        os._exit(status)


def kill_after(seconds):
    """SIGPROF ends a process as SIGKILL does, but by processor time, whatever the load."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def kill_before_change(number, folder):
    changes = count()

    def watch(event, arguments):
        changing = event in ("os.rename", "os.remove", "os.rmdir")
        inside = changing and (str(folder) in str(arguments[0]) or arguments[-1] != -1)
        if inside and next(changes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


def fill_disk(step, room):
    """From this step's save on, the system refuses to write a file past `room` bytes."""
    save = Run.save_state

    def cramped(self):
        if self.position.step == step:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        save(self)

    Run.save_state = cramped


def recover(folder, expected):
    """Do as a user would, and return the step from which the run went on."""
    out, step = folder / "model", 0
    started = (out / "run.json").exists() and read_versioned(out / "run.json")["steps"] == STEPS
    if started and (out / "model.safetensors").exists():
        heedful.classify("owl", model=out)
    if started and (out / "resume.safetensors").exists():
        step = read_notes(out / "resume.safetensors")["position"]["step"]
    if step < STEPS:
        older = (folder / "older" / "model.safetensors").read_bytes()
        assert older in [path.read_bytes() for path in out.rglob("model.safetensors")]
    result = run(folder, resume=True) if started else begin(folder)
    assert (result.steps, result.best_step) == (expected.steps, expected.best_step)
    for name in ("resume.safetensors", "model.safetensors"):
        found, right = (safetensors.torch.load_file(r.out / name) for r in (result, expected))
        assert_close(found, right, rtol=0, atol=0)
    assert not (odd := {*os.listdir(out)} ^ {*os.listdir(expected.out)}), odd
    shutil.rmtree(out)
    return step


def main(folder, moments, files, disks, seed):
    loop._SAVE_SECONDS = -1  # save after every step, so that many kills fall into a save
    report.Report._draw = lambda *_: None  # the curve would take most of the time
    generator, expected = random.Random(seed), begin(folder, "expected")
    begin(folder, "older", steps=1)
    started = time.process_time()
    begin(folder, "timed")
    seconds, steps = time.process_time() - started, []
    while len(steps) < moments:
        status = forked(partial(kill_after, generator.uniform(0.001, 1.3 * seconds)), folder)
        assert status in (0, -signal.SIGPROF)
        step = recover(folder, expected)
        steps += [step] * bool(status)
    print(f"Killed at {moments} random moments, and went on from steps {sorted(steps)}")
    steps = []
    for number in count(generator.randrange(files), files) if files else ():
        if not (status := forked(partial(kill_before_change, number, folder / "model"), folder)):
            shutil.rmtree(folder / "model")
            break
        assert status == -signal.SIGKILL
        steps.append(recover(folder, expected))
    print(f"Killed before {len(steps)} changes to files, and went on from steps {steps}")
    size = (expected.out / "resume.safetensors").stat().st_size
    for _ in range(disks):
        step = generator.randint(2, STEPS)
        assert forked(partial(fill_disk, step, generator.randrange(size - 99)), folder) == REFUSED
        assert recover(folder, expected) == step - 1
    print(f"Ran out of room in {disks} saves, and went on from the save before")


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moments", type=int, default=50, help="kills at random moments")
    parser.add_argument("--files", type=int, default=1, help="kill before every nth file change")
    parser.add_argument("--disks", type=int, default=10, help="saves that run out of room")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), **vars(parser.parse_args()))
