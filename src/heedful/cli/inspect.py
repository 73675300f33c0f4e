"""The command that writes a page of what a model computes."""

import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from heedful.cli.items import require_encoded
from heedful.cli.options import Decoding, Running
from heedful.cli.streams import destination, notice
from heedful.data.cells import composed
from heedful.data.lines import read_whole
from heedful.errors import HeedfulError

_RUNNING, _DECODING = Running(), Decoding()


def inspect(
    *texts: str,
    input: Annotated[Path | None, Parameter(alias="-i", allow_leading_hyphen=True)] = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    encoding: str = "utf-8",
    target: str | None = None,
    generate: bool = False,
    to: str | None = None,
    source: Annotated[str | None, Parameter(name=["--from", "--source"])] = None,
    chat: bool = False,
    system: str | None = None,
    control_tokens: bool = False,
    layers: str | None = None,
    silence: list[str] | None = None,
    running: Running = _RUNNING,
    decoding: Decoding = _DECODING,
) -> None:
    """Write a page that shows a model's attention, and works offline.

    For example:
      heedful inspect "The animal was too tired." -o attention.html
      heedful inspect "I am a student." --to fr
      heedful inspect -i photo.jpg

    Parameters
    ----------
    texts
        One text, or the two of a pair.
    input
        Read this file, as one text or a picture. Without it or a text, read standard input.
    output
        The page to write. By default attention.html, with a number if that exists.
    encoding
        The encoding of the input.
    target
        The translation to look at instead of the model's own, or the text after a prompt.
    generate
        Let the model continue the text. An encoder-decoder does so anyway.
    to
        The code of the language to translate into.
    source
        The code of the text's language.
    chat
        Put the text in the model's chat template.
    system
        With --chat, the system message.
    control_tokens
        Obey spellings such as <|endoftext|> in a prompt.
    layers
        Keep only these layers, counted from 0, as in 0,4-6.
    silence
        Set a head's weights to zero: LAYER.HEAD, or for a translator encoder.LAYER.HEAD,
        decoder.LAYER.HEAD or cross.LAYER.HEAD. May be given more than once, or with commas.
    """
    if len(texts) > 2 or (texts and input):
        raise HeedfulError(
            "Give one text in quotation marks, the two of a pair, or a file with -i."
        )
    if not texts and not input and sys.stdin.isatty():
        raise HeedfulError('Give a text to inspect, as in `heedful inspect "It was tired."`.')
    path = None if input == Path("-") else input
    if path and not path.exists():  # before a model is fetched
        raise HeedfulError(f"There is no file {path}.")
    if path and output and output.exists() and output.samefile(path):
        raise HeedfulError(f"The page would overwrite its input, {path}. Choose another -o.")
    chosen = None if layers is None else _layers(layers)

    from heedful.inspection import trace

    trace.require_page_name(output or "")
    item = texts if len(texts) == 2 else texts[0] if texts else str(path or "")
    writes = generate or target is not None
    usual = "" if running.model else trace.default_model(item, writes, to, source, chat)
    model = running.load(usual)
    require_encoded(encoding, not texts and not model.pictures)
    if not texts and not model.pictures:
        if trace.is_picture(item):
            raise HeedfulError(f"{model.name} reads text, not pictures.")
        item = read_whole(path, encoding)
    elif not texts and not path:
        raise HeedfulError(f"{model.name} reads a picture. Name its file with -i.")
    if not model.pictures:  # a file's name is not respelt
        item = composed(item) if isinstance(item, str) else (composed(item[0]), composed(item[1]))
    page = trace.inspect(
        item,
        model=model,
        target=target and composed(target),
        generate=generate,
        to=to,
        source=source,
        chat=chat,
        system=system,
        control_tokens=control_tokens,
        layers=chosen,
        silence=[head.strip() for heads in silence or () for head in heads.split(",")],
        batch_size=running.batch_size,
        **vars(decoding),
    ).html()
    output = output or _unused()
    with destination(output) as file:
        file.write(page.encode())
    if output != Path("-"):
        notice(f"Wrote {output} ({len(page) / 1e6:.1f} MB). Open it in a browser.")


def _layers(text: str) -> list[int]:
    chosen: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise HeedfulError(f"Name layers by their numbers, as in 0,4-6, not as {text!r}.")
        chosen += range(int(match[1]), int(match[2] or match[1]) + 1)
    return chosen


def _unused() -> Path:
    path, number = Path("attention.html"), 1
    while path.exists():
        path = Path(f"attention-{(number := number + 1)}.html")
    return path
