"""A student with half the layers against its teacher: quality, and speed.

    python benchmarks/distil.py train sst2 data runs
    python benchmarks/distil.py time sst2 data runs

`data` has the folders sst2 and multi30k. Models are kept in `runs`, and a second call trains only
what is unfinished. The reported split plays no part in training or in choosing the model.
"""

import argparse
import time
from pathlib import Path
from statistics import median

import heedful
from heedful.data.examples import read_labelled
from heedful.data.lines import read_lines

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ROUNDS = 3


def trained(task: str, *files: Path, out: Path, **options: object) -> Path:
    return heedful.train(task, *files, out=out, resume=(out / "run.json").exists(), **options).out


def distil_classifier(data: Path, runs: Path) -> None:
    """Validation is split off from the training file."""
    student = trained("classify", data / "train.tsv.gz", teacher=CLASSIFIER, out=runs / "student")
    compare([data / "dev.tsv"], "accuracy", {"teacher": CLASSIFIER, "student": student})


def distil_translator(data: Path, runs: Path) -> None:
    """Beside the student, a model of its shape learns from the references, for as many steps."""
    files, valid, test = (
        [data / f"{split}.{language}.gz" for language in ("en", "de")]
        for split in ("train", "val", "test_2016_flickr")
    )
    short = dict(epochs=1, batch_size=64)
    variants = {
        "teacher": dict(epochs=3, width=128, layers=4, decoder_layers=2),
        "student": dict(teacher=runs / "teacher", **short),
        "from nothing": dict(width=128, layers=2, decoder_layers=1, **short),
    }
    models = {
        name: trained("translate", *files, valid=valid, validations=1, out=runs / name, **options)
        for name, options in variants.items()
    }
    compare(test, "bleu", models)


def compare(test: list[Path], measure: str, models: dict) -> None:
    found = {name: heedful.evaluate(*test, model=model)[measure] for name, model in models.items()}
    for name, value in found.items():
        print(f"{name}: {measure} {value:.4f}, {value / found['teacher']:.1%} of the teacher's")


def compare_speed(name: str, data: Path, runs: Path) -> None:
    """From texts to results, taking turns, so that both meet the same state of the machine."""
    if name == "sst2":
        job, teacher = heedful.classify, CLASSIFIER
        texts = [example.texts[0] for example in read_labelled([data / "dev.tsv"])]
    else:
        job, teacher = heedful.translate, runs / "teacher"
        texts = list(read_lines(data / "test_2016_flickr.en.gz"))
    for precision in ("float32", "int8"):
        models = [heedful.load(model, precision=precision) for model in (teacher, runs / "student")]
        seconds: list[list[float]] = [[], []]
        for model in models:
            job(texts[:64], model=model)
        for model, own in [*zip(models, seconds, strict=True)] * ROUNDS:
            start = time.perf_counter()
            job(texts, model=model)
            own.append(time.perf_counter() - start)
        slow, fast = (len(texts) / median(own) for own in seconds)
        print(f"{precision}: teacher {slow:.0f} texts/s, student {fast:.0f}, {fast / slow:.2f}x")


def main() -> None:
    sets = {"sst2": distil_classifier, "multi30k": distil_translator}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["train", "time"])
    parser.add_argument("set", choices=sets)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    action, name, data, runs = vars(parser.parse_args()).values()
    if action == "time":
        compare_speed(name, data / name, runs / name)
    else:
        sets[name](data / name, runs / name)


if __name__ == "__main__":
    main()
