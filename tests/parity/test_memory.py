"""Weights whose memory is handed back while a model loads are never read again."""

import pytest
import torch

import heedful
from heedful.model import Packed
from tests.parity.test_variants import build


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize(
    ("family", "shape"), [("GPT2", {"n_embd": 96}), ("Bert", {"hidden_size": 96})]
)
def test_a_file_that_is_read_whole_gives_the_results_of_a_mapped_one(
    tmp_path, family, shape, precision
):
    """A mapped page would be read from the file again. Any other comes back as zeros."""

    @torch.inference_mode()
    def logits():
        return heedful.load(tmp_path, precision=precision).module(Packed.of([range(5, 25)]))

    weights = build(tmp_path, family, **shape).state_dict()
    mapped = logits()
    (tmp_path / "model.safetensors").unlink()
    torch.save(weights, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    assert torch.equal(logits(), mapped)
