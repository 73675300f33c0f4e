"""A small task that needs no download: from dates as people write them to ISO 8601."""

import datetime
import random
from dataclasses import replace
from pathlib import Path

from heedful.training.choices import BUDGET, Choices

_MONTHS = "January February March April May June July August September October November December"
_FORMS = ("{d} {month} {y}", "{month} {d}, {y}", "the {nth} of {month} {y}", "{mon} {nth} {y}")


def demo_choices(choices: Choices) -> Choices:
    """Characters for tokens and a short budget, where the user leaves those open."""
    if not choices.given().keys() & {"tokenizer", "base", "teacher", "vectors"}:
        choices = replace(choices, tokenizer="char")
    return choices if choices.given().keys() & BUDGET else replace(choices, steps=400)


def write_dates(path: Path) -> None:
    generator, rows = random.Random(0), ["source\ttarget"]
    for _ in range(6000):
        date = datetime.date(1900, 1, 1) + datetime.timedelta(generator.randrange(73_000))
        month = _MONTHS.split()[date.month - 1]
        ending = (
            "th" if 4 <= date.day <= 20 else {1: "st", 2: "nd", 3: "rd"}.get(date.day % 10, "th")
        )
        form = generator.choice(_FORMS)
        text = form.format(
            d=date.day, nth=f"{date.day}{ending}", month=month, mon=month[:3], y=date.year
        )
        rows.append(f"{text}\t{date.isoformat()}")
    path.write_text("\n".join(rows) + "\n", "utf-8")
