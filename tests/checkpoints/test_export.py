import errno
import shutil

import pytest

import heedful
from heedful import HeedfulError
from heedful.checkpoints import saved
from heedful.checkpoints.model import describe
from tests.support import small_checkpoint


@pytest.fixture
def tuned(tmp_path):
    small_checkpoint(folder := tmp_path / "tuned")
    weights = dict(heedful.load(folder, device="cpu").module.named_parameters())
    saved.write_description(folder, describe(folder))
    saved.write_tensors(folder / saved.WEIGHTS, weights, {})
    return folder


def test_an_export_that_fails_can_be_repeated(tuned, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(HeedfulError, match="No space left"):
        patch.setattr(shutil, "copyfile", full)
        heedful.export(tuned, out=tmp_path / "out")
    assert heedful.load(heedful.export(tuned, out=tmp_path / "out")).config.width == 8


def test_an_export_replaces_nothing(tuned):
    before = {path: path.read_bytes() for path in tuned.iterdir()}
    for out, message in ((tuned, "not empty"), (tuned / "vocab.txt", "Cannot write")):
        with pytest.raises(HeedfulError, match=message):
            heedful.export(tuned, out=out)
    assert {path: path.read_bytes() for path in tuned.iterdir()} == before
