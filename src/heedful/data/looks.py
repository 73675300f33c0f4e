"""What a column seems to hold, by its name and a sample of its cells."""

import re
from dataclasses import dataclass
from statistics import fmean

from heedful.data.cells import folded, number

TEXTS = (
    "text|sentence|string|tweet|review|comment|content|message|body|document|article|passage|"
    "premise|hypothesis|question|context|texto|texte|frase|phrase|satz"
)
LABELS = (
    "label|class|category|sentiment|polarity|score|rating|quality|similarity|target|"
    "etiqueta|polaridad|sentimiento|clase|classe|klasse"
)
SOURCES = "source|src|input|prompt|question|article|document"
TARGETS = "target|tgt|trg|output|completion|response|answer|summary|highlights|reference"
_IDS = "id|idx|index|guid|uuid|unnamed"
_LANGUAGES = "english|german|french|spanish|italian|portuguese|chinese|japanese|russian|deutsch"
_CODES = re.compile("[a-z]{2}|(?i:en|de|fr|es|it|pt|nl|pl|ru|zh|ja|ko|ar)")  # but not "OK" or "No"
_DATE = re.compile(r"\d[\d\s.,:/+TZAPM-]*")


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
    names = "|".join((TEXTS, LABELS, SOURCES, TARGETS, _IDS, _LANGUAGES))
    return bool(_CODES.fullmatch(cell.strip())) or (
        len(cell.split()) <= 2 and Column(0, cell, ()).called(names)
    )
