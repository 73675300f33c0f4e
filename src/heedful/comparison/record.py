"""A comparison's folder: a run for each variant, and in comparison.json what has been done."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

from heedful.checkpoints import saved
from heedful.checkpoints.files import inside, reading
from heedful.comparison.results import Outcome
from heedful.errors import HeedfulError
from heedful.training.folder import RunFolder

REPORT, CHARTS = "report.html", ("learning.svg", "scores.svg", "speed.svg")
TEST = "test data"  # among the terms


class Record:
    """`terms` are what all variants share. Of them, only the test data may change on resuming."""

    def __init__(self, folder: Path, terms: dict[str, Any]) -> None:
        self.folder, self.path, self.terms = folder, folder / "comparison.json", terms
        self.gflops: float | None = None  # one test of the machine sizes all variants
        self.outcomes: dict[str, Outcome] = {}

    def begin(self, overwrite: bool, inputs: Sequence[Path]) -> None:
        """`overwrite` removes what an earlier comparison wrote, and nothing else."""
        if self.folder.is_file():
            raise HeedfulError(f"{self.folder} is a file. --out names a folder.")
        pages = [self.folder / name for name in (REPORT, *CHARTS)]
        if not self.path.exists():
            if in_the_way := next(filter(Path.exists, pages), None):
                raise HeedfulError(f"The report would replace {in_the_way}. Choose another --out.")
            return
        if not overwrite:
            raise HeedfulError(
                f"{self.folder} already holds a comparison. Go on with --resume, replace it with "
                "--overwrite, or choose another --out."
            )
        runs = [self.run(outcome) for outcome in self._read()[2].values()]
        for run in runs:
            if run.path.resolve() in map(Path.resolve, inputs):
                raise HeedfulError(f"--overwrite would remove {run.path}. Choose another --out.")
            run.require_free(True, inputs)
        for run in runs:
            run.remove()
        for page in pages:
            page.unlink(missing_ok=True)

    def resume(self) -> None:
        if not self.path.exists():
            raise HeedfulError(f"{self.folder} holds no comparison to resume.")
        terms, self.gflops, self.outcomes = self._read()
        for key in sorted((terms.keys() | self.terms.keys()) - {TEST}):
            if (then := terms.get(key)) != (now := self.terms.get(key)):
                then, now = ("left out" if x is None else x for x in (then, now))
                option = "--" + key.replace("_", "-")
                change = f"other {key}" if "data" in key else f"{option} {then}, not {now}"
                raise HeedfulError(
                    f"The comparison began with {change}. Repeat its command, or change --out."
                )
        if terms.get(TEST) != self.terms[TEST]:  # the models stand, and are scored again
            unscored: dict[str, Any] = dict(scores={}, by_length={}, examples_per_second=0.0)
            self.outcomes = {name: replace(x, **unscored) for name, x in self.outcomes.items()}

    def enter(self, name: str, options: dict[str, Any]) -> None:
        """Give a new variant a folder. One that never started may change its options."""
        if known := self.outcomes.get(name):
            if known.options != options and self.run(known).plan.exists():
                raise HeedfulError(f"The variant {name} began with other options. Give a new name.")
            if known.options == options and known.error is None:
                return
            folder = known.folder
        else:
            stem = "-".join(re.findall(r"[^\W_]+", name.lower()))[:60] or "variant"
            taken = {outcome.folder for outcome in self.outcomes.values()}
            names = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
            folder = next(x for x in names if x not in taken and not (self.folder / x).exists())
        self.outcomes[name] = Outcome(name, options, folder)

    def run(self, outcome: Outcome) -> RunFolder:
        return RunFolder(inside(self.folder, outcome.folder))

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        variants = [asdict(outcome) for outcome in self.outcomes.values()]
        saved.write_versioned(
            self.path, {"terms": self.terms, "gflops": self.gflops, "variants": variants}
        )

    def _read(self) -> tuple[dict[str, Any], float | None, dict[str, Outcome]]:
        contents = saved.read_versioned(self.path)
        with reading(self.path):
            outcomes = {own["name"]: Outcome(**own) for own in contents["variants"]}
            return dict(contents["terms"]), contents["gflops"], outcomes
