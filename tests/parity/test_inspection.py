"""Every family's recorded attention is that of `transformers`, and recording changes nothing."""

from dataclasses import replace

import pytest
import torch
import transformers

import heedful
from heedful.checkpoints.families import FAMILIES
from heedful.defaults import PICTURE_MODEL
from tests.parity.reference import SMOL, TEXTS, assert_within, both
from tests.parity.test_pictures import PHOTOS
from tests.support import GPT2, T5

CHECKPOINTS = {
    "gpt2": GPT2,
    "bert": "fill",
    "roberta": "FacebookAI/roberta-base",
    "distilbert": "classify",
    "t5": T5,
    "bart": "facebook/bart-base",
    "llama": SMOL,
    **{name: name for name in ("marian", "pegasus", "xlnet")},
}


def explicit(module):
    """Only this form of their attention gives its weights. Other tests share the module."""
    original = module.config._attn_implementation
    configs = [part.config for part in module.modules() if hasattr(part, "config")]

    def run(**inputs):
        try:
            for config in configs:
                config._attn_implementation = "eager"
            return module(**inputs, output_attentions=True, output_hidden_states=True)
        finally:
            for config in configs:
                config._attn_implementation = original

    return run


def assert_same_weights(trace, found):
    for kind in trace.kinds:
        theirs = found[f"{kind}_attentions" if len(trace.kinds) > 1 else "attentions"]
        assert_within(trace.weights(kind), torch.cat(theirs), 1e-4)


def assert_unchanged(trace):
    with torch.inference_mode():
        plain = trace.model.module(trace.inputs.tokens, trace.inputs.source)
    assert_within(trace.logits, plain, 2e-5 * plain.abs().max().item())


def test_no_family_is_left_out():
    assert replace(FAMILIES["roberta"], tokenizer="XLMRoberta") == FAMILIES["xlm-roberta"]
    assert {*CHECKPOINTS, "xlm-roberta", "vit"} == set(FAMILIES)


@pytest.mark.parametrize("pair", CHECKPOINTS.values(), indirect=True)
def test_weights_and_hidden_states_agree_and_the_logits_stay(pair):
    model = pair.ours
    if pair.writes_from_source:
        trace = heedful.inspect(TEXTS[0], model=model, target=TEXTS[2])
        inputs = dict(input_ids=trace.inputs.source.ids, decoder_input_ids=trace.inputs.tokens.ids)
    elif model.config.encoder_layers:
        trace = heedful.inspect((TEXTS[0], TEXTS[2]), model=model)
        inputs = dict(input_ids=trace.inputs.tokens.ids)
        if model.config.segments > 1 or model.config.positions == "xl":
            inputs["token_type_ids"] = trace.inputs.tokens.segments
    else:
        trace = heedful.inspect(TEXTS[0], model=model)
        inputs = dict(input_ids=trace.inputs.tokens.ids)
    found = explicit(pair.theirs)(**{name: ids[None] for name, ids in inputs.items()})
    assert_same_weights(trace, found)
    assert_unchanged(trace)
    for stack in set(trace.kinds) - {"cross"}:
        states = found[f"{stack}_hidden_states" if pair.writes_from_source else "hidden_states"]
        # Their last state has passed the final norm.
        ours = [trace[f"{stack}.input"], *trace.hidden(stack)[:-1], trace[f"{stack}.output"]]
        for x, (theirs,) in zip(ours, states, strict=True):
            assert_within(x, theirs, 1e-4 * theirs.abs().max().item())


def test_a_pictures_weights_agree():
    pair = both(PICTURE_MODEL)
    trace = heedful.inspect(PHOTOS[0], model=pair.ours)
    prepare = transformers.ViTImageProcessorPil.from_pretrained(pair.folder)
    module = transformers.ViTForImageClassification.from_pretrained(pair.folder)
    with torch.inference_mode():
        assert_same_weights(trace, explicit(module)(**prepare(str(PHOTOS[0]), return_tensors="pt")))
    assert_unchanged(trace)


@pytest.mark.parametrize("pair", ["xlnet"], indirect=True)
def test_xlnets_mask_is_its_query_stream(pair):
    trace = heedful.inspect("The old [MASK] climbed.", model=pair.ours)
    ids, gap = trace.inputs.tokens.ids[None], trace.tokens.index("[MASK]")
    unseen = torch.zeros(1, ids.shape[1], ids.shape[1])
    unseen[:, :, gap] = 1
    asked = torch.eye(ids.shape[1])[None, [gap]]
    inputs = dict(input_ids=ids, token_type_ids=trace.inputs.tokens.segments[None])
    found = pair.theirs(**inputs, perm_mask=unseen, target_mapping=asked, output_attentions=True)
    theirs = torch.cat([query_stream for _, query_stream in found.attentions])
    assert_within(trace.weights()[:, :, gap], theirs[:, :, gap], 1e-4)
    assert_within(trace.logits[gap], found.logits[0, 0])
