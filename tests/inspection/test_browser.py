"""The page in headless Chromium, with the network off, used as a person would use it."""

import functools
import io
import itertools
import json
import re
import shutil
from xml.etree import ElementTree

import pytest
import torch
from PIL import Image

import heedful
from heedful.defaults import CHAT_MODEL, PICTURE_MODEL
from heedful.inspection.tokens import Line, Token
from tests.support import GPT2, T5, loaded

VIEWS = ["head", "model", "matrix", "steps", "positions", "predictions", "ranking"]
TEXT = "The zorvathian owl slept because it was tired."
LONG = " ".join(f"On day {n} the keeper counted {n * n} ships." for n in range(9))
HOSTILE = '</script><!-- <img src=x onerror="alert(1)"> $data &amp; \u2028\x01 猫'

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


@functools.cache
def bert():
    return heedful.inspect((TEXT, "It woke."), model=loaded("fill"), layers=[0, 8, 11])


def point(page, name, row, rows, column=0, columns=1, click=False):
    """The lines of the tip for one cell."""
    place = page.evaluate(PLACE, [name, (row + 0.5) / rows, (column + 0.5) / columns])
    (page.mouse.click if click else page.mouse.move)(*place)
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


def test_every_view_draws_in_both_themes_and_the_caution_stands_once(show):
    page, drawings = show(bert()), set()
    for _ in range(2):
        for view in VIEWS:
            page.click(f"#view-{view}")
            drawings.add(page.inner_html("#figure"))
            assert page.inner_text("body").count("not an explanation") == 1
        page.click("#theme")
    assert len(drawings) == 2 * len(VIEWS)


def test_the_matrix_shows_the_traces_weights_for_tokens_words_filters_and_means(show):
    trace, page = bert(), show(bert(), "view=matrix")
    weights, tokens, count = trace.weights()[1], trace.tokens, len(trace.tokens)
    page.click("#head-8-10")
    for i, j in [(0, 0), (tokens.index("it"), tokens.index("owl")), (count - 1, 3)]:
        link, value = point(page, "weights", i, count, j, count)
        assert link == f"{tokens[i]} → {tokens[j]}"
        assert_true(value, weights[10, i, j], decimals=4)
    page.click("#head-8--1")
    assert_true(point(page, "weights", 4, count, 2, count)[1], weights[:, 4, 2].mean(), 4)

    page.click("#head-8-10")
    page.click("#filter-ba")
    first = tokens.index("[SEP]") + 1
    link, value = point(page, "weights", 0, count - first, tokens.index("owl"), first)
    assert link == "it → owl"
    assert_true(value, weights[10, first, tokens.index("owl")], 4)

    page.click("#filter-aa")
    page.check("#words")
    page.check("#plain")
    pieces = slice(2, tokens.index("owl"))
    link, value = point(page, "weights", 1, 9, 1, 9)
    assert link == "zorvathian → zorvathian"
    assert_true(value, weights[10, pieces, pieces].sum(1).mean(), 3)


def test_thumbnails_and_rankings_open_their_heads(show):
    trace, page = bert(), show(bert(), "view=model")
    assert page.locator("#figure image").count() == 36
    point(page, "heads", 1, 3, 10, 12, click=True)
    assert texts(page)[0].startswith("Layer 8, head 10")
    it, owl, count = trace.tokens.index("it"), trace.tokens.index("owl"), len(trace.tokens)
    page.keyboard.press("Escape")
    point(page, "query", it, count, click=True)
    assert_true(point(page, "heads", owl, count, 3, 12)[2], trace.weights()[1, 3, it, owl], 4)

    page.click("#view-ranking")
    for measure in ("previous", "same", "spread"):
        layer, head, value = trace.rank(measure)[0]
        _, _, name, shown, *_ = texts(page, f"[data-measure={measure}]")
        assert name == f"Layer {layer}, head {head}"
        assert_true(shown, value, 2)
    page.select_option("#key", str(owl))
    linking = trace.weights()[:, :, it, owl]
    assert_true(texts(page, "[data-measure=link]")[3], linking.max(), 2)
    point(page, "link list", 0, 5, click=True)
    assert f"head {linking.argmax() % 12} " in texts(page)[0]


def test_positions_and_predictions_are_the_models(show):
    trace, page = bert(), show(bert(), "view=positions")
    vectors = trace["encoder.positions"]
    assert_true(point(page, "vectors", 3, 64, 100, 768)[1], vectors[3, 100], 1)
    alike = torch.cosine_similarity(vectors[2], vectors[5], dim=0)
    assert_true(point(page, "similarity", 2, 64, 5, 64)[1], alike, 3)

    page.click("#view-predictions")
    with torch.no_grad():
        early = trace.model.module.head(trace["encoder.8.hidden"])
    owl = trace.tokens.index("owl")
    for column, logits in ((2, early), (3, trace.logits)):
        _, *lines = point(page, "predictions", owl, len(trace.tokens), column, 4)
        for line, chance, token in zip(lines, *logits[owl].softmax(0).topk(5), strict=True):
            shown, word = line.split("\u2003")
            assert word == trace.model.tokenizer.token(token).removeprefix("##")
            assert_true(shown, chance, 3)


def test_a_query_goes_step_by_step_through_the_mask_to_the_output(show):
    trace = heedful.inspect(TEXT, model=loaded(GPT2), layers=[3])
    page, name = show(trace, "view=steps"), "decoder.3.attention"
    page.click("#head-3-4")
    page.click("#query-6")
    assert_steps(page, trace, name, 4, 6)
    assert texts(page, "[data-step=masked]").count("−∞") == len(trace.tokens) - 7
    assert_true(point(page, "output", 0, 1, 9, 64)[1], trace[f"{name}.output"][6, 9], 2)
    columns = trace.model.module.decoder.blocks[3].attention.output.weight.detach()[:, 128:192]
    added = columns @ trace[f"{name}.mixed"][2, 6]
    assert_true(point(page, "shares", 0, 1, 2, 12)[1], added.norm(), 2)


@pytest.mark.parametrize(
    "model, options, name",
    [
        ("fill", dict(silence=[(1, 0)]), "encoder.1.attention"),
        ("generate", {}, "decoder.4.attention"),  # its scores run into the hundreds
        (T5, dict(target=LONG), "decoder.1.attention"),  # a bias and a mask
        (T5, dict(target="Ja, so ist es."), "decoder.1.cross"),
        (CHAT_MODEL, dict(chat=True), "decoder.1.attention"),  # shared, rotated keys
        (
            GPT2,
            dict(replace={"decoder.1.attention.masked": torch.rand_like}),
            "decoder.1.attention",
        ),
        (GPT2, dict(replace={"decoder.1.attention.mixed": torch.neg}), "decoder.1.attention"),
    ],
    ids=["silenced", "large", "bias", "cross", "grouped", "replaced mask", "replaced sum"],
)
def test_on_a_long_text_every_weight_that_the_browser_redoes_is_right(show, model, options, name):
    stack, layer, part = name.split(".")
    trace = heedful.inspect(LONG, model=loaded(model), layers=int(layer), **options)
    kind = "cross" if part == "cross" else stack
    page = show(trace, f"view=steps&kind={kind}&head=7&query=4")
    assert len(trace.tokens) > 64
    assert_steps(page, trace, name, 7, 4)
    every = "JSON.stringify(headsOf(currentLayer()).map((head) => [...head.weights().values]))"
    redone = torch.tensor(json.loads(page.evaluate(every)))
    assert (redone - trace[f"{name}.weights"].flatten(1)).abs().max() <= 5e-4


@pytest.mark.parametrize("variant", ["plain", "window", "cosine", "general", "recurrent", "conv"])
def test_translators_of_every_kind_show_their_alignment(show, translator, variant):
    trace = heedful.inspect("cat dog owl fox", model=translator(variant), target="Katze Hund Eule")
    page = show(trace, "layer=0&head=0")
    rows, columns = len(trace.output_tokens), len(trace.tokens)
    link, value = point(page, "weights", 2, rows, 1, columns)
    assert link == f"{trace.output_tokens[2]} → {trace.tokens[1]}"
    assert_true(value, trace.weights("cross")[0, 0, 2, 1], 4)
    page.click("#view-steps")
    assert_steps(page, trace, "decoder.0.cross", 0, 0)
    visit_every_view(page, trace)


@pytest.mark.parametrize(
    "model, precision, text",
    [
        ("classify", "float32", TEXT),
        ("tag", "float32", TEXT),
        ("answer", "float32", ("Who slept?", TEXT)),
        ("embed", "float32", TEXT),
        (GPT2, "int8", "Hi"),  # a single token
    ],
)
def test_every_kind_of_head_has_its_page(show, model, precision, text):
    trace = heedful.inspect(text, model=loaded(model, precision), layers=[1])
    page = show(trace)
    visit_every_view(page, trace)
    if model == "classify":
        page.click("#view-predictions")
        result = heedful.classify(text, model=trace.model)
        shown, label = point(page, "predictions", 0, 1, 2, 3)[1].split("\u2003")
        assert label == result.label
        assert_true(shown, result.scores[label], 3)


def test_attention_is_drawn_over_a_picture(show, tmp_path):
    Image.radial_gradient("L").save(tmp_path / "photo.jpg")
    trace = heedful.inspect(tmp_path / "photo.jpg", model=loaded(PICTURE_MODEL), layers=[2])
    page = show(trace, "head=3")
    point(page, "patches", 6, 14, 7, 14, click=True)
    link, value = point(page, "patches", 6, 14, 8, 14)
    assert link == "6,7 → 6,8"
    assert_true(value, trace.weights()[0, 3, 1 + 6 * 14 + 7, 1 + 6 * 14 + 8], 3)
    visit_every_view(page, trace)


def test_markup_in_a_text_stays_text_in_the_page_in_a_notebook_and_in_what_is_saved(show):
    trace = heedful.inspect(HOSTILE, model=loaded(GPT2), layers=[0])
    page = show(trace, "view=head")
    assert page.text_content("h1") == HOSTILE
    assert set(trace.tokens) <= set(texts(page))
    with page.expect_download() as saved:
        page.click("#save-svg")
    drawing = ElementTree.parse(saved.value.path()).getroot()
    assert list(drawing.itertext()) == texts(page)

    frame = show(f"<meta charset=utf-8>{trace._repr_html_()}").frame_locator("iframe")
    frame.locator("#view-matrix").click()
    assert frame.locator("h1").text_content() == HOSTILE
    assert set(trace.tokens) <= set(texts(frame))


def test_a_token_that_is_a_whole_closing_tag_appears_literally(show):
    trace = heedful.inspect("a b", model=loaded(GPT2), layers=[0])
    tags = ("</script>", "<!--<script>")
    trace.inputs.lines["decoder"] = Line(tuple(map(Token, tags, range(2))), tags)
    assert set(tags) <= set(texts(show(trace)))


def test_a_view_is_saved_as_a_picture(show):
    page = show(bert(), "view=model&theme=dark")
    with page.expect_download() as saved:
        page.keyboard.press("p")
    picture = Image.open(io.BytesIO(saved.value.path().read_bytes())).convert("RGB")
    assert picture.width == 2 * int(page.get_attribute("#figure svg", "width"))
    assert picture.getpixel((0, 0)) == (0x12, 0x16, 0x1D)
    assert (0xEA, 0xF6, 0xFF) in {colour for _, colour in picture.getcolors(2**20)}  # a top weight


def test_the_keyboard_reaches_everything_and_the_address_keeps_it(show):
    page = show(bert(), "layer=0&head=0&query=1")
    for key in ("ArrowDown", "ArrowRight", "ArrowRight", "Shift+ArrowDown", "f", "w", "3", "t"):
        page.keyboard.press(key)
    assert texts(page)[0].startswith("Layer 8, head 2")
    assert page.get_attribute("html", "data-theme") == "dark"
    before = texts(page)
    assert "zorvathian" in before and "woke" not in before
    page.reload()
    assert texts(page) == before
    page.keyboard.press("?")
    assert page.is_visible("dialog")
    assert texts(show(bert(), "view=constructor&kind=x&layer=99&head=x&query=999&filter=y"))
