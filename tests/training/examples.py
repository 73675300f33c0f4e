"""Small made-up data sets that a tiny model can learn in a second or two."""

import json
import random
import signal
from contextlib import contextmanager

import pytest
import safetensors.torch

import heedful
from heedful.training.optimizers import Optimizer

NOUNS = dict(cat="Katze", dog="Hund", owl="Eule", fox="Fuchs", hen="Huhn", cow="Kuh")
NAMES = ["Ada", "Bob", "Cyd", "Dov"]
TINY = dict(width=32, layers=1, precision="float32", device="cpu", quiet=True)


def _nouns(generator, most=5):
    return generator.choices(list(NOUNS), k=generator.randint(1, most))


def write(task, folder, count=300):
    """The files for a task, in the formats that users bring."""
    generator = random.Random(0)
    rows = [_nouns(generator) for _ in range(count)]
    files = {}
    if task == "translate":
        files["train.en"] = [" ".join(row) for row in rows]
        files["train.de"] = [" ".join(map(NOUNS.get, row)) for row in rows]
    elif task in ("lm", "mlm"):
        files["text.txt"] = [f"the {row[0]} is {NOUNS[row[0]]} in German." for row in rows]
    elif task == "classify":  # as TASS 2020 is laid out
        label = lambda row: "P" if "owl" in row else "N" if "fox" in row else "NEU"  # noqa: E731
        files["tweets.tsv"] = [
            f"{7 * 10**17 + 977 * i}\tsee the {' '.join(row)}\t{label(row)}"
            for i, row in enumerate(rows)
        ]
    elif task == "regress":
        files["prices.csv"] = [
            "text,price",
            *(f"{' '.join(r)},{1000.5 + 5000 * ('owl' in r)}" for r in rows),
        ]
    elif task == "tag":
        files["names.conll"] = [
            line
            for row in rows
            for word in [*row[:2], generator.choice(NAMES), "\u200b", *row[2:], ""]
            for line in [word and f"{word}\t{'B-PER' if word in NAMES else 'O'}"]
        ]
    elif task == "answer":
        paragraphs = []
        for row in rows:
            name, place = generator.choice(NAMES), generator.randint(0, len(row))
            context = " ".join([*row[:place], name, *row[place:]])
            answers = [{"text": name, "answer_start": context.index(name)}]
            paragraphs.append(
                {"context": context, "qas": [{"question": "Who?", "answers": answers}]}
            )
        files["squad.json"] = [json.dumps({"data": [{"paragraphs": paragraphs}]})]
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n", "utf-8")
    return [folder / name for name in files]


def train(task, folder, out="model", count=300, **options):
    tuning = options.keys() & {"base", "teacher"}
    shape = {k: v for k, v in TINY.items() if not tuning or k not in ("width", "layers")}
    files = write(task, folder, count)
    return heedful.train(
        task.replace("regress", "classify"), *files, out=folder / out, **shape | options
    )


def state(result):
    folder = getattr(result, "out", result)
    return safetensors.torch.load_file(folder / "resume.safetensors")


def at_step(patch, number, act):
    update = Optimizer.update

    def watched(self, step, factor):
        update(self, step, factor)
        if step == number:
            act(self)

    patch.setattr(Optimizer, "update", watched)


@contextmanager
def interrupted_at(step):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, step, lambda _: signal.raise_signal(signal.SIGINT))
        yield
