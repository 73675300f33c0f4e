"""Fine-tuning and evaluating a Vision Transformer on a folder for each class."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from torch.testing import assert_close

import heedful
from heedful import HeedfulError
from heedful.data.examples import Columns
from heedful.data.folders import read_classes
from heedful.training.objectives.pictures import ClassifyPictures
from heedful.training.survey import Survey
from tests.support import edit_json, small_checkpoint
from tests.training.examples import interrupted_at, state, train

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Random weights, and pictures of 9 by 9 pixels, whose bytes do not fill whole integers."""
    folder = tmp_path_factory.mktemp("vit")
    torch.manual_seed(0)
    kind = dict(model_type="vit", architectures=["ViTForImageClassification"], hidden_size=32)
    labels = dict(enumerate([*COLOURS, "pizza"]))
    weights = small_checkpoint(folder, **kind, image_size=9, patch_size=3, id2label=labels)
    for name, shape in (
        ("patch_embeddings.projection.weight", (32, 3, 3, 3)),
        ("cls_token", (1, 1, 32)),
        ("position_embeddings", (1, 10, 32)),
    ):
        weights[f"embeddings.{name}"] = weights[f"embeddings.{name}"].view(shape)
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    edit_json(folder / "preprocessor_config.json", size=9)
    return folder


def photos(top, count=20, seed=0):
    random = np.random.default_rng(seed)
    for name, colour in COLOURS.items():
        (top / name).mkdir(parents=True)
        for number in range(count):
            pixels = colour + random.integers(-40, 40, (*random.integers(5, 30, 2), 3))
            path = top / name / f"{number}.{'JPG' if number % 2 else 'png'}"
            Image.fromarray(pixels.astype(np.uint8)).save(path)
    return top


def tune(folder, base, out="model", **options):
    usual = dict(base=base, out=folder / out, validations=1, learning_rate=0.01, quiet=True)
    return heedful.train("classify", folder / "photos", **usual | options)


@pytest.mark.parametrize("options", [{}, {"freeze": True}, {"lora": True}])
def test_it_learns_the_folders_classes_and_no_others(tmp_path, base, options):
    photos(tmp_path / "photos")
    test = photos(tmp_path / "test", 4, seed=1)
    result = tune(tmp_path, base, steps=30, valid=test, **options)
    report = heedful.evaluate(test, model=result.out)
    assert (report["accuracy"], report["examples"]) == (1, 12)
    found = {path: heedful.classify(path, model=result.out) for path in test.glob("*/*")}
    assert all(each.scores.keys() == COLOURS.keys() for each in found.values())
    # Training saw the same pixels as the job does.
    losses = [-np.log(each.scores[path.parent.name]) for path, each in found.items()]
    assert result.metrics["loss"] == pytest.approx(np.mean(losses), abs=1e-4)


def test_a_run_resumes_with_the_pictures_moved_but_not_changed(tmp_path, base):
    photos(tmp_path / "photos")
    straight = tune(tmp_path, base, "straight", steps=6)
    with interrupted_at(3):
        tune(tmp_path, base, steps=6)
    moved = (tmp_path / "photos").rename(tmp_path / "moved")
    resumed = heedful.train("classify", moved, out=tmp_path / "model", resume=True, quiet=True)
    assert_close(state(resumed), state(straight), rtol=0, atol=0)
    shutil.copy(moved / "red" / "0.png", moved / "red" / "2.png")
    with pytest.raises(HeedfulError, match="other files"):
        heedful.train("classify", moved, out=tmp_path / "model", resume=True)


def test_what_systems_leave_in_folders_changes_nothing(tmp_path):
    top = photos(tmp_path / "photos", 2)
    clean = sorted((e.label, e.checksum) for e in read_classes([top], Columns()))
    (top / "red" / "2019").mkdir()
    (top / "red" / "0.png").rename(top / "red" / "2019" / "0.png")
    (top / "red" / "loop").symlink_to(top / "red")
    for name in (".DS_Store", "README.txt", "red/._1.JPG", "red/Thumbs.db", "__MACOSX/red/1.jpg"):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(b"junk")
    assert sorted((e.label, e.checksum) for e in read_classes([top], Columns())) == clean


def test_copies_of_a_picture_stay_on_one_side_of_the_split(tmp_path):
    top = photos(tmp_path / "photos")
    for path in list(top.glob("*/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    survey = Survey(ClassifyPictures, lambda: read_classes([top], Columns()), None)
    assert not {e.checksum for e in survey.valid} & {e.checksum for e in survey.training()}
    assert len(survey.valid) == 12


@pytest.mark.parametrize(
    ("stray", "options", "named"),
    [
        ("red/cut.jpg", {}, r"cut\.jpg"),
        ("red/phone.HEIC", {}, r"phone\.HEIC"),
        ("loose.png", {}, "no class's folder"),
        ("train/red/1.png", {}, "already divided"),
        (None, {"base": None}, "need a --base"),
        (None, {"label": "x"}, "cannot act"),
        (None, {"context": 8}, "cannot act"),
        (None, {"out": "photos/model"}, "a part of"),
    ],
)
def test_mistakes_are_named_and_leave_nothing_behind(tmp_path, base, stray, options, named):
    top = photos(tmp_path / "photos", 4)
    if stray:
        (top / stray).parent.mkdir(parents=True, exist_ok=True)
        (top / stray).write_bytes(b"not a picture")
    with pytest.raises(HeedfulError, match=named):
        tune(tmp_path, **{"base": base} | options)
    assert not list(tmp_path.rglob("model"))


def test_pictures_and_text_each_need_their_own_kind_of_base(tmp_path, base):
    photos(tmp_path / "photos", 4)
    small_checkpoint(tmp_path / "bert")
    with pytest.raises(HeedfulError, match="reads text"):
        tune(tmp_path, tmp_path / "bert")
    with pytest.raises(HeedfulError, match="reads pictures"):
        train("classify", tmp_path, base=base)
