"""Every job in bfloat16, on each device, against float32 on the CPU."""

import numpy as np
import pytest
import torch

import heedful
from heedful.defaults import MODELS
from tests.support import GPT2, T5, loaded

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
TEXT = "Ada Lovelace lived in London."
JOBS = {
    "translate": (T5, lambda m: heedful.translate("I am a student.", to="de", model=m).text),
    "generate": (GPT2, lambda m: heedful.generate("1, 2, 3, 4, 5, 6,", model=m, max_tokens=8).text),
    "classify": ("classify", lambda m: heedful.classify("A joy.", model=m).label),
    "tag": ("tag", lambda m: [span.text for span in heedful.tag(TEXT, model=m).spans]),
    "answer": ("answer", lambda m: heedful.answer("Where?", context=TEXT, model=m).text),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def halved(request):
    return lambda name: heedful.load(
        MODELS.get(name, name), precision="bfloat16", device=request.param
    )


@pytest.mark.parametrize("job", JOBS)
def test_a_job_in_bfloat16_agrees_with_float32(halved, job):
    name, run = JOBS[job]
    model = halved(name)
    assert {parameter.dtype for parameter in model.module.parameters()} == {torch.bfloat16}
    assert run(model) == run(loaded(name))


def test_scores_in_bfloat16_are_close(halved):
    """GPT-2's logits lie near -100, where bfloat16 has steps of 0.5."""
    rough, exact = (heedful.score(TEXT, model=m).logprobs for m in (halved(GPT2), loaded(GPT2)))
    assert rough == pytest.approx(exact, abs=0.75)


def test_embeddings_in_bfloat16_come_as_float32(halved):
    vector, exact = (heedful.embed(TEXT, model=m) for m in (halved("embed"), loaded("embed")))
    assert vector.dtype == np.float32
    assert vector @ exact > 0.999
