import functools
import shutil

import pytest

import heedful
from tests.training.examples import train

VARIANTS = {
    "plain": dict(layers=2, heads=2, steps=120),
    "window": dict(window=2, positions="sinusoidal"),
    "cosine": dict(score="cosine", positions="none"),
    "additive": dict(score="additive", positions="learned"),
    "location": dict(score="location"),
    "general": dict(score="general", positions="relative"),
    "recurrent": dict(architecture="lstm-attention", layers=2),
    "conv": dict(architecture="conv", layers=2),
    "lstm": dict(architecture="lstm"),
}


@pytest.fixture(scope="session")
def translator(tmp_path_factory):
    """A tiny English to German model, by the name of its variant."""

    @functools.cache
    def trained(variant="plain"):
        options = {"steps": 8, "validations": 1} | VARIANTS[variant]
        result = train("translate", tmp_path_factory.mktemp(variant), count=200, **options)
        return heedful.load(result.out, device="cpu")

    return trained


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (path := next(found, None)) is None:
        pytest.skip("There is no Chromium on the PATH.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a trace's page. The test fails if that logs, throws or asks for anything."""
    context = browser.new_context(offline=True, viewport={"width": 1400, "height": 900})
    page, troubles, path = context.new_page(), [], tmp_path / "page.html"
    page.set_default_timeout(120_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, troubles.append)
    own = (path.as_uri(), "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(own) or troubles.append(request))

    def opened(trace, address=""):
        path.write_text(trace if isinstance(trace, str) else trace.html(), "utf-8")
        page.goto("about:blank")
        page.goto(f"{path.as_uri()}#{address}")
        return page

    yield opened
    context.close()
    assert not troubles
