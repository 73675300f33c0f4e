"""The manual's pages, and the examples in them."""

import inspect
import json
import re
import textwrap
from pathlib import Path

from heedful.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("docs/*.ipynb")]
COMMANDS = [name for name in app if not name.startswith("-")]
FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)


def name_of(page):
    return page.name


def read(name):
    return (ROOT / name).read_text("utf-8")


def cells(page, kind):
    found = json.loads(read(page))["cells"]
    return ["".join(cell["source"]) for cell in found if cell["cell_type"] == kind]


def prose(page):
    return (
        "\n".join(cells(page, "markdown")) if page.suffix == ".ipynb" else FENCE.sub("", read(page))
    )


def blocks(page):
    """The language and the text of each piece of code."""
    if page.suffix == ".ipynb":
        return [("python", source) for source in cells(page, "code")]
    return [(language, textwrap.dedent(code)) for _, language, code in FENCE.findall(read(page))]


def help_examples(command):
    """Without a command, those of the program itself."""
    text = inspect.cleandoc((app[command] if command else app).help)
    return text.partition("For example:\n")[2].partition("\n\n")[0]
