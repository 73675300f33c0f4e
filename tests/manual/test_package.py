"""What an installation gets. .ci/install tries one for real."""

import ast
import importlib.metadata
import re
import sys
import tomllib
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.manual.pages import ROOT, read

PROJECT = tomllib.loads(read("pyproject.toml"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def names(requirements):
    return {re.match(r"[\w-]+", text)[0].lower().replace("_", "-") for text in requirements}


def imported(folder):
    """The distributions whose modules the code in a folder imports."""
    modules = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    modules -= {*sys.stdlib_module_names, "heedful", "tests", "docs", "benchmarks"}
    providers = importlib.metadata.packages_distributions()
    return names(providers.get(module, [module])[0] for module in modules)


def test_the_wheel_holds_the_package_with_its_types_and_its_page(tmp_path):
    (path,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(path) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
        scripts = wheel.read(f"heedful-{PROJECT['version']}.dist-info/entry_points.txt")
    source = ROOT / "src"
    files = [path.relative_to(source) for path in source.rglob("*.*")]
    assert held == {path.as_posix() for path in files if "__pycache__" not in path.parts}
    assert {"heedful/py.typed", "heedful/inspection/static/page.html"} <= held
    assert b"heedful = heedful.cli:main" in scripts


def test_the_dependencies_are_what_the_package_imports():
    indirect = {"protobuf"}  # sentencepiece needs it to show a model, and does not ask for it
    assert names(PROJECT["dependencies"]) == imported("src") | indirect


def test_the_tests_import_only_what_their_extra_installs():
    assert imported("tests") <= names([*PROJECT["dependencies"], *EXTRAS["test"]])


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (.*)", read("CHANGELOG.md"), re.MULTILINE)[1] == PROJECT["version"]
