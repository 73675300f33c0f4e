"""A comparison's charts, as SVG. A variant has the same colour and line in all of them."""

import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from heedful.comparison.results import OF_LOSS, Comparison, Outcome, rate, shown, title

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_SETTINGS: Any = {
    "svg.fonttype": "none",  # the reader's own fonts then draw any script
    "svg.hashsalt": "heedful",
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
}


def draw(found: Comparison) -> list[str]:
    """Learning curves, scores and speeds."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return [_svg(chart(found)) for chart in (_learning, _scores, _speed)]


def _learning(found: Comparison) -> Figure:
    clock, main = "seconds" if "minutes" in found.shared else "step", [*found.measures, ""][0]
    panels = [("train", "loss", "Training loss"), ("valid", "loss", "Validation loss")]
    if main and main not in OF_LOSS:
        greedy = ", greedy search" * (found.task == "translate")
        panels.append(("valid", main, f"Validation {title(main)}{greedy}"))
    names = _labels(found)
    columns = min(len(names), 135 // (max(map(len, names)) + 8))
    figure, row = _figure(len(panels), 2.8 + 0.2 * math.ceil(len(names) / columns))
    for axes, (split, measure, heading) in zip(row, panels, strict=True):
        for number, outcome in enumerate(found.finished):
            points = [e for e in outcome.curves if e["split"] == split and measure in e]
            marks: dict[str, Any] = {"marker": ""} if split == "train" else {}
            x, y = ([point[key] for point in points] for key in (clock, measure))
            axes.plot(x, y, **_style(number) | marks)
        axes.set(title=heading, xlabel=clock, xlim=(0, None))
        axes.grid(alpha=0.3)
    lines = [Line2D([], [], **_style(number)) for number in range(len(found.finished))]
    figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _scores(found: Comparison) -> Figure:
    main = [*found.measures, ""][0]
    figure, row = _figure(1 + bool(found.groups), max(2.8, _height(found)))
    data = "test" if found.tested else "validation"
    _bars(row[0], found, lambda x: x.scores.get(main, 0), lambda value: shown(main, value))
    row[0].set_title(f"{title(main)} on the {data} data{' (lower is better)' * (main in OF_LOSS)}")
    if found.groups:
        for number, outcome in enumerate(found.finished):
            values = [outcome.by_length.get(name, float("nan")) for name in found.groups]
            row[1].plot(values, **_style(number))
        ticks = [f"{name}\n({count:,})" for name, count in found.groups.items()]
        row[1].set_xticks(range(len(ticks)), ticks)
        row[1].set(title=f"{title(main)} by length", xlabel=f"{found.unit} in the input (examples)")
        row[1].set_xlim(-0.3, len(ticks) - 0.7)  # also a group that has no score
        row[1].grid(alpha=0.3)
    return figure


def _speed(found: Comparison) -> Figure:
    figure, (training, using) = _figure(2, _height(found))
    _bars(training, found, lambda x: x.tokens_per_second, rate)
    _bars(using, found, lambda x: x.examples_per_second, rate)
    using.tick_params(labelleft=False)
    training.set_title("Training, tokens/s")
    using.set_title(found.speed_name)
    return figure


def _bars(
    axes: Axes, found: Comparison, value: Callable[[Outcome], float], text: Callable[[float], str]
) -> None:
    places = range(len(found.finished))
    colours = [_style(number)["color"] for number in places]
    bars = axes.barh(places, [*map(value, found.finished)], 0.7, color=colours)
    axes.bar_label(bars, fmt=text, padding=3)
    axes.set_yticks(places, _labels(found))
    axes.invert_yaxis()
    axes.margins(x=0.15)


def _labels(found: Comparison) -> list[str]:
    """A long name would leave no room for the chart. The tables have all of it."""
    names = (outcome.name for outcome in found.finished)
    return [name if len(name) <= 36 else f"{name[:17]}…{name[-18:]}" for name in names]


def _style(number: int) -> dict[str, Any]:
    turn, colour = divmod(number, len(_COLOURS))
    line, marker = ("-", "--", ":")[turn % 3], "os^Dv"[number % 5]
    return dict(color=_COLOURS[colour], linestyle=line, linewidth=1.3, marker=marker, markersize=4)


def _height(found: Comparison) -> float:
    return 0.8 + 0.28 * len(found.finished)


def _figure(panels: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(9.5, height), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    nothing = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(text, format="svg", metadata=nothing)
    return text.getvalue()
