"""A run's folder: the best model at the top, and below it what resuming needs."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from heedful.checkpoints import saved
from heedful.checkpoints.files import TOKENIZER_FILES
from heedful.errors import HeedfulError


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.weights, self.plan = path / saved.WEIGHTS, path / "run.json"
        self.metrics, self.curve = path / "metrics.jsonl", path / "curve.png"
        self.vectors = path / "vectors.txt"
        self.events = path / "tensorboard"
        self.state = path / "resume.safetensors"
        self.tokens = path / ".tokens"  # users' text, so it is removed when the run ends
        self.staging, self._arriving = path / ".preparing", path / ".prepared"
        self.replaced = path / ".replaced"  # a numbered folder for each model that is overwritten
        self._leaving = self.replaced / "moving"

    def _contents(self) -> list[Path]:
        """What a run writes, and what would make the folder pass for another model."""
        names = (
            saved.DESCRIPTION,
            "config.json",
            "generation_config.json",
            "modules.json",
            *TOKENIZER_FILES,
        )
        own = [
            self.plan,
            self.state,
            self.weights,
            self.metrics,
            self.curve,
            self.vectors,
            self.events,
            self.tokens,
        ]
        return own + [self.path / name for name in names]

    def require_free(self, overwrite: bool, inputs: Sequence[Path]) -> None:
        """`overwrite` replaces a model, never files that only share a name with a model's."""
        if self.path.exists() and not self.path.is_dir():
            raise HeedfulError(f"{self.path} is a file. --out names a folder.")
        for given in inputs:
            if given.is_dir() and self.path.resolve().is_relative_to(given.resolve()):
                raise HeedfulError(f"--out would become a part of {given}. Choose another folder.")
        if (self._arriving / self.plan.name).exists():
            self._move_in()
        found = self._found()
        is_model = self.plan in found or self.weights in found or self._leaving.exists()
        read = {path.resolve() for path in inputs}
        if in_the_way := next((p for p in found if not is_model or p.resolve() in read), None):
            raise HeedfulError(f"A run would replace {in_the_way}. Choose another --out.")
        if found and not overwrite:
            raise HeedfulError(
                f"{self.path} already holds a model. Go on training it with --resume, replace it "
                "with --overwrite, or choose another --out."
            )

    def clear_staging(self) -> Path:
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir(parents=True)
        return self.staging

    def install(self) -> None:
        """Put what was prepared in place. What the folder held is kept until `tidy_up`.

        Each stage has a folder of its own, so the next run finishes one that was killed halfway.
        """
        for path in self._found():
            self._leaving.mkdir(parents=True, exist_ok=True)
            path.replace(self._leaving / path.name)
        if self._leaving.exists():
            self._leaving.replace(self.replaced / str(len([*self.replaced.iterdir()])))
        shutil.rmtree(self._arriving, ignore_errors=True)
        self.staging.replace(self._arriving)
        self._move_in()

    def tidy_up(self) -> None:
        """Remove what only an unfinished run needs. Each goes at once: half would be trusted."""
        for path in (self.tokens, self.replaced, self._arriving, *self.path.glob(".*.saving")):
            with suppress(OSError):
                path.replace(self.staging)
            shutil.rmtree(self.staging, ignore_errors=True)

    def remove(self) -> None:
        """The run's files, and the folder unless it holds others."""
        self.clear_staging()
        self.install()  # nothing, in their place
        self.tidy_up()
        with suppress(OSError):
            self.path.rmdir()

    def _found(self) -> list[Path]:
        return [path for path in self._contents() if path.exists()]

    def _move_in(self) -> None:
        for path in sorted(self._arriving.iterdir(), key=lambda path: path.name == self.plan.name):
            path.replace(self.path / path.name)  # the plan comes last: it says that all is there
        self._arriving.rmdir()
