"""A comparison of the predecessors and the Transformer's variants, as format 1 saves it."""

import json
import shutil
from pathlib import Path

import pytest

import heedful

SAMPLE = Path(__file__).parents[1] / "training" / "format-1-variants"
EXPECTED = json.loads((SAMPLE / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_variant_runs_and_resumes(tmp_path, name):
    folder, expected = shutil.copytree(SAMPLE / name, tmp_path / name), EXPECTED[name]
    (found,) = heedful.score([("owl cat hen", "Eule Katze Huhn")], model=folder)
    assert found.logprobs == pytest.approx(expected["logprobs"], abs=1e-4)
    files = SAMPLE / "train.en", SAMPLE / "train.de"
    heedful.train("translate", *files, out=folder, resume=True, steps=12, device="cpu", quiet=True)
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    assert (last["step"], last["loss"]) == (12, pytest.approx(expected["loss_at_12"], abs=1e-3))


def test_a_saved_comparison_resumes(tmp_path):
    folder = shutil.copytree(SAMPLE, tmp_path / "sample")
    before = json.loads((folder / "comparison.json").read_text("utf-8"))["variants"]
    found = heedful.compare(
        *("translate", folder / "train.en", folder / "train.de"),
        variants={variant["name"]: variant["options"] for variant in before},
        **dict(steps=8, width=8, layers=1, vocabulary=272, context=24, precision="float32"),
        **dict(validations=1, out=folder, resume=True, quiet=True),
    )
    assert [x.examples_per_second for x in found.outcomes] == [
        variant["examples_per_second"] for variant in before
    ]  # so none was measured again
    assert all(name in found.report.read_text("utf-8") for name in EXPECTED)
