"""The page in headless Chromium, with the network off, used as a person would use it."""

import base64
import functools
import io
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image

import heedful
from heedful.inspection.tokens import Line, Token
from tests.inspection.browsing import (
    LONG,
    TEXT,
    VIEWS,
    assert_steps,
    assert_true,
    point,
    texts,
    tip,
)
from tests.support import GPT2, loaded

HOSTILE = '</script><!-- <img src=x onerror="alert(1)"> $data &amp; \u2028\x01 猫'


@functools.cache
def bert():
    return heedful.inspect((TEXT, "It woke."), model=loaded("fill"), layers=[0, 8, 11])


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
    point(page, "heads", 2, 3, 4, 12)
    assert page.text_content("[data-preview]") == "Layer 11, head 4"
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
    point(page, "link list", 0, 4, click=True)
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


def test_a_target_shows_its_probability_and_rank_even_if_it_is_unlikely(show):
    trace = heedful.inspect("They live in New", model=loaded(GPT2), target="York", layers=[5])
    page, chances = show(trace, "view=predictions"), trace.logits.softmax(1)
    own = chances[range(4), trace.inputs.tokens.ids[1:]]
    for shown, chance in zip(page.locator("[data-fit]").all_text_contents(), own, strict=True):
        assert_true(shown, chance, 2)
    _, best, *_, last = point(page, "predictions", 3, 5, 1, 2)
    assert best.endswith("\u2003␣York")  # which the target, without its space, is not
    assert last.startswith("In the text: York, ")
    assert last.endswith(f"rank {(chances[3] > own[3]).sum() + 1}")
    assert not page.locator("[data-row='3'] [font-weight]").count()

    page.click("#view-matrix")
    assert point(page, "weights", 1, 5, 2, 5) == ["live → in", "0, masked"]
    assert page.locator("[data-seam]").count() == 2
    assert page.locator("#filter-ba").count() and not page.locator("#filter-ab").count()


def test_markup_in_a_text_stays_text_in_the_page_in_a_notebook_and_in_what_is_saved(show):
    trace = heedful.inspect(HOSTILE, model=loaded(GPT2), layers=[0])
    page = show(trace, "view=head")
    assert page.text_content("h1") == HOSTILE
    assert set(trace.tokens) <= set(texts(page))
    with page.expect_download() as saved:
        page.click("#save-svg")
    drawing = ElementTree.parse(saved.value.path()).getroot()
    assert list(drawing.itertext()) == texts(page)
    strokes = {part.get("stroke", "") for part in drawing.iter()}
    assert max(map(len, strokes)) == len("#rrggbb")  # SVG 1.1 has no colours with an opacity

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


def test_the_keyboard_scrolls_a_figure_while_a_control_has_the_focus(show):
    page = show(bert())
    page.set_viewport_size({"width": 1280, "height": 500})
    for view, key in [
        ("steps", "PageDown"),
        ("predictions", "ArrowDown"),
        ("ranking", "ArrowDown"),
    ]:
        page.click(f"#view-{view}")
        page.keyboard.press(key)
        assert page.evaluate("document.querySelector('main').scrollTop") > 0


def test_two_chosen_tokens_shade_the_heads_that_link_them(show):
    trace, page = bert(), show(bert(), "view=head&layer=0&head=0&query=-1")
    it, owl, count = trace.tokens.index("it"), trace.tokens.index("owl"), len(trace.tokens)
    point(page, "query", it, count, click=True)
    point(page, "key", owl, count, click=True)
    linking = trace.weights()[:, :, it, owl]
    assert_true(page.text_content("aside p").split()[-1], linking.max(), 2)
    row, head = divmod(int(linking.argmax()), 12)
    assert "(10,42,94)" in page.get_attribute(f"#head-{[0, 8, 11][row]}-{head}", "style")


def test_a_long_text_is_a_passage_and_its_matrix_has_a_lens(show):
    trace = heedful.inspect(LONG, model=loaded("fill"), layers=[3])
    page, weights, count = show(trace, "head=5&query=-1"), trace.weights()[0, 5], len(trace.tokens)
    assert page.locator("[data-token]").all_text_contents() == trace.tokens
    assert_true(page.text_content("[data-strongest]").split()[4], weights.mean(0).max(), 2)
    page.click("[data-token='70']", force=True)
    page.hover("[data-token='69']", force=True)
    link, value = tip(page)
    assert link == f"{trace.tokens[70]} → {trace.tokens[69]}"
    assert_true(value, weights[70, 69], 3)
    assert_true(page.text_content("[data-strongest]").split()[4], weights[70].max(), 2)
    page.check("#columns")
    assert_true(point(page, "heads", 69, count, 5, 12)[2], weights[70, 69], 3)

    page.click("#view-matrix")
    assert_true(point(page, "weights", 40, count, 38, count)[1], weights[40, 38], 3)
    assert texts(page, "[data-lens]")[:32] == trace.tokens[32:48] + trace.tokens[30:46]
    with page.expect_download() as saved:
        page.click("#save-svg")
    (image,) = ElementTree.parse(saved.value.path()).findall(".//{*}image")
    file = base64.b64decode(image.get("href").partition(",")[2])
    Image.open(io.BytesIO(file)).verify()
    shades = torch.tensor(np.array(Image.open(io.BytesIO(file))))
    assert ((shades / 128) ** 2 - weights / weights.max()).abs().max() < 0.01
    page.check("#zoom")
    assert_true(point(page, "weights", 40, count, 9, count)[1], weights[40, 9], 3)


@pytest.mark.parametrize("width, height", [(880, 780), (1920, 1000)], ids=["notebook", "hall"])
def test_figures_fit_the_window(show, width, height):
    page = show(bert())
    page.set_viewport_size({"width": width, "height": height})
    for view in VIEWS:
        page.click(f"#view-{view}")
        box = page.locator("#figure svg").bounding_box()
        assert box["x"] + box["width"] <= width
        magnified = box["width"] / int(page.get_attribute("#figure svg", "width"))
        assert magnified > (1.1 if width > 1400 else 0.75)
