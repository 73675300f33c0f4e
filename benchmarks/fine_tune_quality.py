"""What fine-tuning reaches with default settings.

    python benchmarks/fine_tune_quality.py data sst2 mrpc wnut17 sentimp-es

`data` has a folder for each set. The reported split plays no part in training or in choosing the
model: where a set has no other, validation is split off from its training file.
"""

import argparse
import csv
import random
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean

import heedful
from heedful.data.examples import read_labelled

DISTILBERT = "distilbert/distilbert-base-uncased"
SETS = {  # task, base, training, validation, test
    "sst2": ("classify", DISTILBERT, "train.tsv.gz", None, "dev.tsv"),
    "mrpc": ("classify", DISTILBERT, "train.tsv", None, "dev.tsv"),
    "wnut17": (
        *("tag", "google-bert/bert-base-cased"),
        *("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"),
    ),
}
SPANISH, FOLDS = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 3


def tuned(task: str, base: str, train: Path, valid: Path | None, test: Path) -> dict:
    with tempfile.TemporaryDirectory() as out:
        result = heedful.train(task, train, valid=valid or (), base=base, out=out)
        return heedful.evaluate(test, model=out) | {"seconds": result.seconds}


def cross_validate(path: Path) -> dict:
    rows = [(example.texts[0], example.label) for example in read_labelled([path])]
    random.Random(0).shuffle(rows)
    results = []
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.csv"), Path(folder, "test.csv")
        for fold in range(FOLDS):
            for file, held in ((train, False), (test, True)):
                chosen = [row for i, row in enumerate(rows) if (i % FOLDS == fold) == held]
                with file.open("w", encoding="utf-8", newline="") as stream:
                    csv.writer(stream).writerows([("text", "label"), *chosen])
            results.append(tuned("classify", SPANISH, train, None, test))
    majority = max(Counter(label for _, label in rows).values()) / len(rows)
    means = {key: fmean(r[key] for r in results) for key in ("accuracy", "macro_f1", "seconds")}
    return means | {"majority class": majority}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+", choices=[*SETS, "sentimp-es"])
    options = parser.parse_args()
    for name in options.sets:
        folder = options.data / name
        if name in SETS:
            task, base, *files = SETS[name]
            found = tuned(task, base, *(file and folder / file for file in files))
        else:
            found = cross_validate(folder / "sp_simple.csv")
        print(name, {k: round(v, 4) for k, v in found.items() if isinstance(v, float)}, flush=True)


if __name__ == "__main__":
    main()
