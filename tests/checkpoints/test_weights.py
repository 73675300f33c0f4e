import pickle
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import heedful
from heedful import HeedfulError
from tests.support import edit_json, small_checkpoint


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def weights(tmp_path):
    return small_checkpoint(tmp_path)


def test_a_missing_weight_is_refused_by_name(tmp_path, weights):
    del weights["classifier.bias"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(HeedfulError, match=r"lacks the weights classifier\.bias"):
        heedful.load(tmp_path)


def test_an_extra_weight_is_refused_by_name(tmp_path, weights):
    save_file(weights | {"adapter.weight": torch.ones(2)}, tmp_path / "model.safetensors")
    with pytest.raises(HeedfulError, match=r"no place in the model: adapter\.weight"):
        heedful.load(tmp_path)


@pytest.mark.parametrize("wrong", [torch.ones(3), torch.ones(2, dtype=torch.int8)])
def test_a_weight_of_the_wrong_shape_or_type_is_refused_by_name(tmp_path, weights, wrong):
    save_file(weights | {"classifier.bias": wrong}, tmp_path / "model.safetensors")
    with pytest.raises(HeedfulError, match=r"classifier\.bias"):
        heedful.load(tmp_path)


def test_weights_that_compute_nan_give_no_result(tmp_path, weights):
    weights["classifier.bias"][0] = torch.nan
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(HeedfulError, match="NaN"):
        heedful.classify("good", model=tmp_path)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        lambda x, path: torch.save(x, path, _use_new_zipfile_serialization=False),
        lambda x, path: path.write_bytes(pickle.dumps(x)),
    ],
)
def test_code_in_a_pickle_never_runs(tmp_path, weights, save):
    (tmp_path / "model.safetensors").unlink()
    save(weights | {"more": LeavesAMark(tmp_path / "ran")}, tmp_path / "pytorch_model.bin")
    with pytest.raises(HeedfulError, match="other than tensors"):
        heedful.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_code_that_a_config_names_never_runs(tmp_path, weights):
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_json(tmp_path / "config.json", auto_map={"AutoModel": "custom.Model"})
    with pytest.raises(HeedfulError, match="auto_map"):
        heedful.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_shard_outside_the_checkpoint_is_not_read(tmp_path, weights):
    small_checkpoint(inner := tmp_path / "inner")
    (inner / "model.safetensors").unlink()
    edit_json(inner / "model.safetensors.index.json", weight_map={"all": "../model.safetensors"})
    with pytest.raises(HeedfulError, match="outside the checkpoint"):
        heedful.load(inner)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"is_decoder": True}, "is_decoder"),
        ({"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"hidden_act": "mish"}, "mish"),
        ({"model_type": "mamba"}, "mamba"),
        ({"architectures": ["BertForMultipleChoice"]}, "BertForMultipleChoice"),
        ({"num_hidden_layers": 1000}, "more layers"),
        ({"hidden_size": "8"}, "whole number"),
        ({"id2label": {"0": "no", "2": "yes"}}, "config.json"),
    ],
    ids=str,
)
def test_a_config_that_cannot_be_honoured_is_refused_by_name(tmp_path, weights, settings, named):
    edit_json(tmp_path / "config.json", **settings)
    with pytest.raises(HeedfulError, match=named):
        heedful.load(tmp_path)


def test_a_tokenizer_with_more_tokens_than_the_model_is_not_run_past_its_end(tmp_path, weights):
    edit_json(tmp_path / "added_tokens.json", splendid=7)
    assert heedful.classify("good", model=tmp_path).label
    with pytest.raises(HeedfulError, match="splendid"):
        heedful.classify("splendid", model=tmp_path)


def test_an_unknown_sentence_module_is_refused_by_name(tmp_path, weights):
    (tmp_path / "modules.json").write_text('[{"path": ""}, {"path": "1", "type": "custom.Step"}]')
    with pytest.raises(HeedfulError, match=r"custom\.Step"):
        heedful.load(tmp_path)
