import json
import sys

import pytest
import torch
from PIL import Image

import heedful
from heedful import HeedfulError, limits
from heedful.model.probe import observed
from heedful.model.scope import padded
from tests.support import GPT2, T5, loaded

TEXT, SOURCE = "The owl slept because it was tired.", "cat dog owl fox"
ATTENDING = ["plain", "window", "cosine", "additive", "location", "general", "recurrent", "conv"]


def close(a, b, tolerance=1e-4):
    torch.testing.assert_close(a, b, atol=tolerance, rtol=1e-5)


def plain_logits(trace):
    with torch.inference_mode():
        return trace.model.module(trace.inputs.tokens, trace.inputs.source)


def test_names_and_shapes_are_stable():
    trace = heedful.inspect("I am a student.", model=loaded(T5), to="de", target="Ja.", layers=1)
    s, t = len(trace.tokens), len(trace.output_tokens)

    def attention(name, queries, keys):
        return {
            **{f"{name}.{point}": (8, queries, 64) for point in ("queries", "mixed")},
            **{f"{name}.{point}": (8, keys, 64) for point in ("keys", "values")},
            **{f"{name}.{point}": (8, queries, keys) for point in ("scores", "masked", "weights")},
            f"{name}.output": (queries, 512),
        }

    points = ("embeddings", "input", "1.hidden", "output")
    assert {name: trace[name].shape for name in trace.names} == {
        **{f"encoder.{point}": (s, 512) for point in points},
        **{f"decoder.{point}": (t, 512) for point in points},
        **attention("encoder.1.attention", s, s),
        **attention("decoder.1.attention", t, t),
        **attention("decoder.1.cross", t, s),
    }
    assert trace.output_tokens == ["Ja", ".", "</s>"]
    assert trace.weights("cross").shape == (1, 8, t, s)
    assert trace.hidden("encoder").shape == (1, s, 512)
    with pytest.raises(HeedfulError, match="encoder, decoder, cross"):
        trace.weights()


def test_the_recorded_steps_follow_from_each_other_and_hide_the_future():
    trace = heedful.inspect(TEXT, model=loaded(GPT2))
    scores = trace.queries() @ trace.keys().mT / 8
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    close(trace.weights(), scores.masked_fill(future, -torch.inf).softmax(-1))
    close(trace["decoder.2.attention.mixed"], (trace.weights() @ trace.values())[2])
    assert not trace.weights()[..., future].any()
    assert not observed()
    trace["decoder.0.hidden"].mul_(2)  # they are ordinary tensors


@pytest.mark.parametrize("variant", ATTENDING)
def test_every_kind_of_translator_is_recorded_without_changing_it(translator, variant):
    model = translator(variant)
    trace = heedful.inspect(SOURCE, model=model, target="Katze Hund Eule Fuchs")
    close(trace.logits, plain_logits(trace))
    weights = trace.weights("cross")
    assert weights.shape[2:] == (len(trace.output_tokens), len(trace.tokens))
    close(weights.sum(-1), torch.ones(weights.shape[:-1]))
    close(trace["decoder.0.cross.mixed"], weights[0] @ trace.values("cross")[0])
    if variant == "window":
        assert not trace.weights("encoder").triu(3).any()


def test_without_an_observer_no_weights_are_ever_stored(monkeypatch):
    model, calls = loaded(GPT2), []
    formula = sys.modules["heedful.model.attention"]
    monkeypatch.setattr(formula, "padded", lambda *given: calls.append(1) or padded(*given))
    heedful.inspect(TEXT, model=model)
    assert len(calls) == model.config.decoder_layers
    heedful.generate(TEXT, model=model, max_tokens=2)
    assert len(calls) == model.config.decoder_layers


def test_int8_is_recorded_as_it_runs():
    exact, rounded = (heedful.inspect(TEXT, model=loaded(GPT2, p)) for p in ("float32", "int8"))
    assert 0 < (exact.weights() - rounded.weights()).abs().mean() < 0.005
    assert torch.equal(rounded.logits.argmax(1), plain_logits(rounded).argmax(1))


def test_bfloat16_is_recorded_as_floats_and_has_a_page_of_the_usual_size():
    text, name = TEXT * 9, "decoder.1.hidden"
    exact = heedful.inspect(text, model=loaded(GPT2), layers=[1, 2])
    model, replace = loaded(GPT2, "bfloat16"), {name: exact[name]}
    rounded = heedful.inspect(text, model=model, layers=[1, 2], replace=replace)
    assert {x.dtype for x in (rounded.logits, *rounded.activations.values())} == {torch.float32}
    assert 0 < (exact.weights() - rounded.weights()).abs().mean() < 0.005
    assert len(rounded.html()) < 1.2 * len(exact.html())


def test_a_model_writes_what_its_own_job_would(translator):
    own = heedful.inspect(SOURCE, model=translator())
    assert own.output == heedful.translate(SOURCE, model=translator()).text
    french = heedful.inspect("I am a student.", model=loaded(T5), to="fr", beam=2)
    assert (
        french.output
        == heedful.translate("I am a student.", model=loaded(T5), to="fr", beam=2).text
    )
    given = heedful.inspect("I am a student.", model=loaded(T5), to="fr", target=french.output)
    close(given.weights("cross"), french.weights("cross"))

    options = dict(model=loaded(GPT2), max_tokens=5, temperature=1, seed=3)
    trace, result = (
        heedful.inspect(TEXT, generate=True, **options),
        heedful.generate(TEXT, **options),
    )
    assert trace.output == result.text
    assert tuple(trace.inputs.tokens.ids[-5:].tolist()) == result.token_ids


def test_a_pair_and_a_mask_are_read_as_their_jobs_read_them():
    model = loaded("fill")
    pair = heedful.inspect(("It rains.", "Stay [SEP] in."), model=model)
    assert pair.tokens.count("[SEP]") == 2
    assert pair.inputs.tokens.segments.tolist() == [
        t.second for t in pair.lines("encoder")[0].tokens
    ]
    text = "Paris is the [MASK] of France."
    trace, (best, *_) = (
        heedful.inspect(text, model=model),
        heedful.fill(text, model=model).candidates[0],
    )
    chances = trace.logits[trace.tokens.index("[MASK]")].softmax(0)
    assert [t.label for t in trace.lines("encoder")[0].tokens if t.control] == ["[CLS]", "[SEP]"]
    assert chances[best.token_id] == pytest.approx(best.score, abs=1e-4)


def test_silencing_a_head_equals_cutting_its_columns_from_the_output_matrix():
    model = loaded(GPT2)
    trace = heedful.inspect(TEXT, model=model, silence=[(2, 5), "2.7"], layers=[-1])
    name = "decoder.blocks.2.attention.output.weight"
    cut = model.module.get_parameter(name).detach().clone()
    cut[:, 5 * 64 : 6 * 64] = cut[:, 7 * 64 : 8 * 64] = 0
    with torch.no_grad():
        expected = torch.func.functional_call(model.module, {name: cut}, (trace.inputs.tokens,))
    close(trace.logits, expected, 1e-3)
    close(trace.unchanged_logits, plain_logits(trace))
    assert (trace.logits - trace.unchanged_logits).abs().max() > 0.1


def test_silenced_heads_stay_silent_while_the_model_writes(translator):
    deaf = [("cross", layer, head) for layer in (0, 1) for head in (0, 1)]
    outputs = [
        {heedful.inspect(text, model=translator(), silence=heads).output for text in ("cat", "owl")}
        for heads in ([], deaf)
    ]
    assert [len(texts) for texts in outputs] == [2, 1]


def test_the_page_also_says_what_the_model_writes_with_no_head_silenced(translator):
    model, deaf = translator(), [("cross", layer, head) for layer in (0, 1) for head in (0, 1)]
    traces = {text: heedful.inspect(text, model=model, silence=deaf) for text in ("cat", "owl")}
    text, trace = next(
        pair for pair in traces.items() if pair[1].output != pair[1].unchanged_output
    )
    assert trace.unchanged_output == heedful.inspect(text, model=model).output
    assert json.dumps(f"Unchanged: {trace.unchanged_output}") in trace.html()
    for options in ({"target": "Katze"}, {"temperature": 1.0, "beam": 1}):
        assert heedful.inspect(text, model=model, silence=deaf, **options).unchanged_output is None


def test_an_activation_from_another_text_brings_that_texts_result():
    model = loaded(GPT2)
    rome, paris = (
        heedful.inspect(f"The capital of {x} is", model=model) for x in ("Italy", "France")
    )
    name = "decoder.1.hidden"
    patched = heedful.inspect("The capital of France is", model=model, replace={name: rome[name]})
    close(patched.logits, rome.logits)
    close(patched["decoder.0.hidden"], paris["decoder.0.hidden"])
    assert torch.equal(patched[name], rome[name])


@pytest.mark.parametrize("variant", ["plain", "recurrent"])
def test_weights_can_be_forced_by_a_tensor_or_a_function(translator, variant):
    options, name = dict(model=translator(variant), target="Katze Hund"), "decoder.0.cross.weights"
    forced = torch.rand_like(heedful.inspect(SOURCE, **options)[name]).softmax(-1)
    trace = heedful.inspect(SOURCE, **options, replace={name: forced})
    close(trace["decoder.0.cross.mixed"], forced @ trace["decoder.0.cross.values"])
    zeroed = heedful.inspect(SOURCE, **options, replace={name: lambda x: x.zero_()})
    assert not zeroed["decoder.0.cross.mixed"].any()
    with pytest.raises(HeedfulError, match="tokens, not"):
        heedful.inspect(SOURCE, **options, replace={name: forced.repeat(1, 2, 1)})


@pytest.mark.parametrize(
    "name, text, options, message",
    [
        (GPT2, " ", {}, "no text"),
        (GPT2, ["a", "b", "c"], {}, "must be a string"),
        (GPT2, ("a", "b"), {}, "reads one text"),
        (GPT2, Image.new("RGB", (4, 4)), {}, "not pictures"),
        (GPT2, "word " * 1500, {}, "at most 1024"),
        (GPT2, "word " * 5000, {}, "limit is 2,048"),
        (GPT2, TEXT, dict(layers=[6]), "0 to 5"),
        (GPT2, TEXT, dict(layers=[]), "Choose a layer"),
        (GPT2, TEXT, dict(silence=[(0, 12)]), "0 to 11"),
        (GPT2, TEXT, dict(silence=[("cross", 0, 1)]), "Name a head"),
        (GPT2, TEXT, dict(max_tokens=3), "only with generate"),
        (GPT2, TEXT, dict(to="de"), "does not translate"),
        (GPT2, TEXT, dict(generate=True, target="x"), "not both"),
        (GPT2, TEXT, dict(generate=True, n_best=2), "n_best cannot act"),
        (GPT2, TEXT, dict(colour=1), "no option colour"),
        (GPT2, TEXT, dict(replace={"decoder.9.hidden": torch.neg}), "decoder.0.hidden"),
        (GPT2, TEXT, dict(replace={"decoder.input": torch.zeros(3)}), "has the shape"),
        (GPT2, TEXT, dict(replace={"decoder.input": 0}), "by a tensor"),
        (GPT2, TEXT, dict(replace={"decoder.input": lambda x: x / 0}), "NaN"),
        (T5, TEXT, dict(silence=[(0, 1)]), "its kind"),
        (T5, TEXT, dict(target="Ja.", beam=2), "target is given"),
        ("fill", TEXT, dict(generate=True), "does not write"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_act_is_refused(name, text, options, message):
    with pytest.raises(HeedfulError, match=message):
        heedful.inspect(text, model=loaded(name), **options)
    assert not observed()


def test_a_model_without_attention_is_refused(translator):
    with pytest.raises(HeedfulError, match=r"has no attention.*lstm-attention"):
        heedful.inspect(SOURCE, model=translator("lstm"))


def test_fewer_layers_fit_where_all_do_not(monkeypatch):
    model = loaded(GPT2)
    count = len(model.tokenizer.encode(TEXT))
    monkeypatch.setattr(limits, "TRACED", 2 * 12 * count**2)
    with pytest.raises(HeedfulError, match="fewer layers"):
        heedful.inspect(TEXT, model=model)
    assert heedful.inspect(TEXT, model=model, layers=[0, 5]).weights().shape[:2] == (2, 12)
