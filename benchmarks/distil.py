"""A student with half the layers against its teacher: quality, and speed.

    python benchmarks/distil.py train sst2 data student
    python benchmarks/distil.py time sst2 data student

`data` has the folders sst2 and multi30k. The reported split plays no part in training or in
choosing the model: validation is split off from the training file.
"""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

import heedful
from heedful.data.examples import read_labelled
from heedful.data.lines import read_lines

TEACHERS = {
    "sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "multi30k": "google-t5/t5-small",
}
PAIRS, ROUNDS = 3000, 3


def train(name: str, folder: Path, out: Path, budget: dict) -> None:
    options = dict(teacher=TEACHERS[name], out=out, **budget)
    if name == "sst2":
        heedful.train("classify", folder / "train.tsv.gz", **options)
        test, measure, asked = [folder / "dev.tsv"], "accuracy", {}
    else:
        with tempfile.TemporaryDirectory() as scratch:
            files = [Path(scratch, f"train.{language}") for language in ("en", "de")]
            for file in files:
                lines = islice(read_lines(folder / f"{file.name}.gz"), PAIRS)
                file.write_text("\n".join(lines), "utf-8")
            heedful.train("translate", *files, **options)
        test = [folder / f"test_2016_flickr.{language}.gz" for language in ("en", "de")]
        measure, asked = "bleu", dict(to="de", beam=1)
    teacher, student = (
        heedful.evaluate(*test, model=model, **asked)[measure] for model in (TEACHERS[name], out)
    )
    print(f"{measure}: teacher {teacher:.4f}, student {student:.4f}, {student / teacher:.1%} kept")


def compare_speed(name: str, folder: Path, out: Path) -> None:
    """From texts to results, taking turns, so that both meet the same state of the machine."""
    if name == "sst2":
        job, asked = heedful.classify, {}
        texts = [example.texts[0] for example in read_labelled([folder / "dev.tsv"])]
    else:
        job, asked = heedful.translate, dict(to="de", beam=1)
        texts = list(islice(read_lines(folder / "test_2016_flickr.en.gz"), 200))
    for precision in ("float32", "int8"):
        models = [heedful.load(model, precision=precision) for model in (TEACHERS[name], out)]
        seconds: list[list[float]] = [[], []]
        for model in models:
            job(texts[:32], model=model, **asked)
        for model, own in [*zip(models, seconds, strict=True)] * ROUNDS:
            start = time.perf_counter()
            job(texts, model=model, **asked)
            own.append(time.perf_counter() - start)
        teacher, student = (len(texts) / median(own) for own in seconds)
        print(
            f"{precision}: teacher {teacher:.0f} texts/s, student {student:.0f}, "
            f"{student / teacher:.2f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["train", "time"])
    parser.add_argument("set", choices=TEACHERS)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, help="instead of the recipe's budget")
    options = parser.parse_args()
    arguments = options.set, options.data / options.set, options.out
    if options.action == "time":
        compare_speed(*arguments)
    else:
        train(*arguments, {"steps": options.steps} if options.steps else {})


if __name__ == "__main__":
    main()
