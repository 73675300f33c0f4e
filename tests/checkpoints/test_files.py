import huggingface_hub
import pytest

import heedful
from heedful import HeedfulError
from heedful.checkpoints.files import find
from tests.support import GPT2, edit_json, loaded, small_checkpoint


@pytest.fixture
def offline(monkeypatch):
    """The names that the Hub was asked for."""
    asked = []

    def fail(name, **_):
        asked.append(name)
        raise ConnectionError("no route")

    loaded(GPT2)
    monkeypatch.setattr(huggingface_hub, "model_info", fail)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", fail)
    return asked


@pytest.fixture
def snapshot(tmp_path, monkeypatch, offline):
    """The model someone/small as `transformers` leaves it: its files, but no list of them."""
    repository, commit = tmp_path / "models--someone--small", "0" * 40
    small_checkpoint(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    return repository / "snapshots" / commit


def test_a_downloaded_model_opens_without_the_network(offline):
    assert heedful.load(GPT2).config.decoder_layers == 6
    assert not offline


@pytest.mark.parametrize("architecture", ["BertForMaskedLM", "BartModel", "GPT2Model"])
def test_another_programs_download_opens_without_the_network(snapshot, offline, architecture):
    edit_json(snapshot / "config.json", architectures=[architecture])
    assert find("someone/small") == snapshot
    assert not offline


def test_a_bare_encoder_is_not_opened_until_its_pooling_is_known(snapshot):
    edit_json(snapshot / "config.json", architectures=["BertModel"])
    with pytest.raises(HeedfulError, match="connection"):
        find("someone/small")


@pytest.mark.parametrize("absent", ["model.safetensors", "vocab.txt"])
def test_an_interrupted_download_is_taken_up_again(snapshot, offline, absent):
    (snapshot / absent).unlink()
    with pytest.raises(HeedfulError, match=r"someone/small.*connection"):
        find("someone/small")
    assert offline == ["someone/small"]


def test_info_needs_no_weights(snapshot):
    (snapshot / "model.safetensors").unlink()
    assert heedful.info("someone/small").width == 8


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "vocab.txt"])
def test_a_missing_file_is_named(tmp_path, name):
    small_checkpoint(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(HeedfulError, match=name):
        heedful.load(tmp_path)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_file_is_named(tmp_path, name):
    small_checkpoint(tmp_path)
    (tmp_path / name).write_text('{"cut off')
    with pytest.raises(HeedfulError, match=f"Cannot read .*{name}"):
        heedful.load(tmp_path)


def test_a_clone_without_its_large_files_is_explained(tmp_path):
    small_checkpoint(tmp_path)
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(HeedfulError, match="git lfs pull"):
        heedful.load(tmp_path)


def test_a_wrong_path_is_explained(tmp_path):
    small_checkpoint(tmp_path)
    with pytest.raises(HeedfulError, match="no such folder"):
        heedful.load(tmp_path / "absent")
    with pytest.raises(HeedfulError, match="Name the folder"):
        heedful.load(tmp_path / "model.safetensors")
    with pytest.raises(HeedfulError, match="no revisions"):
        heedful.load(tmp_path, revision="main")
