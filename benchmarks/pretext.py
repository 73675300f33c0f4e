"""Each pretext task against a trivial baseline, and as a start for two downstream tasks.

    python benchmarks/pretext.py data runs

`data` has the folders wikitext-2-raw, tinyshakespeare, ud-english-ewt and sst2. Models and results
are kept in `runs`, so a second call does only what is missing. No reported split is trained on.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

import heedful
from heedful.data.documents import read_documents
from heedful.data.examples import Columns, read_labelled
from heedful.data.lines import read_lines
from heedful.data.vectors import read_vectors, write_vectors
from heedful.evaluation.pretexts import puzzles, solve

SHAPE = dict(width=128, layers=2)
TASKS = {
    "sentence-order": dict(epochs=6, context=64, batch_size=32, **SHAPE),
    "gap-sentences": dict(epochs=5, **SHAPE),
    "permutation": dict(epochs=8, **SHAPE),
    "neighbours": dict(epochs=1, **SHAPE),
    "cbow": dict(width=128),
    "skip-gram": dict(width=128),
}
TUNING = dict(epochs=3, batch_size=32, optimizer="muon", learning_rate=4e-3, muon_rate=0.01)
SEEDS, PHRASES = (0, 1, 2), 4000


def remembered(path: Path, measure: Callable[..., dict], *arguments: object) -> dict:
    if not path.exists():
        path.write_text(json.dumps(measure(*arguments)))
    return json.loads(path.read_text())


def pretrain(task: str, training: Path, test: Path, out: Path) -> dict:
    heedful.train(task, training, out=out, overwrite=True, quiet=True, validations=3, **TASKS[task])
    model = heedful.load(out)
    seen, asked = (list(puzzles(model, read_documents([p], Columns()))) for p in (training, test))
    report = solve(model, asked)  # as `heedful evaluate` does
    # The trivial guess: each answer as often as it occurs in the training text.
    answers = [np.concatenate([puzzle.targets for puzzle in side]) for side in (seen, asked)]
    counts = np.bincount(answers[0], minlength=model.config.outputs) + 0.5
    report["trivial loss"] = -float(np.log(counts / counts.sum())[answers[1]].mean())
    report["trivial accuracy"] = float((answers[1] == counts.argmax()).mean())
    if model.config.decoder_layers:  # a decoder beats that guess even if it ignores its source
        others = random.Random(0).sample(asked, len(asked))
        wrong = (a._replace(source=b.source) for a, b in zip(asked, others, strict=True))
        report["loss with another source"] = solve(model, wrong)["loss"]
    return report


def order_in_plays(text: Path, runs: Path) -> dict:
    """Order shows more plainly in verse than in an encyclopaedia. The last tenth is held out."""
    lines, files = list(read_lines(text)), (runs / "plays.txt", runs / "last plays.txt")
    for file, part in zip(files, np.split(np.array(lines), [len(lines) * 9 // 10]), strict=True):
        file.write_text("\n".join(part), "utf-8")
    return pretrain("sentence-order", *files, runs / "plays")


def untrained(training: Path, out: Path) -> dict:
    """A random start with the pretexts' tokenizer and shape: one step, too small to change it."""
    still = dict(steps=1, learning_rate=1e-12, muon_rate=1e-12)
    heedful.train("permutation", training, out=out, overwrite=True, quiet=True, **SHAPE, **still)
    return {"base": str(out)}


def scrambled(vectors: Path, out: Path) -> dict:
    """The same words, and so the same tokenizer, each with another word's vector."""
    words, table = zip(*read_vectors(vectors), strict=True)
    write_vectors(out, words, np.random.default_rng(0).permutation(np.stack(table)))
    return {"vectors": str(out), **SHAPE}


def downstream(task: str, training: Path, test: Path, start: dict) -> dict:
    found = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as out:
            options = (
                TUNING
                | start
                | dict(seed=seed, context=128, dropout=0.1, validations=1, quiet=True)
            )
            heedful.train(task, training, out=out, **options)
            found.append(100 * heedful.evaluate(test, model=out)["accuracy"])
    return {"accuracy": fmean(found), "deviation": stdev(found)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    data, runs = vars(parser.parse_args()).values()
    runs.mkdir(parents=True, exist_ok=True)
    training, test = (data / "wikitext-2-raw" / f"wiki.{name}.raw.gz" for name in ("valid", "test"))
    starts = {"random weights": untrained(training, runs / "random")}
    for task in TASKS:
        out = runs / task
        report = remembered(runs / f"{task}.json", pretrain, task, training, test, out)
        print(task, report, flush=True)
        vectors = out / "vectors.txt"
        starts[task] = {"vectors": str(vectors), **SHAPE} if vectors.exists() else {"base": out}
    plays = data / "tinyshakespeare" / "input.txt.gz"
    print("sentence-order in plays", remembered(runs / "plays.json", order_in_plays, plays, runs))
    starts["scrambled vectors"] = scrambled(runs / "cbow" / "vectors.txt", runs / "scrambled.txt")
    starts["no start"] = SHAPE

    phrases = random.Random(0).sample(
        list(read_labelled([data / "sst2" / "train.tsv.gz"])), PHRASES
    )
    rows = (json.dumps({"text": phrase.texts[0], "label": phrase.label}) for phrase in phrases)
    (runs / "sst2.jsonl").write_text("\n".join(rows))
    treebank = (data / "ud-english-ewt" / f"en_ewt-ud-{name}.conllu.gz" for name in ("dev", "test"))
    sets = {"tag": tuple(treebank), "classify": (runs / "sst2.jsonl", data / "sst2" / "dev.tsv")}
    for task, files in sets.items():
        for name, start in starts.items():
            path = runs / f"{task} from {name}.json"
            print(path.stem, remembered(path, downstream, task, *files, start), flush=True)


if __name__ == "__main__":
    main()
