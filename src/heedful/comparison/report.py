"""The report: one page that needs no other file, and its charts beside it."""

import base64
from importlib.resources import files

import jinja2

from heedful.checkpoints.saved import atomically
from heedful.comparison.charts import draw
from heedful.comparison.record import CHARTS
from heedful.comparison.results import Comparison, shown, title
from heedful.training.choices import BUDGET, budget_of


def write_report(found: Comparison) -> None:
    charts = draw(found)
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        found=found,
        budget=budget_of(found.shared),
        shared={key: value for key, value in found.shared.items() if key not in BUDGET},
        table=found.table(),
        charts=[base64.b64encode(chart.encode()).decode() for chart in charts],
        vocabularies=len({outcome.vocabulary for outcome in found.finished}),
        shown=shown,
        title=title,
    )
    for name, text in zip((*CHARTS, found.report.name), (*charts, page), strict=True):
        with atomically(found.report.with_name(name)) as partial:
            partial.write_text(text, "utf-8")
