"""What a run shows and records: a live line, metrics as JSON Lines, TensorBoard and a curve."""

import json
import sys
import time
from contextlib import ExitStack
from statistics import fmean
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from heedful.data.lines import read_lines
from heedful.errors import HeedfulError
from heedful.training.folder import RunFolder
from heedful.training.run import Position

_POINTS = 200  # of training loss, in a whole run
_SHOWN = (
    "loss",
    "perplexity",
    "bleu",
    "chrf",
    "accuracy",
    "macro_f1",
    "f1",
    "exact_match",
    "pearson",
)


class Report(ExitStack):
    """Only a report that `records` writes files, and only a `visible` one prints."""

    def __init__(self, folder: RunFolder, records: bool, visible: bool, tensorboard: bool) -> None:
        super().__init__()
        self.folder, self.records, self.visible = folder, records, visible and records
        self.console = Console(
            file=sys.stderr, quiet=not self.visible, markup=False, highlight=False, emoji=False
        )
        self.entries: list[dict[str, Any]] = []
        self._losses: list[float] = []
        self._point = 0
        self._board: Any = _board_writer() if tensorboard and records else None

    def begin(self, position: Position, progress: float) -> None:
        """Entries from after the point that the run resumes from are dropped."""
        if self.records and self.folder.metrics.exists():
            lines = [line for line in read_lines(self.folder.metrics) if line.endswith("}")]
            self.entries = [e for e in map(json.loads, lines) if e["step"] <= position.step]
        if self.records:
            self._file = self.enter_context(self.folder.metrics.open("w", encoding="utf-8"))
            self._file.writelines(json.dumps(entry) + "\n" for entry in self.entries)
            self.callback(self._draw)
        if self._board:
            self._board = self.enter_context(
                self._board(self.folder.events, purge_step=position.step + 1)
            )
        columns = BarColumn(24), TextColumn("{task.description}", markup=False)
        live = self.visible and self.console.is_terminal
        self._bar = self.enter_context(
            Progress(*columns, console=self.console, transient=True, disable=not live)
        )
        self._task = self._bar.add_task("", total=1)
        self._start = time.monotonic(), position.tokens, progress

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    def step(self, position: Position, progress: float, loss: float, rate_factor: float) -> None:
        self._losses.append(loss)
        seconds = max(1e-9, time.monotonic() - self._start[0])
        speed, mean = (position.tokens - self._start[1]) / seconds, fmean(self._losses[-50:])
        left = seconds * (1 - progress) / max(1e-9, progress - self._start[2])
        line = f"step {position.step}  loss {mean:.3f}  {speed:,.0f} tokens/s  {_clock(left)} left"
        self._bar.update(self._task, completed=progress, description=line)
        if int(progress * _POINTS) > self._point:
            measures = {
                "loss": fmean(self._losses),
                "tokens_per_second": speed,
                "rate_factor": rate_factor,
            }
            self._record("train", position, measures)
            self._point, self._losses = int(progress * _POINTS), []

    def validation(
        self,
        position: Position,
        measures: dict[str, Any],
        samples: list[tuple[str, str]],
        best: bool,
    ) -> None:
        self._record("valid", position, measures)
        what = "average" if "averaged" in measures else f"step {position.step}"
        self.say(f"{_clock(position.seconds)}  {what}  {summary(measures)}{'  (best)' * best}")
        for given, written in samples:
            self.say(f"    {given[:100]!r} -> {written[:200]!r}")

    def _record(self, split: str, position: Position, measures: dict[str, Any]) -> None:
        if not self.records:
            return
        entry = {
            "split": split,
            "step": position.step,
            "seconds": round(position.seconds, 2),
            **measures,
        }
        self.entries.append(entry)
        print(json.dumps(entry), file=self._file, flush=True)
        for name, value in measures.items() if self._board else ():
            self._board.add_scalar(f"{split}/{name}", value, position.step)

    def _draw(self) -> None:
        from matplotlib.figure import Figure

        measure = next((m for m in _SHOWN[2:] if any(m in e for e in self.entries)), None)
        figure = Figure(figsize=(10 if measure else 6, 4))
        panels = figure.subplots(
            1, 2 if measure else 1, squeeze=False, gridspec_kw={"bottom": 0.13}
        )[0]
        for panel, name in zip(panels, ("loss", measure), strict=False):
            for split, style, colour in (("train", "-", "#0072b2"), ("valid", "o-", "#d55e00")):
                if points := [
                    (e["step"], e[name]) for e in self.entries if e["split"] == split and name in e
                ]:
                    panel.plot(*zip(*points, strict=True), style, color=colour, label=split)
            panel.set(xlabel="step", ylabel=name)
            panel.grid(alpha=0.3)
        if self.entries:
            panels[0].legend()
            figure.savefig(self.folder.curve)


def summary(measures: dict[str, Any]) -> str:
    return "  ".join(f"{name} {measures[name]:.4g}" for name in _SHOWN if name in measures)


def _clock(seconds: float) -> str:
    hours, rest = divmod(round(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"


def _board_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise HeedfulError(
            "--tensorboard needs the extra of that name: pip install tensorboard"
        ) from None
    return SummaryWriter
