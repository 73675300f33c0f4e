"""Which columns of a table hold the texts and the label: as the user says, or by their looks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from heedful.data.labels import folded, number
from heedful.errors import HeedfulError, require_count

_TEXTS = (
    "text|sentence|string|tweet|review|comment|content|message|body|document|article|passage|"
    "premise|hypothesis|question|context|texto|texte|frase|phrase|satz"
)
_LABELS = (
    "label|class|category|sentiment|polarity|score|rating|quality|similarity|target|"
    "etiqueta|polaridad|sentimiento|clase|classe|klasse"
)
_SOURCES = "source|src|input|prompt|question|article|document"
_TARGETS = "target|tgt|trg|output|completion|response|answer|summary|highlights|reference"
_IDS = "id|idx|index|guid|uuid|unnamed"
_LANGUAGES = "english|german|french|spanish|italian|portuguese|chinese|japanese|russian|deutsch"
_CODES = re.compile("[a-z]{2}|(?i:en|de|fr|es|it|pt|nl|pl|ru|zh|ja|ko|ar)")  # but not "OK" or "No"
_DATE = re.compile(r"\d[\d\s.,:/+TZAPM-]*")


@dataclass(frozen=True)
class Columns:
    """What the user says about a file. Whatever is left out is found from the file itself."""

    text: tuple[str, ...] = ()  # names, or numbers from 1
    label: str | None = None  # also a score, a target text or a tag
    encoding: str = "utf-8"
    header: bool | None = None
    delimiter: str | None = None
    quoting: bool | None = None  # whether quotation marks enclose cells, or are ordinary text
    sheet: str | None = None  # of a workbook
    skip: int | None = None  # lines, or a sheet's rows, above the table
    languages: tuple[str | None, str | None] = (None, None)  # from and to, which may name columns

    def __post_init__(self) -> None:
        text = [self.text] if isinstance(self.text, str | int) else self.text or ()
        object.__setattr__(self, "text", tuple(map(str, text)))
        object.__setattr__(self, "label", None if self.label is None else str(self.label))
        if self.skip is not None:
            require_count("--skip", self.skip, least=0)
            object.__setattr__(self, "skip", min(self.skip, 2**31))  # so that islice takes it
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not re.fullmatch(r'[^"\r\n]', self.delimiter):
            raise HeedfulError(f"--delimiter is one character or tab, not {self.delimiter!r}.")


@dataclass(frozen=True)
class Column:
    """A column with a sample of its cells, leaving out the empty ones."""

    index: int
    name: str  # empty without a header
    cells: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.index + 1} ({self.name or repr(''.join(self.cells[:1])[:25])})"

    def called(self, names: str) -> bool:
        """Whether one of `names` is the last word of the name, as in "#1 ID" or "sentence2"."""
        return bool(re.search(rf"(^|[\W_])({names})s?[\W_\d]*$", folded(self.name)))

    @property
    def length(self) -> float:
        return fmean(map(len, self.cells)) if self.cells else 0

    @property
    def numeric(self) -> bool:
        return sum(number(cell) is not None for cell in self.cells) > 0.8 * len(self.cells)

    @property
    def figures(self) -> bool:
        """Whether it holds numbers, dates or times."""
        return self.numeric or all(map(_DATE.fullmatch, self.cells))

    @property
    def categorical(self) -> bool:
        repeats = 2 * len(set(map(folded, self.cells))) <= len(self.cells)
        return repeats and self.length < 30 and not all(map(is_sentence, self.cells))

    @property
    def prose(self) -> bool:
        wordy = sum(bool(re.search(r"[^\W\d]\s+\S|[\u0e00-\ud7ff]{3}", c)) for c in self.cells)
        return 2 * wordy > len(self.cells) and not self.categorical

    @property
    def identifies(self) -> bool:
        """Whether it only numbers or names the rows."""
        codes = all(re.fullmatch(r"[A-Za-z_-]*\d[\w:-]*", cell) for cell in self.cells)
        unique = len(set(self.cells)) > 0.9 * len(self.cells)
        huge = self.numeric and all(x is None or x > 1e9 for x in map(number, self.cells))
        return self.called(_IDS) or (unique and (huge or (self.index == 0 and codes)))


def is_sentence(cell: str) -> bool:
    """Whether this is too long, or too finished, to be the name of a column or a class."""
    return len(cell.split()) > 3 or cell.rstrip().endswith(tuple(".!?。！？"))


def is_column_name(cell: str) -> bool:
    """Whether this is a usual name for a column, or a language's code."""
    names = "|".join((_TEXTS, _LABELS, _SOURCES, _TARGETS, _IDS, _LANGUAGES))
    return bool(_CODES.fullmatch(cell.strip())) or (
        len(cell.split()) <= 2 and Column(0, cell, ()).called(names)
    )


def position(wanted: str, names: Sequence[str], where: object) -> int:
    """The index of the column with this name or number."""
    found = [i for i, name in enumerate(names) if name and folded(name) == folded(wanted)]
    if len(found) == 1:
        return found[0]
    if wanted.isdecimal() and len(wanted) < 10 and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    known = ", ".join(f"{i} ({name})" if name else str(i) for i, name in enumerate(names, 1))
    raise HeedfulError(
        f"{where} has {len(found) or 'no'} columns called {wanted!r}. "
        f"Give a name or number among {known}."
    )


class Chooser:
    """Hands out a table's columns: first those that the user named, then the obvious ones."""

    def __init__(self, table: Sequence[Column], columns: Columns, where: object) -> None:
        names = [column.name for column in table]
        self.table, self.where, self.languages = table, where, columns.languages
        self.texts = [table[position(name, names, where)] for name in columns.text]
        self.label = None if columns.label is None else table[position(columns.label, names, where)]
        if self.label in self.texts:
            raise HeedfulError(f"--text and --label both name column {self.label} of {where}.")
        used = [c for c in table if c.cells or c.called(f"{_TEXTS}|label")]
        self.free = [column for column in used if column not in (*self.texts, self.label)]
        if len(table) > 2:
            self.free = [column for column in self.free if not column.identifies]

    def text(self) -> list[Column]:
        return self.texts or self._texts(most=1)

    def two_texts(self) -> list[Column]:
        found = self.texts or self._texts(most=2)
        if len(found) != 2:
            raise HeedfulError(f"Name the two columns of {self.where}, each with --text.")
        return found

    def labelled(self) -> list[Column]:
        """One text or two, then the label."""
        if len(self.texts) > 2:
            raise HeedfulError("A label belongs to one text or a pair. Give --text at most twice.")
        label = self.label or self._take(
            "the labels with --label",
            [c for c in self.free if folded(c.name) == "label"],
            [c for c in self.free if c.called(_LABELS) and not (c.prose and c.length > 30)],
            [c for c in self.free if c.categorical or c.numeric],
            [c for c in self.free if not c.prose and not c.called(_TEXTS)],
        )
        return [*(self.texts or self._texts(most=2)), label]

    def paired(self) -> list[Column]:
        """The parts of the source, then the target."""
        source, to = (
            [c for c in self.free if code and c.called(re.escape(folded(code)))]
            for code in self.languages
        )
        if len(source) == 1 and not self.texts and source != to:
            self.texts, self.free = source, [c for c in self.free if c is not source[0]]
        if len(to) == 1 and not self.label and source != to:
            self.label, self.free = to[0], [c for c in self.free if c is not to[0]]
        likely = [c for c in self.free if c.prose or c.called(f"{_SOURCES}|{_TARGETS}")]
        if len(likely) + bool(self.texts) + bool(self.label) >= 2:
            self.free = likely
        sources = self.texts or [c for c in self.free if c.called(_SOURCES)]
        others = [column for column in self.free if column not in sources]
        target = self.label or self._take(
            "the target texts with --label",
            [column for column in others if column.called(_TARGETS)],
            others if sources else others[1:],
        )
        return [*(self.texts or [self._take("the source texts with --text", self.free)]), target]

    def _texts(self, most: int) -> list[Column]:
        likely = [c for c in self.free if c.prose or (c.called(_TEXTS) and not c.numeric)]
        named = [column for column in likely if column.called(_TEXTS)]
        stems = {re.sub(r"\d|[\W_][ab]$", "", folded(c.name)) for c in likely}  # as in s1 and s2
        if len(likely) == most == 2 and len(stems) == 1:
            return sorted(likely, key=lambda column: folded(column.name))
        if len(likely) == most == len(named) == 2:
            return sorted(likely, key=lambda column: column.called("hypothesis|context|passage"))
        plain = [column for column in likely if folded(column.name) == "text"]
        worded = [c for c in self.free if not c.figures or len(self.table) == 1]
        return [self._take("the texts with --text", plain, likely, worded)]

    def _take(self, what: str, *guesses: list[Column]) -> Column:
        """The first guess that finds anything must find exactly one."""
        found = next(filter(None, guesses), [])
        if not found and len(self.table) == 1:
            raise HeedfulError(
                f"{self.where} has only one column. Check --delimiter, or for parallel text "
                "name both files."
            )
        if len(found) != 1:
            raise HeedfulError(
                f"Name the column of {self.where} that holds {what}. "
                f"It has {', '.join(map(str, self.table))}."
            )
        self.free = [column for column in self.free if column is not found[0]]
        return found[0]
