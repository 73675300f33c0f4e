"""`classify` on pictures that are named on the command line, one by one or by their folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import heedful
from heedful.cli.columns import Layout
from heedful.cli.items import Items
from heedful.cli.options import Files, Running
from heedful.cli.results import one_line, write
from heedful.data.folders import names_picture, pictures_in
from heedful.defaults import PICTURE_MODEL, PICTURE_SUFFIXES
from heedful.errors import HeedfulError


@dataclass(frozen=True)
class _Named:
    label: str
    scores: dict[str, float]
    path: str


def named_pictures(texts: Sequence[str], files: Files) -> list[Path]:
    """The pictures that the arguments or -i stand for, or none if they are texts."""
    if texts and files.input:
        return []
    names = texts or ([str(files.input)] if files.input else [])
    if not (any(map(names_picture, names)) or all(map(_like_a_path, names))):
        return []
    paths = []
    for name in names:
        found = pictures_in(Path(name)) if os.path.isdir(name) else [Path(name)]
        if not found and (files.input or name.endswith(os.sep)):  # else it may be just a word
            raise HeedfulError(f"{name} is a folder, and there are no pictures in it.")
        paths += found
    return paths


def _like_a_path(text: str) -> bool:
    """Also where there is no such file, so that a mistyped name is not classified as a text."""
    is_name = " " not in text and "://" not in text
    return os.path.isdir(text) or (is_name and text.lower().endswith(PICTURE_SUFFIXES))


def classify_pictures(paths: list[Path], files: Files, layout: Layout, running: Running) -> None:
    """Each result ends with its picture's path, which a folder or a pattern does not show."""
    items = Items([*map(str, paths)], replace(files, input=None), layout)
    items.sources = [*paths]
    model = running.load(PICTURE_MODEL)
    results = heedful.classify.each(paths, model=model, batch_size=running.batch_size)
    shown = (os.fsencode(path).decode(errors="backslashreplace") for path in paths)
    write(
        (_Named(r.label, r.scores, path) for r, path in zip(results, shown, strict=True)),
        items,
        lambda r: [r.label, f"{r.scores[r.label]:.4f}", one_line(r.path)],
    )
