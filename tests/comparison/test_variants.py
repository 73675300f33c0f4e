import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedful import HeedfulError
from heedful.comparison.measure import Exam, training_speed
from heedful.comparison.variants import read_variants
from heedful.training.objectives import OBJECTIVES


def test_settings_are_typed_named_and_multiplied_out():
    texts = ["default", "heads=1, 4 pre-norm=no", "Old one: lstm cell=gru,rnn"]
    assert read_variants([*texts, "architecture=conv dropout=.2", r"base='C:\my models\#1'"]) == {
        "default": {},
        "heads=1 pre-norm=no": {"heads": 1, "pre_norm": False},
        "heads=4 pre-norm=no": {"heads": 4, "pre_norm": False},
        "Old one cell=gru": {"architecture": "lstm", "cell": "gru"},
        "Old one cell=rnn": {"architecture": "lstm", "cell": "rnn"},
        "conv dropout=.2": {"architecture": "conv", "dropout": 0.2},
        r"base=C:\my models\#1": {"base": r"C:\my models\#1"},
    }


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ("heads=1", "at least two"),
        ("heads=1,1", "Two variants"),
        ("steps=1,2", "one budget"),
        ("hedas=1,2", "no choice hedas"),
        ("heads=1,x", "whole number"),
        ("residual=on,off", "true or false"),
        ("lstm conv", "Cannot read 'conv'"),
        (["lstm", "gru"], "Cannot read 'gru'"),
        ({"a\x00": {}, "b": {}}, "one line of text"),
        ("heads=1 heads=2", "each choice once"),
        ("base='a", "quotation mark"),
        ({"a": "heads=1", "b": {}}, "dictionary"),
        ([{"heads": 1}, {}], "is a string"),
    ],
)
def test_unclear_variants_are_refused(variants, message):
    with pytest.raises(HeedfulError, match=message):
        read_variants(variants)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(2, 40), min_size=1), st.sampled_from(["a ", "猫"]))
def test_groups_part_the_examples_by_length(lengths, token):
    pairs = [(token * n, "") for n in lengths]
    exam = Exam("translate", OBJECTIVES["translate"], pairs)
    groups = {name: [pairs[i] for i in places] for name, places in exam.groups.items()}
    assert exam.unit == ("words" if " " in token else "characters")
    assert [pair for group in groups.values() for pair in sorted(group)] == sorted(pairs)
    for name, group in groups.items():
        own, ends = [len(text) // len(token) for text, _ in group], name.split("–")
        assert (min(own), max(own)) == (int(ends[0]), int(ends[-1]))


def test_training_speed_leaves_out_starting_and_validating():
    log = [("train", 10, 9), ("train", 20, 10), ("valid", 20, 10), ("train", 30, 50)]
    log += [("train", 40, 51)]
    curves = [dict(zip(("split", "step", "seconds"), entry, strict=True)) for entry in log]
    assert training_speed(curves, dict(step=40, seconds=51, tokens=4000)) == 1000
