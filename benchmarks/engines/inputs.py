"""Each job's texts, with the right answers where the data has them."""

import csv
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.engines.jobs import Job
from heedful import Model
from heedful.data.examples import read_labelled, read_tagged
from heedful.data.lines import read_lines, read_parallel

Examples = Iterator[tuple[str, Any]]


def rounds_of(job: Job, data: Path, model: Model) -> tuple[list[list[str]], dict[str, Any]]:
    """The texts of each round, which goes on where the last one stopped, and their answers."""
    examples = list(islice(cycle(_read(job, data, model)), job.size * job.rounds))
    texts = [text for text, _ in examples]
    return [texts[i : i + job.size] for i in range(0, len(texts), job.size)], dict(examples)


def _read(job: Job, data: Path, model: Model) -> Examples:
    match job.data:
        case "multi30k":
            return read_parallel(
                *(data / f"multi30k/test_2016_flickr.{x}.gz" for x in ("en", "de"))
            )
        case "sst2":
            return ((e.texts[0], int(e.label)) for e in read_labelled([data / "sst2/dev.tsv"]))
        case "stsb":
            rows = csv.reader(read_lines(data / "stsb/stsb-en-dev.csv"))
            return ((text, None) for row in rows for text in row[:2])
        case "wnut17":
            sentences = read_tagged([data / "wnut17/emerging.dev.conll"])
            return ((" ".join(sentence.words), None) for sentence in sentences)
        case "prompts":
            return ((" ".join(text.split()[:12]), None) for text in _paragraphs(data))
    return _passages(data, job.length, model)


def _paragraphs(data: Path) -> Iterator[str]:
    lines = read_lines(data / "wikitext-2-raw/wiki.valid.raw.gz")
    return (line.strip() for line in lines if len(line) > 200)


def _passages(data: Path, length: int, model: Model) -> Examples:
    """Running text, cut after `length` tokens."""
    text = ""
    for paragraph in _paragraphs(data):
        text = f"{text} {paragraph}".strip()
        _, offsets = model.tokenizer.locate(text)
        if len(offsets) > length:
            yield text[: offsets[length - 1][1]], None
            text = ""
