"""Examples for training and evaluation, streamed from the files that users have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from heedful import limits
from heedful.data.cells import composed, tidy
from heedful.data.chooser import Chooser
from heedful.data.columns import Columns, Format
from heedful.data.conll import read_sentences, tagged_format
from heedful.data.labels import Spellings, as_numbers, match_labels
from heedful.data.lines import read_lines, read_parallel
from heedful.data.rows import TABLES, suffix
from heedful.data.squad import Question, read_squad
from heedful.data.tables import open_table, table_format
from heedful.errors import HeedfulError

__all__ = [
    "Columns",
    "Labelled",
    "Question",
    "Tagged",
    "as_numbers",
    "formats",
    "match_labels",
    "read_labelled",
    "read_pairs",
    "read_questions",
    "read_tagged",
    "read_text",
    "require_use",
]

_FOUND = Columns()


@dataclass(frozen=True)
class Labelled:
    texts: tuple[str, ...]  # one, or a pair
    label: str


@dataclass(frozen=True)
class Tagged:
    words: tuple[str, ...]
    labels: tuple[str, ...]  # one for each word


def read_pairs(paths: Sequence[Path], columns: Columns = _FOUND) -> Iterator[tuple[str, str]]:
    """(source, target) from two parallel files, or from tables. Several --text are joined."""
    files = _files(paths)
    if _are_parallel(files, columns):
        if len(files) != 2 or any(_is_table(path, columns) for path in files):
            raise HeedfulError("Give two parallel text files, the source first, or else tables.")
        for source, target in read_parallel(files[0], files[1], columns.encoding):
            yield composed(source), composed(target)
        return
    for path in files:
        for place, (*sources, target) in open_table(path, columns, Chooser.paired).data():
            source = " ".join(filter(None, sources))
            _require(source, "source text", place, path)
            yield source, _require(target, "target text", place, path)


def read_text(paths: Sequence[Path], columns: Columns = _FOUND) -> Iterator[str]:
    """The lines of plain files, or of a table's texts with an empty line after each row."""
    for text, is_row in read_passages(paths, columns):
        yield from [*text.split("\n"), ""] if is_row else [text]


def read_passages(paths: Sequence[Path], columns: Columns = _FOUND) -> Iterator[tuple[str, bool]]:
    """Each line of a plain file, or the text of each row of a table, and whether it is a row."""
    for path in _files(paths):
        if _is_table(path, columns):
            rows = open_table(path, columns, Chooser.text).data()
            yield from (("\n".join(row), True) for _, row in rows)
        else:
            lines = read_lines(path, columns.encoding, limits.LINE)
            yield from ((composed(line), False) for line in lines)


def read_labelled(paths: Sequence[Path], columns: Columns = _FOUND) -> Iterator[Labelled]:
    """Texts or pairs with their class or score."""
    spelt = Spellings()
    for path in _files(paths):
        for place, (*texts, label) in open_table(path, columns, Chooser.labelled).data():
            filled = tuple(_require(text, "text", place, path) for text in texts)
            label = _require(label, "label", place, path)
            yield Labelled(filled, spelt(label, f"{place.lower()} of {path}"))


def read_tagged(paths: Sequence[Path], columns: Columns = _FOUND) -> Iterator[Tagged]:
    """Sentences with one label for each word."""
    spelt = Spellings()
    for path in _files(paths):
        for sentence in read_sentences(path, columns):
            words = tuple(tidy(word) or word for word, _, _ in sentence)
            labels = (spelt(label, f"{place.lower()} of {path}") for _, label, place in sentence)
            yield Tagged(words, tuple(labels))


def read_questions(paths: Sequence[Path], columns: Columns = _FOUND) -> Iterator[Question]:
    """Questions with their context and the answers in it."""
    for path in _files(paths):
        yield from read_squad(path, columns)


def formats(task: str, columns: Columns, *groups: Sequence[Path]) -> dict[Path, Format]:
    """How each file is read for a task of training. A group is the files of one reading."""

    def of(path: Path, files: Sequence[Path]) -> Format:
        if path.is_dir():
            return "a folder"
        if task == "answer":
            return "JSON"
        if task == "tag":
            return tagged_format(path, columns)
        whole = task == "classify" or (task == "translate" and not _are_parallel(files, columns))
        return table_format(path, columns) if whole or _is_table(path, columns) else "plain text"

    return {path: of(path, files) for files in filter(None, groups) for path in _files(files)}


def require_use(task: str, columns: Columns, *groups: Sequence[Path]) -> None:
    """Each option must act on one of the files, at least."""
    if columns.label and task not in ("translate", "classify", "tag", "answer"):
        raise HeedfulError("--label cannot act on running text. Choose its column with --text.")
    if columns.idle({}) and (found := formats(task, columns, *groups)):
        columns.require_use(found)


def _are_parallel(files: Sequence[Path], columns: Columns) -> bool:
    return len(files) > 1 and not all(_is_table(path, columns) for path in files)


def _files(paths: Sequence[Path]) -> list[Path]:
    files = [Path(path) for path in paths]
    if not files:
        raise HeedfulError("Name at least one file of examples.")
    for path in files:
        if path.is_fifo() or path.is_char_device():
            raise HeedfulError(f"{path} is a pipe, but examples are read twice. Save it to a file.")
    return files


def _is_table(path: Path, columns: Columns) -> bool:
    named = columns.text or columns.label or columns.delimiter or columns.skip
    return suffix(path) in TABLES or bool(named)


def _require(cell: str, what: str, place: str, path: Path) -> str:
    if not cell:
        raise HeedfulError(
            f"{place} of {path} has no {what}. Fill it in, remove the row, "
            "or choose other columns with --text and --label."
        )
    return cell
