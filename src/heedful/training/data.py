"""The files that a run learns from, and how they are to be read."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from heedful.data.examples import Columns
from heedful.errors import HeedfulError
from heedful.tasks.languages import language_code
from heedful.training.objectives import Objective, objective_for
from heedful.training.survey import Survey

File = str | os.PathLike[str]
Files = File | Sequence[File]


@dataclass(frozen=True)
class Data:
    task: str
    files: Sequence[Path]
    valid: Sequence[Path]
    columns: Columns
    source: str | None
    to: str | None

    @classmethod
    def of(
        cls,
        task: str,
        files: Files,
        valid: Files,
        columns: Columns,
        source: str | None,
        to: str | None,
    ) -> "Data":
        """From a user's arguments. The languages may also name a table's columns."""
        if not files:
            raise HeedfulError("Name the files to train on.")
        if (to or source) and task != "translate":
            raise HeedfulError(f"--to and --from cannot act for {task}.")
        source, to = (code and language_code(code) for code in (source, to))
        columns = replace(columns, languages=(source, to))
        return cls(task, paths(files), paths(valid), columns, source, to)

    @property
    def objective(self) -> type[Objective]:
        return objective_for(self.task, self.task == "classify" and self.files[0].is_dir())

    def read(self, files: Sequence[Path]) -> Iterator[Any]:
        return self.objective.read(files, self.columns)

    def survey(self) -> Survey:
        valid = self.read(self.valid) if self.valid else None
        return Survey(self.objective, lambda: self.read(self.files), valid)


def paths(files: Files) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else [*map(Path, files)]
