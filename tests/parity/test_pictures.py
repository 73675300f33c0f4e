"""The Vision Transformer, from a file to its label."""

from pathlib import Path

import pytest
import sklearn.datasets
import torch
import transformers
from PIL import Image

import heedful
from heedful import HeedfulError
from heedful.defaults import PICTURE_MODEL
from tests.parity.reference import assert_within, both, scrambled
from tests.support import edit_json, loaded, small_checkpoint

PHOTOS = sorted((Path(sklearn.datasets.__file__).parent / "images").glob("*.jpg"))


def build_vit(folder, head="ForImageClassification", preparation=None, **options):
    shape = dict(hidden_size=32, num_attention_heads=2, num_hidden_layers=2, intermediate_size=48)
    shape |= dict(image_size=24, patch_size=8, num_labels=3)
    config = transformers.ViTConfig(**shape | options)
    scrambled(getattr(transformers, f"ViT{head}")(config)).save_pretrained(folder)
    size = {"size": {"height": 24, "width": 24}}
    transformers.ViTImageProcessorPil(**size | (preparation or {})).save_pretrained(folder)
    return folder


@torch.inference_mode()
def their_logprobs(folder, mode="RGB"):
    module = transformers.ViTForImageClassification.from_pretrained(folder)
    prepare = transformers.ViTImageProcessorPil.from_pretrained(folder)
    images = [Image.open(path).convert(mode) for path in PHOTOS]
    return module(**prepare(images, return_tensors="pt")).logits.log_softmax(-1)


def logprobs(model, pictures=PHOTOS, **options):
    results = heedful.classify(pictures, model=model, **options)
    return torch.tensor([list(result.scores.values()) for result in results]).log()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return build_vit(tmp_path_factory.mktemp("vit"))


def test_the_real_checkpoint_gives_the_same_probabilities_and_int8_the_same_labels():
    pair = both(PICTURE_MODEL)
    theirs, labels = their_logprobs(pair.folder).exp(), pair.ours.config.labels
    exact = heedful.classify(PHOTOS, model=pair.ours)
    rounded = heedful.classify(PHOTOS, model=heedful.load(PICTURE_MODEL, precision="int8"))
    for result, close, row in zip(exact, rounded, theirs, strict=True):
        expected = dict.fromkeys(labels, 0.0)
        for label, probability in zip(labels, row.tolist(), strict=True):
            expected[label] += probability  # ImageNet has a crane that flies and one that lifts
        assert result.scores == pytest.approx(expected, rel=1e-3)
        assert close.scores == pytest.approx(expected, abs=0.02)
        assert close.label == result.label
    assert exact[0].label == "palace"


@pytest.mark.parametrize(
    ("preparation", "options"),
    [
        ({}, {"hidden_act": "relu", "layer_norm_eps": 0.01}),
        ({}, {"image_size": [24, 24], "patch_size": 7}),
        ({"resample": 3, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}, {}),
        ({"do_normalize": False, "rescale_factor": 0.01}, {}),
        ({"size": {"shortest_edge": 29}, "do_center_crop": True, "crop_size": 24}, {}),
        ({"image_mean": [0.5], "image_std": [0.2]}, {"num_channels": 1}),
    ],
    ids=str,
)
def test_options_act_as_in_the_reference(tmp_path, preparation, options):
    build_vit(tmp_path, preparation=preparation, **options)
    mode = "L" if "num_channels" in options else "RGB"
    assert_within(logprobs(tmp_path), their_logprobs(tmp_path, mode))


def test_paths_names_and_images_agree_alone_and_together(small):
    together = logprobs(small)
    assert_within(logprobs(small, map(str, PHOTOS), batch_size=1), together, 1e-5)
    assert_within(logprobs(small, map(Image.open, PHOTOS)), together, 1e-5)
    for one in (PHOTOS[0], str(PHOTOS[0]), Image.open(PHOTOS[0])):
        assert heedful.classify(one, model=small).label == f"LABEL_{int(together[0].argmax())}"


def test_a_picture_chooses_the_default_model_for_pictures(monkeypatch):
    monkeypatch.setattr("heedful.tasks.job._remembered", loaded)
    assert heedful.classify(str(PHOTOS[0])).label == "palace"


def test_texts_and_pictures_are_not_taken_for_each_other(small, tmp_path):
    small_checkpoint(tmp_path)
    with pytest.raises(HeedfulError, match="reads text"):
        heedful.classify(PHOTOS[0], model=tmp_path)
    with pytest.raises(HeedfulError, match="picture 'A joy'"):
        heedful.classify("A joy", model=small)
    with pytest.raises(HeedfulError, match="Item 2 must be a picture"):
        heedful.classify([PHOTOS[0], ("a", "b")], model=small)
    with pytest.raises(HeedfulError, match="reads pictures"):
        heedful.embed("A joy", model=small)


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("config.json", {"image_size": [24, 32]}, "image_size"),
        ("config.json", {"qkv_bias": False}, "qkv_bias"),
        ("preprocessor_config.json", {"size": 32}, "24 by 24"),
        ("preprocessor_config.json", {"size": {"longest_edge": 24}}, "longest_edge"),
        ("preprocessor_config.json", {"do_resize": False}, "does not resize"),
        ("preprocessor_config.json", {"image_processor_type": "BitImageProcessor"}, "Bit"),
    ],
    ids=str,
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, file, change, named):
    edit_json(build_vit(tmp_path) / file, **change)
    with pytest.raises(HeedfulError, match=named):
        heedful.classify(PHOTOS[0], model=tmp_path)


def test_a_checkpoint_without_a_head_loads_but_does_not_classify(tmp_path):
    with pytest.raises(HeedfulError, match="heedful train classify"):
        heedful.classify(PHOTOS[0], model=build_vit(tmp_path, "Model"))


def test_a_fine_tuned_model_exports_with_its_preparation(small, tmp_path):
    for photo in PHOTOS:
        (folder := tmp_path / "photos" / photo.stem).mkdir(parents=True)
        for number in range(10):
            Image.open(photo).reduce(10 + number).save(folder / f"{number}.png")
    options = dict(base=small, steps=3, learning_rate=0.01, device="cpu", quiet=True)
    tuned = heedful.train("classify", tmp_path / "photos", out=tmp_path / "tuned", **options).out
    exported = heedful.export(tuned, out=tmp_path / "exported")
    kind = transformers.ViTForImageClassification
    _, problems = kind.from_pretrained(exported, output_loading_info=True)
    assert not any(problems.values()), problems
    assert heedful.load(exported).config.labels == ("china", "flower")
    assert_within(logprobs(tuned), their_logprobs(exported))
