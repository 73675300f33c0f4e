"""The commands that run a model. Each is a thin call of the Python function of the same name."""

import dataclasses
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import heedful
from heedful.cli.options import Decoding, Files, Running
from heedful.cli.streams import Items, as_json, destination, progress, write, write_array
from heedful.data.lines import read_lines
from heedful.defaults import MODELS
from heedful.errors import HeedfulError

_FILES, _RUNNING, _DECODING = Files(), Running(), Decoding()


def _run(job: str, items: Items, running: Running, default: str = "", **options: Any) -> Any:
    model = running.load(default or MODELS[job])
    batch_size = 1 if items.typed else running.batch_size  # answer each line as it is typed
    return getattr(heedful, job).each(items, model=model, batch_size=batch_size, **options)


def _write_texts(results: Any, items: Items, files: Files) -> None:
    """Line breaks that a model writes are shown as \\n, unless the input is a single text."""

    def plain(result: Any) -> str:
        texts = [candidate.text.replace("\t", "\\t") for candidate in result.candidates]
        text = "\t".join(texts) if texts else result.text
        return text if items.single and not texts else _one_line(text)

    write(results, items, files, plain)


def _one_line(text: str) -> str:
    return text.replace("\r", "\\r").replace("\n", "\\n")


def translate(
    *texts: str,
    to: str | None = None,
    source: Annotated[str | None, Parameter(name=["--from", "--source"])] = None,
    files: Files = _FILES,
    running: Running = _RUNNING,
    decoding: Decoding = _DECODING,
) -> None:
    """Translate, line for line.

    ```
    heedful translate "I am a student." --to fr
    heedful translate -i book.txt -o buch.txt --to de --precision int8
    ```

    Parameters
    ----------
    to
        The code of the language to write, such as de.
    source
        The code of the text's language; en unless given.
    """
    items = Items(texts, files)
    from heedful.tasks.languages import default_translator

    default = running.model or default_translator(to, source)
    results = _run("translate", items, running, default, to=to, source=source, **vars(decoding))
    _write_texts(results, items, files)


def generate(
    *prompts: str,
    control_tokens: bool = False,
    files: Files = _FILES,
    running: Running = _RUNNING,
    decoding: Decoding = _DECODING,
) -> None:
    """Continue a prompt. A single prompt's text appears as it is written.

    ```
    heedful generate "Once upon a time" --temperature 0.8 --top-p 0.9 --seed 1
    ```

    Parameters
    ----------
    control_tokens
        Obey the spellings of control tokens in the prompt, which are otherwise plain text.
    """
    items, options = Items(prompts, files), {"control_tokens": control_tokens, **vars(decoding)}
    if not items.single or files.json or max(decoding.beam or 1, decoding.n_best or 1) > 1:
        _write_texts(_run("generate", items, running, **options), items, files)
        return
    (prompt,) = items
    with destination(files.output) as file:
        model = running.load(MODELS["generate"])
        for piece in heedful.stream(prompt, model=model, batch_size=running.batch_size, **options):
            file.write(piece.encode())
            file.flush()
        file.write(b"\n")


def summarize(
    *texts: str, files: Files = _FILES, running: Running = _RUNNING, decoding: Decoding = _DECODING
) -> None:
    """Summarise each line, or with --whole the whole input.

    ```
    heedful summarize -i article.txt --whole
    ```
    """
    items = Items(texts, files)
    _write_texts(_run("summarize", items, running, **vars(decoding)), items, files)


def score(
    *texts: str,
    stride: int | None = None,
    pairs: bool = False,
    files: Files = _FILES,
    running: Running = _RUNNING,
) -> None:
    """Give the perplexity of each line, or with --whole of the whole input.

    ```
    heedful score -i essay.txt --whole
    ```

    Parameters
    ----------
    stride
        The distance between windows on a long text; half the context unless given.
    pairs
        For an encoder-decoder: each line is a source, a tab and a target.
    """
    items = Items(texts, files, pairs)
    results = _run("score", items, running, stride=stride)
    write(results, items, files, lambda r: "" if r.perplexity is None else f"{r.perplexity:.3f}")


def classify(
    *texts: str, pairs: bool = False, files: Files = _FILES, running: Running = _RUNNING
) -> None:
    """Give each text a label, followed by its probability.

    ```
    heedful classify "A joy from start to finish."
    cat reviews.txt | heedful classify --json
    ```

    Parameters
    ----------
    pairs
        Each line is two texts with a tab between them. Two arguments are one pair.
    """
    items = Items(texts, files, pairs)
    write(
        _run("classify", items, running),
        items,
        files,
        lambda r: f"{r.label}\t{r.scores[r.label]:.4f}",
    )


def tag(
    *texts: str, pretokenized: bool = False, files: Files = _FILES, running: Running = _RUNNING
) -> None:
    """Find names and other spans.

    ```
    heedful tag "Ada Lovelace lived in London."
    ```

    Parameters
    ----------
    pretokenized
        A word is whatever lies between spaces.
    """

    def plain(result: Any) -> str:
        return "\t".join(f"{span.label}: {' '.join(span.text.split())}" for span in result.spans)

    items = Items(texts, files)
    write(_run("tag", items, running, pretokenized=pretokenized), items, files, plain)


def fill(*texts: str, top_k: int = 5, files: Files = _FILES, running: Running = _RUNNING) -> None:
    """Suggest words for each [MASK].

    ```
    heedful fill "Paris is the [MASK] of France."
    ```

    Parameters
    ----------
    top_k
        The number of candidates for each mask.
    """

    def plain(result: Any) -> str:
        lists = (", ".join(f"{c.text} ({c.score:.3f})" for c in mask) for mask in result.candidates)
        return "\t".join(lists)

    items = Items(texts, files)
    write(_run("fill", items, running, top_k=top_k), items, files, plain)


def answer(
    *questions: str,
    context: str | None = None,
    context_file: Path | None = None,
    max_tokens: int = 30,
    files: Files = _FILES,
    running: Running = _RUNNING,
) -> None:
    """Answer questions from a text. Without a context, each line is a question, a tab and its own.

    ```
    heedful answer "Where did she live?" --context "Ada Lovelace lived in London."
    ```

    Parameters
    ----------
    context
        The text that holds the answers.
    context_file
        A file that holds that text.
    max_tokens
        The length of the longest answer.
    """
    if context_file and context is not None:
        raise HeedfulError("Give --context or --context-file, not both.")
    if context_file:
        context = "\n".join(read_lines(context_file, files.encoding))
    if context is None and len(questions) == 1 and "\t" not in questions[0]:
        raise HeedfulError("Give the text that holds the answer, with --context or --context-file.")
    items = Items(questions, files, pairs=context is None)
    results = _run("answer", items, running, context=context, max_tokens=max_tokens)
    write(results, items, files, lambda result: _one_line(result.text))


def embed(*texts: str, files: Files = _FILES, running: Running = _RUNNING) -> None:
    """Turn each text into a vector: a row of a .npy file, or else a JSON list on a line.

    ```
    heedful embed -i sentences.txt -o vectors.npy
    ```
    """
    items = Items(texts, files)
    if files.output and files.output.suffix == ".npy":
        if files.json:
            raise HeedfulError("A .npy file cannot hold JSON. Leave out --json.")
        model = running.load(MODELS["embed"])
        vectors = heedful.embed.each(items, model=model, batch_size=running.batch_size)
        write_array(progress(vectors, items, files), heedful.embed([], model=model), files.output)
    else:
        files = dataclasses.replace(files, json=False)
        write(_run("embed", items, running), items, files, lambda vector: dumps(vector.tolist()))


def info(model: str, /, *, revision: str | None = None, json: bool = False) -> None:
    """Show the shape, size and cost of a checkpoint or a preset.

    ```
    heedful info transformer-base
    ```

    Parameters
    ----------
    model
        A Hugging Face name, a folder or a preset.
    revision
        A branch, tag or commit on the Hub.
    json
        Write one JSON object.
    """
    result = heedful.info(model, revision=revision)
    rows = []
    for key, value in vars(result).items():
        shown = f"{value:,}" if isinstance(value, int) else value
        if value:
            rows.append(f"{key:25}{', '.join(value) if isinstance(value, tuple) else shown}")
    with destination(None) as file:
        file.write(((as_json(result) if json else "\n".join(rows)) + "\n").encode())


COMMANDS = (translate, generate, summarize, score, classify, tag, fill, answer, embed, info)
