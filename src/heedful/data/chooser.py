"""Which columns of a table hold the texts and the label: as the user says, or by their looks."""

import re
from collections.abc import Sequence

from heedful.data.cells import folded
from heedful.data.columns import Columns, position
from heedful.data.looks import LABELS, SOURCES, TARGETS, TEXTS, Column
from heedful.errors import HeedfulError


class Chooser:
    """Hands out a table's columns: first those that the user named, then the obvious ones."""

    def __init__(self, table: Sequence[Column], columns: Columns, where: object) -> None:
        names = [column.name for column in table]
        self.table, self.where, self.languages = table, where, columns.languages
        self.texts = [table[position(name, names, where)] for name in columns.text]
        self.label = None if columns.label is None else table[position(columns.label, names, where)]
        if self.label in self.texts:
            raise HeedfulError(f"--text and --label both name column {self.label} of {where}.")
        used = [c for c in table if c.cells or c.called(f"{TEXTS}|label")]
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
            [c for c in self.free if c.called(LABELS) and not (c.prose and c.length > 30)],
            [c for c in self.free if c.categorical or c.numeric],
            [c for c in self.free if not c.prose and not c.called(TEXTS)],
        )
        return [*(self.texts or self._texts(most=2)), label]

    def paired(self) -> list[Column]:
        """The parts of the source, then the target."""
        self.texts = self.texts or self._in_language(self.languages[0])
        self.label = self.label or next(iter(self._in_language(self.languages[1])), None)
        likely = [c for c in self.free if c.prose or c.called(f"{SOURCES}|{TARGETS}")]
        if len(likely) + bool(self.texts) + bool(self.label) >= 2:
            self.free = likely
        sources = self.texts or [c for c in self.free if c.called(SOURCES)]
        others = [column for column in self.free if column not in sources]
        target = self.label or self._take(
            "the target texts with --label",
            [column for column in others if column.called(TARGETS)],
            others if sources else others[1:],
        )
        return [*(self.texts or [self._take("the source texts with --text", self.free)]), target]

    def _in_language(self, code: str | None) -> list[Column]:
        """The column that is named for it, as in "de" or "translation.de", if just one is."""
        found = [c for c in self.free if code and c.called(re.escape(folded(code)))]
        return [self._take("", found)] if len(found) == 1 else []

    def _texts(self, most: int) -> list[Column]:
        likely = [c for c in self.free if c.prose or (c.called(TEXTS) and not c.numeric)]
        named = [column for column in likely if column.called(TEXTS)]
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
