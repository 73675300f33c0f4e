"""How time and memory grow when the input is ten times as large. For Linux.

    python benchmarks/scaling.py lines line corpus

The models are tiny, so that all the work around a model shows. Each command runs in a fork of one
warmed-up process, on one thread. Its time is the processor's, and its memory the resident peak.
"""

import argparse
import json
import os
import random
import tempfile
import traceback
from contextlib import chdir
from itertools import accumulate, chain, islice
from pathlib import Path

from heedful.cli import main as command

TINY = "--width 32 --layers 1 --precision float32 --device cpu --threads 1 --quiet"
WRITING = "--beam 1 --max-tokens 4 --json"
RUNS = {  # the two sizes, in lines or bytes, and the commands
    "lines": (
        (10_000, 100_000),
        [
            "classify -i in.txt -m classify",
            "classify -i in.csv -m classify -o out.csv",
            "embed -i in.txt -m classify -o out.npy",
            f"translate -i in.txt -m translate {WRITING}",
        ],
    ),
    "line": (
        (100_000, 1_000_000),
        [
            "classify -i in.txt -m classify",
            "embed -i in.txt -m classify",
            "tag -i in.txt -m tag",
            "answer Who? --context-file in.txt -m answer",
            "score -i in.txt -m lm",
            f"translate -i in.txt -m translate {WRITING}",
            f"translate -i unbroken.txt -m translate {WRITING}",
            f"summarize -i in.txt -m translate {WRITING}",
        ],
    ),
    "corpus": (
        (100_000_000, 1_000_000_000),
        [f"train lm in.txt --out run --overwrite --steps 5 --vocabulary 4000 {TINY}"],
    ),
}


def sentences():
    """Made-up words, as unevenly common as real ones."""
    generator = random.Random(0)
    letters = "eeetttaaooiinnsshhrrdlcumwfgypbvké"
    words = ["".join(generator.choices(letters, k=2 + n.bit_length() // 3)) for n in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    while True:
        chosen = generator.choices(words, cum_weights=weights, k=generator.randint(4, 16))
        yield " ".join(chosen).capitalize() + "."


def write(name, lines):
    with open(name, "w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_input(kind, size):
    if kind == "lines":
        write("in.txt", islice(sentences(), size))
        rows = (f"{n},{text}" for n, text in enumerate(islice(sentences(), size)))
        write("in.csv", chain(["id,text"], rows))
    elif kind == "line":
        text = " ".join(islice(sentences(), size // 30)).encode()[:size].decode(errors="ignore")
        write("in.txt", [text])
        write("unbroken.txt", [text.replace(".", "").lower()])
    else:
        generator, some = random.Random(0), list(islice(sentences(), 50_000))
        with open("in.txt", "wb") as file:
            while file.tell() < size:
                file.write((" ".join(generator.choices(some, k=10)) + "\n").encode())


def train_models():
    texts = list(islice(sentences(), 300))
    write("lm.txt", texts)
    write("classify.tsv", ["text\tlabel", *(f"{text}\t{len(text) % 2}" for text in texts)])
    write("translate.tsv", ["en\tde", *(f"{text}\t{text}" for text in texts)])
    write("tag.conll", ("".join(f"{w}\t{'OX'[w[0] == 'e']}\n" for w in t.split()) for t in texts))
    asked = [(text, [{"text": text.split()[0], "answer_start": 0}]) for text in texts]
    write("answer.jsonl", (json.dumps(dict(question=t, context=t, answers=a)) for t, a in asked))
    for path in sorted(Path().iterdir()):
        command(f"train {path.stem} {path} --out {path.stem} --steps 2 {TINY}".split())


def run(text):
    extra = "" if text.startswith("train") else " --threads 1 -q" + " -o out" * (" -o " not in text)
    command((text + extra).split())


def measure(text):
    """Seconds and megabytes."""
    if child := os.fork():
        _, status, usage = os.wait4(child, 0)
        if status:
            raise SystemExit(f"This failed: heedful {text}")
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    try:
        run(text)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main(kinds, scale, only):
    train_models()
    print("| Command | Seconds | Ratio | Peak MB |\n| --- | --- | --- | --- |")
    for kind in kinds:
        sizes, texts = RUNS[kind]
        texts, found = [text for text in texts if only in text], {}
        write_input(kind, max(100, sizes[0] // 1000))
        for text in texts:  # so that imports and kernels are loaded before the fork
            run(text)
        for size in sizes:
            write_input(kind, int(size * scale))
            for text in texts:
                found.setdefault(text, []).append(measure(text))
        for text, ((small, low), (large, high)) in found.items():
            name = f"{kind}: {text.partition(' -m ')[0].partition(' --out')[0]}"
            figures = f"{small:.2f}, {large:.1f} | {large / small:.1f} | {low:.0f}, {high:.0f}"
            print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", choices=RUNS)
    parser.add_argument("--scale", type=float, default=1, help="multiply both sizes by this")
    parser.add_argument("--only", default="", help="run only the commands that hold this text")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(**vars(parser.parse_args()))
