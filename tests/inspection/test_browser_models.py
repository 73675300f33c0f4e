"""Every kind of model and input has a page, whose numbers are the trace's."""

import json

import pytest
import torch
from PIL import Image

import heedful
from heedful.defaults import CHAT_MODEL, PICTURE_MODEL
from tests.inspection.browsing import (
    LONG,
    TEXT,
    assert_steps,
    assert_true,
    point,
    texts,
    visit_every_view,
)
from tests.parity.built import build_xlnet
from tests.support import GPT2, T5, loaded
from tests.training.test_pretexts import pretrain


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
        assert page.text_content("#written") == f"{label}: {result.scores[label]:.2f}"
        assert_true(shown, result.scores[label], 3)


def test_attention_is_drawn_over_a_picture(show, tmp_path):
    Image.radial_gradient("L").save(tmp_path / "photo.jpg")
    trace = heedful.inspect(tmp_path / "photo.jpg", model=loaded(PICTURE_MODEL), layers=[2])
    page = show(trace, "head=3")
    point(page, "patches", 6, 14, 7, 14, click=True)
    link, value = point(page, "patches", 6, 14, 8, 14)
    assert link == "6,7 → 6,8"
    assert_true(value, trace.weights()[0, 3, 1 + 6 * 14 + 7, 1 + 6 * 14 + 8], 3)
    page.click("#view-positions")
    patches, value = point(page, "similarity", 2 * 14 + 5, 196, 3 * 14 + 7, 196)
    vectors = trace["encoder.positions"][1:].view(14, 14, -1)
    assert patches == "Patches 2,3 and 5,7"
    assert_true(value, torch.cosine_similarity(vectors[2, 3], vectors[5, 7], dim=0), 3)
    visit_every_view(page, trace)


def test_a_decoder_that_sees_one_vector_has_one_key(show, tmp_path):
    model = pretrain("neighbours", tmp_path, steps=2, validations=1).out
    trace = heedful.inspect("First came the cat.", model=model, target="Its fur grew.")
    page = show(trace, "view=steps&head=0&query=1")
    assert texts(page, "[data-step=weights]") == ["1.000"]
    assert "(mean)" in texts(page)
    visit_every_view(page, trace)


def test_no_token_sees_xlnets_gap(show, tmp_path):
    trace = heedful.inspect("The old [MASK] climbed.", model=build_xlnet(tmp_path))
    page = show(trace, "view=steps&layer=0&head=0&query=1")
    assert_steps(page, trace, "encoder.0.attention", 0, 1)
    assert texts(page, "[data-step=masked]").index("−∞") == trace.tokens.index("[MASK]")
    visit_every_view(page, trace)
