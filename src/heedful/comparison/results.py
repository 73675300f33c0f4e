"""What a comparison finds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

NAMES = {"bleu": "BLEU", "chrf": "chrF", "f1": "F1", "macro_f1": "Macro F1"}
NAMES |= {"pearson": "Pearson's r", "spearman": "Spearman's ρ", "exact_match": "Exact match"}
OF_LOSS = ("bits_per_character", "perplexity")  # the measures for which lower is better


@dataclass(frozen=True)
class Outcome:
    """One variant. If it has an `error`, it has no measurements."""

    name: str
    options: dict[str, Any]
    folder: str  # within the comparison's; `heedful.load` opens it
    error: str | None = None
    shape: str = ""
    parameters: int = 0
    vocabulary: int = 0
    steps: int = 0
    seconds: float = 0.0
    valid_loss: float | None = None  # of the model that was kept
    scores: dict[str, float] = field(default_factory=dict)  # the first is the main one
    by_length: dict[str, float] = field(default_factory=dict)  # the main one, for each group
    tokens_per_second: float = 0.0  # in training, without validation
    examples_per_second: float = 0.0  # in use: for a translator, decoding
    curves: list[dict[str, Any]] = field(default_factory=list, repr=False)  # metrics.jsonl

    @property
    def trained(self) -> bool:
        return self.steps > 0

    @property
    def scored(self) -> bool:
        return self.examples_per_second > 0


@dataclass(frozen=True)
class Comparison:
    report: Path
    task: str
    shared: dict[str, Any]  # the budget, and the choices that all variants have
    tested: bool  # whether scores are on test data, rather than on the validation data
    examples: int  # that were scored; of running text, its characters
    groups: dict[str, int]  # the examples in each range of lengths
    unit: str  # of those lengths
    outcomes: list[Outcome]

    @property
    def finished(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.error is None]

    @property
    def measures(self) -> list[str]:
        return list(dict.fromkeys(name for outcome in self.finished for name in outcome.scores))

    @property
    def counted(self) -> str:
        """The word for what `examples` counts."""
        words = {"translate": "sentences", "lm": "characters", "mlm": "characters"}
        return words.get(self.task, "examples")

    @property
    def speed_name(self) -> str:
        return f"{'Decoding' if self.task == 'translate' else 'Scoring'}, {self.counted}/s"

    def table(self) -> list[list[str]]:
        """A row of headings, and one for each variant that finished."""
        rows = [["Variant", "Layers × width", "Weights", "Steps", "Validation loss"]]
        rows[0] += [*map(title, self.measures), "Training, tokens/s", self.speed_name]
        for x in self.finished:
            row = [
                x.name,
                x.shape,
                f"{x.parameters:,}",
                f"{x.steps:,}",
                shown("loss", x.valid_loss),
            ]
            row += [shown(name, x.scores.get(name)) for name in self.measures]
            rows.append([*row, rate(x.tokens_per_second), rate(x.examples_per_second)])
        return rows


def title(measure: str) -> str:
    return NAMES.get(measure, measure.replace("_", " ").capitalize())


def rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def shown(measure: str, value: float | None) -> str:
    digits = 1 if measure in ("bleu", "chrf", "perplexity") else 3
    return "undefined" if value is None else f"{value:.{digits}f}"
