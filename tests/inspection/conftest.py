import functools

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
