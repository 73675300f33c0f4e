"""However a picture was saved, the model sees what a viewer shows."""

import io
import random
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from heedful import HeedfulError
from heedful.text.images import open_picture

_ROWS, _COLUMNS = np.mgrid[0:24, 0:40]
COLOURS = np.dstack([6 * _COLUMNS, 10 * _ROWS, 255 - 3 * (_ROWS + _COLUMNS)]).astype(np.uint8)
GREYS = COLOURS[:, :, 0]
Turn = Image.Transpose


def shown(image, path, **options):
    image.save(path, **options)
    return np.asarray(open_picture(path), int)


def profile_with_red_and_blue_swapped():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    return profile.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "avif", "tif", "bmp", "ppm", "jp2"])
def test_every_format_gives_the_same_colours(tmp_path, suffix):
    assert abs(shown(Image.fromarray(COLOURS), tmp_path / f"a.{suffix}") - COLOURS).mean() < 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        *enumerate((Turn.FLIP_LEFT_RIGHT, Turn.ROTATE_180, Turn.FLIP_TOP_BOTTOM), 2),
        *enumerate((Turn.TRANSPOSE, Turn.ROTATE_90, Turn.TRANSVERSE, Turn.ROTATE_270), 5),
    ],
)
def test_a_photo_is_turned_upright(tmp_path, suffix, orientation, stored):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    upright = shown(Image.fromarray(COLOURS).transpose(stored), path, exif=exif)
    assert abs(upright - COLOURS).mean() < 3
    with Image.open(path) as opened:
        assert np.array_equal(open_picture(opened), upright)


@pytest.mark.parametrize(
    ("values", "suffix"),
    [
        (GREYS, "png"),
        *((GREYS.astype(np.uint16) * 257, suffix) for suffix in ("png", "tif", "pgm")),
        ((GREYS.astype(np.uint16) * 257).astype(">u2"), "tif"),
        (GREYS.astype(np.float32) / 255, "tif"),
    ],
)
def test_greys_of_any_depth_keep_their_brightness(tmp_path, values, suffix):
    assert (shown(Image.fromarray(values), tmp_path / f"a.{suffix}") == GREYS[:, :, None]).all()


@pytest.mark.parametrize(("mode", "suffix"), [("CMYK", "jpg"), ("CMYK", "tif"), ("LAB", "tif")])
def test_other_colour_spaces_become_rgb(tmp_path, mode, suffix):
    image = Image.fromarray(COLOURS).convert(mode)
    assert abs(shown(image, tmp_path / f"a.{suffix}") - COLOURS).mean() < 3


def test_a_colour_profile_is_obeyed_unless_it_is_broken(tmp_path):
    image, path = Image.fromarray(COLOURS), tmp_path / "a.png"
    swapped = shown(image, path, icc_profile=profile_with_red_and_blue_swapped())
    assert abs(swapped - COLOURS[:, :, ::-1]).max() <= 1
    assert (shown(image, path, icc_profile=b"not a profile") == COLOURS).all()


@pytest.mark.parametrize(("mode", "suffix"), [("RGBA", "png"), ("LA", "png"), ("RGBA", "gif")])
def test_what_is_clear_is_white_whatever_colour_hides_there(tmp_path, mode, suffix):
    clear, black = _COLUMNS < 20, np.zeros_like(COLOURS)
    image = Image.fromarray(np.dstack([black, ~clear * 255]).astype(np.uint8)).convert(mode)
    assert (shown(image, tmp_path / f"a.{suffix}") == 255 * clear[:, :, None]).all()


def test_the_contents_decide_the_format_and_not_the_name(tmp_path):
    assert (shown(Image.fromarray(COLOURS), tmp_path / "a.jpg", format="png") == COLOURS).all()


def test_a_file_that_cannot_be_shown_is_refused_by_name(tmp_path):
    whole, bitmap = io.BytesIO(), io.BytesIO()
    Image.fromarray(COLOURS).save(whole, "jpeg")
    Image.fromarray(COLOURS).save(bitmap, "bmp")
    vast = bitmap.getvalue()[:18] + struct.pack("<ii", 60_000, 60_000) + bitmap.getvalue()[26:]
    for name, contents in dict(
        empty=b"", text=b"cat", cut=whole.getvalue()[:-60], vast=vast
    ).items():
        (tmp_path / name).write_bytes(contents)
    Image.fromarray(GREYS.astype(np.float32)).save(tmp_path / "unscaled", "tiff")
    (tmp_path / "folder").mkdir()
    for path in (*tmp_path.iterdir(), tmp_path / "missing"):
        with pytest.raises(HeedfulError, match=f"Cannot read the picture .*{path.name}"):
            open_picture(path)


@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "webp"])
def test_damage_gives_a_picture_or_a_message(tmp_path, kind):
    whole, generator, refused = io.BytesIO(), random.Random(0), 0
    Image.fromarray(COLOURS).save(whole, kind)
    for _ in range(30):
        damaged = bytearray(whole.getvalue())
        damaged[generator.randrange(min(200, len(damaged)))] ^= 255
        (tmp_path / "a").write_bytes(damaged)
        try:
            assert open_picture(tmp_path / "a").mode == "RGB"
        except HeedfulError:
            refused += 1
    assert refused
