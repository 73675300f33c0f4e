"""Pictures that are labelled by where they lie: in a folder for each class."""

import hashlib
import mimetypes
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from heedful.data.cells import folded
from heedful.data.examples import Columns, Labelled
from heedful.data.labels import Spellings
from heedful.defaults import PICTURE_SUFFIXES
from heedful.errors import HeedfulError

_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
_ALSO_PICTURES = (*PICTURE_SUFFIXES, ".dng", ".cr2", ".nef")


@dataclass(frozen=True)
class Pictured(Labelled):
    """Its one text is the picture's path."""

    checksum: str  # of the file, so that copies are known under any name


def read_classes(paths: Sequence[Path], _: Columns) -> Iterator[Pictured]:
    """The pictures at any depth below each class's folder. Hidden files are passed over."""
    spelt = Spellings()
    for top in paths:
        try:
            for folder, pictures in _classes(top).items():
                for path in pictures:
                    with path.open("rb") as file:
                        checksum = hashlib.file_digest(file, "sha256").hexdigest()
                    yield Pictured(
                        (str(path),), spelt(_label(folder), f"The folder {folder}"), checksum
                    )
        except OSError as error:
            raise HeedfulError(f"Cannot read {error.filename}: {error.strerror}.") from None


def names_picture(text: str) -> bool:
    """Whether a text is the name of a picture file that exists."""
    return text.lower().endswith(PICTURE_SUFFIXES) and os.path.isfile(os.path.expanduser(text))


def pictures_in(folder: Path) -> list[Path]:
    """At any depth, in the order of their names."""
    try:
        return _below(folder)
    except OSError as error:
        raise HeedfulError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _classes(top: Path) -> dict[Path, list[Path]]:
    layout = f"Give a folder with a folder for each class, as in {top.name or 'photos'}/cats/1.jpg."
    if not top.is_dir():
        raise HeedfulError(f"{top} is not a folder. {layout}")
    entries = _visible(top)
    if loose := next(filter(is_picture_file, entries), None):
        raise HeedfulError(f"{loose} is in no class's folder. {layout}")
    classes = {entry: found for entry in entries if entry.is_dir() and (found := _below(entry))}
    if not classes:
        raise HeedfulError(f"There are no pictures in {top}. {layout}")
    for folder, pictures in classes.items():
        if folded(folder.name) in _SPLITS and all(path.parent != folder for path in pictures):
            raise HeedfulError(
                f"{top} is already divided, so {folder.name} is not a class. Name one part, such "
                f"as {folder}; training takes another after --valid."
            )
    return classes


def _below(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    if (real := folder.resolve()) in above:  # a link that leads back up
        return []
    return [
        path
        for entry in _visible(folder)
        for path in (_below(entry, (*above, real)) if entry.is_dir() else [entry])
        if is_picture_file(path)
    ]


def _visible(folder: Path) -> list[Path]:
    hidden = (".", "__MACOSX", "@eaDir", "Icon\r")
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith(hidden))


def is_picture_file(path: Path) -> bool:
    """Formats that cannot be read count too: they are to be refused by name, not lost."""
    suffix = path.suffix.lower()
    named = mimetypes.types_map.get(suffix, "").startswith("image/") or suffix in _ALSO_PICTURES
    return named and (path.is_file() or not path.exists())


def _label(folder: Path) -> str:
    return os.fsencode(folder.name).decode(errors="backslashreplace")
