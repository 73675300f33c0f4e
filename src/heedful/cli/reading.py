"""The commands that read text or pictures, and say something of them."""

import dataclasses
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

import heedful
from heedful.cli.columns import Layout
from heedful.cli.items import Items
from heedful.cli.options import Files, Running
from heedful.cli.pictures import classify_pictures, named_pictures
from heedful.cli.results import one_line, write, write_array
from heedful.data.cells import composed
from heedful.data.folders import names_picture
from heedful.data.lines import read_whole
from heedful.data.offsets import as_saved
from heedful.data.rows import DELIMITED, suffix
from heedful.defaults import MODELS, PICTURE_MODEL
from heedful.errors import HeedfulError

_FILES, _RUNNING, _LAYOUT = Files(), Running(), Layout()


def classify(
    *texts: str,
    pairs: bool = False,
    files: Files = _FILES,
    layout: Layout = _LAYOUT,
    running: Running = _RUNNING,
) -> None:
    """Give each text or picture a label and its probability. A table gets two more columns.

    For example:
      heedful classify "A joy from start to finish."
      cat reviews.txt | heedful classify --json
      heedful classify -i reviews.xlsx --text Review -o labelled.xlsx
      heedful classify -i photo.jpg
      heedful classify photos/*/*.jpg

    Parameters
    ----------
    texts
        The texts, or pictures, or folders of pictures.
    pairs
        Each line is two texts with a tab between them. Two arguments are one pair.
    """

    def columns(result: Any) -> dict[str, Any]:
        value = round(result.scores[result.label], 4)
        if len(result.scores) == 1:  # a model that predicts a number
            return {"prediction": value}
        return {"prediction": result.label, "probability": value}

    if pictures := named_pictures(texts, files):
        if pairs or files.whole:
            raise HeedfulError("Each picture is one item, so --pairs and --whole cannot act.")
        classify_pictures(pictures, files, layout, running)
        return
    items = Items(texts, files, layout, pairs or None)
    first = list(islice(items.as_typed, 1))
    items.as_typed = chain(first, items.as_typed)
    listed = any(isinstance(x, str) and names_picture(x) for x in first)
    results = items.run("classify", running, PICTURE_MODEL if listed else "")
    write(results, items, lambda r: [r.label, f"{r.scores[r.label]:.4f}"], columns)


def tag(
    *texts: str,
    pretokenized: bool = False,
    files: Files = _FILES,
    layout: Layout = _LAYOUT,
    running: Running = _RUNNING,
) -> None:
    """Find names and other spans.

    For example:
      heedful tag "Ada Lovelace lived in London."

    Parameters
    ----------
    texts
        The texts to search.
    pretokenized
        A word is whatever lies between spaces.
    """

    def plain(result: Any) -> list[str]:
        return [f"{span.label}: {' '.join(span.text.split())}" for span in result.spans]

    items = Items(texts, files, layout)
    items.as_typed, originals = tee(items.as_typed)
    results = (
        dataclasses.replace(r, spans=as_saved(r.spans, text), words=as_saved(r.words, text))
        for r, text in zip(
            items.run("tag", running, pretokenized=pretokenized), originals, strict=True
        )
    )
    write(results, items, plain, lambda result: {"spans": "; ".join(plain(result))})


def fill(
    *texts: str,
    top_k: int = 5,
    max_tokens: int = 1,
    files: Files = _FILES,
    layout: Layout = _LAYOUT,
    running: Running = _RUNNING,
) -> None:
    """Suggest words for each [MASK].

    For example:
      heedful fill "Paris is the [MASK] of France."

    Parameters
    ----------
    texts
        Texts with one [MASK] or more.
    top_k
        The number of candidates for each mask.
    max_tokens
        Also offer words that take up to this many tokens.
    """

    def plain(result: Any) -> list[str]:
        return [", ".join(f"{c.text} ({c.score:.3f})" for c in mask) for mask in result.candidates]

    items = Items(texts, files, layout)
    results = items.run("fill", running, top_k=top_k, max_tokens=max_tokens)
    write(results, items, plain, lambda r: {"filled": r.text, "candidates": "; ".join(plain(r))})


def answer(
    *questions: str,
    context: str | None = None,
    context_file: Path | None = None,
    max_tokens: int = 30,
    always: bool = False,
    files: Files = _FILES,
    layout: Layout = _LAYOUT,
    running: Running = _RUNNING,
) -> None:
    """Answer questions from a text. Without a context, each line is a question, a tab and its own.

    For example:
      heedful answer "Where did she live?" --context "Ada lived in London."

    Parameters
    ----------
    questions
        The questions to answer.
    context
        The text that holds the answers.
    context_file
        A file that holds that text.
    max_tokens
        The length of the longest answer.
    always
        Give the best span even where the model finds no answer, instead of an empty line.
    """
    if context_file and context is not None:
        raise HeedfulError("Give --context or --context-file, not both.")
    if context_file:
        context = read_whole(context_file, files.encoding)
        if questions or (files.input and suffix(files.input) == ".xlsx"):
            files = dataclasses.replace(files, encoding=_FILES.encoding)  # it has had its use
    if context is None and len(questions) == 1 and "\t" not in questions[0]:
        raise HeedfulError("Give the text that holds the answer, with --context or --context-file.")
    items = Items(questions, files, layout, pairs=context is None)
    if items.table and context is None and not layout.text:
        raise HeedfulError("Give --text twice: for the questions, then for the contexts.")
    items.sources += [context_file] if context_file else []
    items.as_typed, originals = tee(items.as_typed)
    found = items.run(
        "answer",
        running,
        context=context and composed(context),
        max_tokens=max_tokens,
        always=always,
    )
    results = (
        as_saved((result,), item[1] if context is None else context)[0]
        for result, item in zip(found, originals, strict=True)
    )
    write(results, items, lambda r: [one_line(r.text)], lambda r: {"answer": r.text})


def embed(
    *texts: str, files: Files = _FILES, layout: Layout = _LAYOUT, running: Running = _RUNNING
) -> None:
    """Turn each text into a vector: a row of a .npy or .csv file, or else a line of JSON.

    For example:
      heedful embed -i sentences.txt -o vectors.npy
      heedful embed -i reviews.xlsx --text Review -o vectors.npy

    Parameters
    ----------
    texts
        The texts to embed.
    """
    listed = files.json or files.kind not in DELIMITED
    items = Items(texts, dataclasses.replace(files, json=listed), layout)
    if files.output and files.kind == ".npy":
        if files.json or files.output.suffix.lower() == ".gz":
            raise HeedfulError("A .npy file holds plain numbers. Leave out --json and .gz.")
        model = running.load(MODELS["embed"])
        vectors = heedful.embed.each(items, model=model, batch_size=running.batch_size)
        write_array(vectors, heedful.embed([], model=model), items)
    else:
        write(items.run("embed", running), items, lambda vector: [*map(str, vector)])
