"""The manual names all that the product offers, and nothing else."""

import ast
import dataclasses
import inspect
import json
import re
import sys
from pathlib import Path

import pytest

import heedful
import heedful.model
from docs import write_commands
from heedful import defaults
from heedful.baselines import PredecessorConfig
from heedful.checkpoints.families import FAMILIES
from heedful.checkpoints.saved import Description
from heedful.training.folder import RunFolder
from tests.manual.pages import FENCE, PAGES, ROOT, name_of, prose, read

FUNCTIONS = [name for name in heedful.__all__ if name.islower()]
LINK = re.compile(r"\]\(([^)\s]+)\)")
CODE_LINK = re.compile(r"\[`([\w.]+)`\]\((\.\./src/\S+?\.py)\)")


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def section(page, heading):
    """The cells of each row of its table."""
    text = read(page).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| `")]


def fields(kind):
    return [field.name for field in dataclasses.fields(kind)]


def test_the_page_of_commands_is_current():
    assert read("docs/commands.md") == write_commands.page(), "Run python docs/write_commands.py"
    assert not re.search(r"\|  +[|A-Z]", write_commands.page()), "An option has no help text"


def test_each_function_is_listed_with_its_keywords():
    rows = section("docs/reference.md", "Functions")
    listed = {quoted(name)[0]: quoted(keywords) for name, _, keywords, _ in rows}
    parameters = {n: inspect.signature(getattr(heedful, n)).parameters.values() for n in FUNCTIONS}
    assert listed == {
        name: [p.name for p in found if p.kind == p.KEYWORD_ONLY]
        for name, found in parameters.items()
    }
    assert set(heedful.__all__) <= set(quoted(read("docs/reference.md")))


def test_each_result_is_listed_with_its_fields():
    homes = [sys.modules[getattr(heedful, name).__module__] for name in FUNCTIONS]
    kinds = {name: kind for home in homes for name, kind in vars(home).items()}
    listed = {quoted(a)[0]: quoted(b) for a, b in section("docs/reference.md", "Results")}
    for name, named in listed.items():
        assert [field for field in named if "." not in field] == fields(kinds[name])
    for *_, gives in section("docs/reference.md", "Functions"):
        assert set(quoted(gives)) <= listed.keys()


def test_each_part_of_the_model_is_listed():
    rows = section("docs/reference.md", "The model's parts")
    assert {name for names, _ in rows for name in quoted(names)} == set(heedful.model.__all__)


def test_each_family_and_default_model_is_listed():
    assert FAMILIES.keys() <= set(quoted(prose(ROOT / "docs/checkpoints.md")))
    names = {*defaults.MODELS.values(), defaults.CHAT_MODEL, defaults.PICTURE_MODEL}
    assert names <= set(quoted(prose(ROOT / "docs/running.md")))


def test_each_saved_file_and_key_is_listed():
    listed = {name.rstrip("/") for name in quoted(read("docs/format.md"))}
    files = {path.parts[0] for path in vars(RunFolder(Path())).values() if path.parts}
    older = set(fields(PredecessorConfig)) - set(fields(heedful.model.Config))
    assert {*files, *fields(Description), *older} <= listed
    for description in ROOT.glob("tests/**/heedful.json"):
        saved = {path.name for path in description.parent.iterdir()}
        assert {*saved, *json.loads(read(description))} - {"expected.json"} <= listed


def test_the_readme_lists_every_page():
    assert {ROOT / link.partition("#")[0] for link in LINK.findall(read("README.md"))} >= {
        page for page in PAGES if page.name != "README.md"
    }


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for link in LINK.findall(prose(page)):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in anchors, link


def definition(path, name):
    """The source of a function, a class or a method, without its white space."""
    source = read(f"docs/{path}")
    node = ast.parse(source)
    for part in name.split("."):
        node = next((x for x in node.body if getattr(x, "name", None) == part), None)
        assert node, f"{path} does not define {name}"
    return "".join(" ".join(source.splitlines()[node.lineno - 1 : node.end_lineno]).split())


def test_the_tour_quotes_the_code_as_it_is():
    """An excerpt comes from the definition that was linked last, in the same order."""
    tour = read("docs/tour.md")
    linked = {m.start(): definition(m[2], m[1]) for m in CODE_LINK.finditer(tour)}
    excerpts = [block for block in FENCE.finditer(tour) if block[2] == "python excerpt"]
    assert excerpts
    for excerpt in excerpts:
        rest = linked[max(place for place in linked if place < excerpt.start())]
        for part in excerpt[3].split("\n...\n"):
            _, found, rest = rest.partition("".join(part.split()))
            assert found, f"Bring docs/tour.md up to date:\n{part}"


def test_the_notebook_holds_no_outputs():
    """They would show tweets, which may not be passed on."""
    cells = json.loads(read("docs/spanish-sentiment.ipynb"))["cells"]
    assert not any(cell.get("outputs") for cell in cells)
