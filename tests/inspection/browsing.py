"""Pointing at a page, reading it, and comparing what it shows with a trace."""

import functools
import itertools
import re

VIEWS = ["head", "model", "matrix", "steps", "positions", "predictions", "ranking"]
TEXT = "The zorvathian owl slept because it was tired."
LONG = " ".join(f"On day {n} the keeper counted {n * n} ships." for n in range(9))

# The middle of a cell of one of the unseen grids that answer the pointer.
PLACE = """([name, row, column]) => {
    const area = document.querySelector(`[data-sensor="${name}"]`);
    const middle = () => {
        const { x, y, width, height } = area.getBoundingClientRect();
        return [x + width * column, y + height * row];
    };
    document.querySelector("main").scrollBy(0, middle()[1] - innerHeight / 2);
    return middle();
}"""


def point(page, name, row, rows, column=0, columns=1, click=False):
    """The lines of the tip for one cell."""
    place = page.evaluate(PLACE, [name, (row + 0.5) / rows, (column + 0.5) / columns])
    (page.mouse.click if click else page.mouse.move)(*place)
    return tip(page)


def tip(page):
    return page.text_content("#tip").replace("\u2068", "").replace("\u2069", "").split("\n")


def texts(page, selector="#figure"):
    return page.locator(f"{selector} text").all_text_contents()


def assert_true(text, truth, decimals=0):
    """What the page promises: to within one unit of the last digit."""
    if text == "−∞":
        assert truth < -1e30
        return
    shown = len(text.partition(".")[2])
    assert shown >= decimals
    assert abs(float(text.replace("−", "-")) - float(truth)) <= 1.01 * 10**-shown


def assert_steps(page, trace, name, head, query, decimals=3):
    """Every number of the open step-by-step view, and one feature of each vector."""
    weights = trace[f"{name}.weights"][head, query]
    tips = functools.partial(point, page)
    steps = {step: texts(page, f"[data-step={step}]") for step in ("scores", "masked", "weights")}
    keys = page.evaluate("[...document.querySelectorAll('[data-key]')].map(x => +x.dataset.key)")
    assert len(steps["weights"]) == len(steps["scores"]) == len(keys) == min(40, len(weights))
    assert weights[keys].max() == weights.max()
    if len(keys) < len(weights):
        assert list(map(int, page.locator("[data-place]").all_text_contents())) == keys
    for step, shown in steps.items():
        for key, text in zip(keys, shown, strict=False):
            assert_true(
                text, trace[f"{name}.{step}"][head, query, key], decimals * (step == "weights")
            )
    shared = head * len(trace[f"{name}.keys"]) // len(trace[f"{name}.queries"])
    q, mixed = trace[f"{name}.queries"][head, query], trace[f"{name}.mixed"][head, query]
    k, v = (trace[f"{name}.{point}"][shared, keys[1]] for point in ("keys", "values"))
    for strip, vector in (("query", q), ("mixed", mixed)):
        assert_true(tips(strip, 0, 1, 5, len(q))[1], vector[5])
    for strip, vector in (("keys", k), ("values", v), ("weighted", v * weights[keys[1]])):
        assert_true(tips(strip, 1, len(keys), 5, len(q))[1], vector[5])
    for text, key in zip(texts(page, "[data-step=dots]"), keys, strict=False):
        assert_true(text, q @ trace[f"{name}.keys"][shared, key])


def visit_every_view(page, trace):
    for view, kind in itertools.product(VIEWS, trace.kinds):
        page.evaluate("address => { location.hash = address }", f"view={view}&kind={kind}")
        page.wait_for_selector(f"#view-{view}[aria-selected=true]", state="attached")
        drawing = re.sub('"data:.*?"', "", page.inner_html("#figure"))
        assert drawing.startswith("<svg")
        assert not any(word in drawing for word in ("NaN", "undefined", "[object", "Infinity"))
