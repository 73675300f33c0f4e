"""Results on public data sets, and how little int8 changes them."""

import math

import pytest
import torch

import heedful
from heedful.data.lines import read_lines
from heedful.model import Packed
from tests.support import loaded


def agreement(first, second):
    return sum(a == b for a, b in zip(first, second, strict=True))


def test_the_default_classifier_matches_the_reference_on_sst2_and_int8_agrees(data):
    _, *rows = (line.split("\t") for line in read_lines(data / "sst2" / "dev.tsv"))
    texts, truth = [text for text, _ in rows], [int(label) for _, label in rows]
    exact, rounded = (
        [
            r.label == "POSITIVE"
            for r in heedful.classify(texts, model=loaded("classify", precision))
        ]
        for precision in ("float32", "int8")
    )
    print(f"right: {agreement(exact, truth)}, int8 agrees: {agreement(exact, rounded)}")
    assert (agreement(exact, truth), len(truth)) == (794, 872)
    assert agreement(exact, rounded) >= 0.99 * len(truth)


@torch.inference_mode()
def perplexity_and_top_tokens(model, ids):
    losses, best = [], []
    for window in torch.tensor(ids).split(model.config.context):
        logits = model.module(Packed.of([window.tolist()]))
        losses.append(torch.nn.functional.cross_entropy(logits[:-1], window[1:]).item())
        best += logits.argmax(-1).tolist()
    return math.exp(sum(losses) / len(losses)), best


def test_gpt2_in_int8_keeps_its_perplexity_and_top_tokens_on_wikitext(data):
    text = "\n".join(read_lines(data / "wikitext-2-raw" / "wiki.valid.raw.gz"))
    ids = loaded("generate").tokenizer.encode(text[:100_000])[:8192]
    exact, exact_tokens = perplexity_and_top_tokens(loaded("generate"), ids)
    rounded, rounded_tokens = perplexity_and_top_tokens(loaded("generate", "int8"), ids)
    same = agreement(exact_tokens, rounded_tokens) / 8192
    print(f"perplexity: {exact:.3f}, in int8: {rounded:.3f}, same top token: {same:.2%}")
    assert rounded == pytest.approx(exact, rel=0.01)
    assert same >= 0.96
