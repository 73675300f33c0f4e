"""The commands that write text, and the one that scores it."""

from typing import Annotated, Any

from cyclopts import Parameter

import heedful
from heedful.cli.columns import Layout
from heedful.cli.items import Items
from heedful.cli.options import Decoding, Files, Running
from heedful.cli.results import one_line, output_for, write
from heedful.data.rows import TABLES
from heedful.defaults import CHAT_MODEL, MODELS

_FILES, _RUNNING, _DECODING, _LAYOUT = Files(), Running(), Decoding(), Layout()


def _write_texts(
    results: Any, items: Items, name: str, decoding: Decoding, replaceable: bool = False
) -> None:
    """In a table they are the column `name`. In lines, a line break is shown as \\n.

    The result for a single text keeps its line breaks.
    """

    def plain(result: Any) -> list[str]:
        texts = [one_line(candidate.text).replace("\t", "\\t") for candidate in result.candidates]
        return texts or [result.text if items.single else one_line(result.text)]

    def columns(result: Any) -> dict[str, str]:
        found = [candidate.text for candidate in result.candidates or [result]]
        found += [""] * ((decoding.n_best or 1) - len(found))
        return {f"alternative_{n}" if n else name: text for n, text in enumerate(found)}

    write(results, items, plain, columns, replaceable)


def translate(
    *texts: str,
    to: str | None = None,
    source: Annotated[str | None, Parameter(name=["--from", "--source"])] = None,
    files: Files = _FILES,
    layout: Layout = _LAYOUT,
    running: Running = _RUNNING,
    decoding: Decoding = _DECODING,
) -> None:
    """Translate, line for line, or a column of a table.

    For example:
      heedful translate "I am a student." --to fr
      heedful translate -i book.txt -o buch.txt --to de --precision int8
      heedful translate -i products.csv --text description --to de -o waren.csv

    Parameters
    ----------
    texts
        The texts to translate.
    to
        The code of the language to write, such as de.
    source
        The code of the text's language; en unless given.
    """
    items = Items(texts, files, layout)
    from heedful.tasks.languages import default_translator

    default = running.model or default_translator(to, source)
    results = items.run("translate", running, default, to=to, source=source, **vars(decoding))
    _write_texts(results, items, "translation", decoding, replaceable=True)


def generate(
    *prompts: str,
    chat: bool = False,
    system: str | None = None,
    control_tokens: bool = False,
    files: Files = _FILES,
    layout: Layout = _LAYOUT,
    running: Running = _RUNNING,
    decoding: Decoding = _DECODING,
) -> None:
    """Continue a prompt. A single prompt's text appears as it is written.

    For example:
      heedful generate "Once upon a time" --temperature 0.8 --top-p 0.9 --seed 1
      heedful generate --chat "Why is the sky blue?" --system "Be brief."

    Parameters
    ----------
    prompts
        The texts to continue.
    chat
        Reply to each prompt, in the model's chat template. Typed lines are one conversation.
    system
        With --chat, the system message: how the model is to behave.
    control_tokens
        Obey the spellings of control tokens in the prompt, which are otherwise plain text.
    """
    items, default = Items(prompts, files, layout), CHAT_MODEL if chat else MODELS["generate"]
    options = {"chat": chat, "system": system, "control_tokens": control_tokens, **vars(decoding)}
    plain = not items.table and not files.json and files.kind not in TABLES
    conversing = chat and items.typed
    if (
        not ((items.single or conversing) and plain)
        or max(decoding.beam or 1, decoding.n_best or 1) > 1
    ):
        results = items.run("generate", running, default, **options)
        _write_texts(results, items, "reply" if chat else "continuation", decoding)
        return
    talk: list[dict[str, str]] = []
    with output_for(items) as file:
        options |= {"model": running.load(default), "batch_size": running.batch_size}
        for text in items:
            talk.append({"role": "user", "content": text})
            reply = ""
            for piece in heedful.stream(talk if conversing else text, **options):
                reply += piece
                file.write(piece.encode())
                file.flush()
            talk.append({"role": "assistant", "content": reply})
            file.write(b"\n")
            file.flush()


def summarize(
    *texts: str,
    files: Files = _FILES,
    layout: Layout = _LAYOUT,
    running: Running = _RUNNING,
    decoding: Decoding = _DECODING,
) -> None:
    """Summarise each line, or with --whole the whole input.

    For example:
      heedful summarize -i article.txt --whole

    Parameters
    ----------
    texts
        The texts to summarise.
    """
    items = Items(texts, files, layout)
    _write_texts(items.run("summarize", running, **vars(decoding)), items, "summary", decoding)


def score(
    *texts: str,
    stride: int | None = None,
    pairs: bool = False,
    files: Files = _FILES,
    layout: Layout = _LAYOUT,
    running: Running = _RUNNING,
) -> None:
    """Give the perplexity of each line, or with --whole of the whole input.

    For example:
      heedful score -i essay.txt --whole

    Parameters
    ----------
    texts
        The texts to score.
    stride
        The distance between windows on a long text; half the context unless given.
    pairs
        For an encoder-decoder: each line is a source, a tab and a target.
    """
    items = Items(texts, files, layout, pairs)
    write(
        items.run("score", running, stride=stride),
        items,
        lambda r: [] if r.perplexity is None else [f"{r.perplexity:.3f}"],
        lambda r: {"perplexity": "" if r.perplexity is None else round(r.perplexity, 3)},
    )
