"""From a picture, as people have it, to the numbers that a Vision Transformer reads."""

import io
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps

from heedful.errors import HeedfulError
from heedful.model import Config, Packed
from heedful.text.tokenizer import Template, Tokenizer

Picture = str | os.PathLike[str] | Image.Image
Pixels = NDArray[np.uint8]  # [height, width, channels]

# Pillow knows more, but hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "PPM", "JPEG2000")


@dataclass(frozen=True, eq=False)
class Pictures:
    """A checkpoint's way to prepare pictures: `pixels` for each, and then `batch`."""

    config: Config
    resize: tuple[int, int] | int | None  # width and height, or the shorter side
    resample: Image.Resampling
    crop: bool  # to the middle
    scale: float
    mean: NDArray[np.float32]  # [channels], like the spread
    spread: NDArray[np.float32]

    def pixels(self, picture: Picture) -> Pixels:
        """The picture at the model's size."""
        return np.atleast_3d(np.array(self.fit(open_picture(picture), _name(picture))))

    def fit(self, image: Image.Image, name: str = "the picture") -> Image.Image:
        """What the model sees of an opened picture."""
        image, side = (
            image.convert("L") if self.config.channels == 1 else image,
            self.config.image_size,
        )
        if isinstance(self.resize, int):
            if max(image.size) > 100 * min(image.size):  # scaling it would exhaust the memory
                raise HeedfulError(
                    f"Cannot use {name}: it is over 100 times as long as it is wide."
                )
            width, height = (self.resize * length // min(image.size) for length in image.size)
            image = image.resize((width, height), self.resample)
        elif self.resize:
            image = image.resize(self.resize, self.resample)
        if self.crop:
            left, top = ((length - side) // 2 for length in image.size)
            image = image.crop((left, top, left + side, top + side))
        if image.size != (side, side):
            raise HeedfulError(
                f"This model does not resize, so {name} must be {side} by {side} pixels."
            )
        return image

    def batch(self, pixels: Sequence[Pixels], device: torch.device | str = "cpu") -> Packed:
        x = (np.stack(pixels).astype(np.float32) * self.scale - self.mean) / self.spread
        images = torch.from_numpy(x).permute(0, 3, 1, 2).contiguous().to(device)
        return Packed(images, np.full(len(pixels), self.config.context, np.int64))


def open_picture(picture: Picture) -> Image.Image:
    """The picture as a viewer shows it: upright, in 8-bit sRGB, and on white where it is clear."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about large photos and odd metadata
            if isinstance(picture, Image.Image):
                return _as_shown(picture)
            with Image.open(os.path.expanduser(picture), formats=_FORMATS) as image:
                return _as_shown(image)
    except Image.UnidentifiedImageError:
        reason = f"it is damaged, or in none of the formats {', '.join(_FORMATS)}"
        if str(picture).lower().endswith((".heic", ".heif")):
            reason = "HEIC is not implemented. Export it as a JPEG"
    except IsADirectoryError:
        reason = 'it is a folder. Give its files, as in Path(folder).glob("*.jpg")'
    except MemoryError:
        raise
    except Exception as error:  # each decoder fails in its own way
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
    raise HeedfulError(f"Cannot read {_name(picture)}: {reason}.")


def _name(picture: Picture) -> str:
    if isinstance(picture, Image.Image):
        return getattr(picture, "filename", "") or "the picture"
    return f"the picture {os.fspath(picture)!r:.300}"


def _as_shown(image: Image.Image) -> Image.Image:
    if not image.width or not image.height:
        raise ValueError("it has no pixels")
    profile, image = image.info.get("icc_profile"), ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    opacity = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA", "La") else "RGBA")
        opacity, image = image.getchannel("A"), image.convert(image.mode[:-1])
    image = _in_srgb(image, profile)
    return (
        Image.composite(image, Image.new("RGB", image.size, "white"), opacity) if opacity else image
    )


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip these greys at 255, and so turn nearly all of them white."""
    values, white = np.asarray(image, np.float32), 1 if image.mode == "F" else 2**16 - 1
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values do not lie between 0 and {white}. Save it with 8 or 16 bits")
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Phones save Display P3 and printers CMYK. Like a viewer, pass over a broken profile."""
    if profile:
        from PIL import ImageCms

        with suppress(OSError, ImageCms.PyCMSError):
            own, usual = (
                ImageCms.ImageCmsProfile(io.BytesIO(profile)),
                ImageCms.createProfile("sRGB"),
            )
            if not ImageCms.getProfileDescription(own).startswith("sRGB"):
                image = image.convert("RGB") if image.mode == "P" else image
                return ImageCms.profileToProfile(image, own, usual, outputMode="RGB") or image
    return image.convert("RGB")


class NoText(Tokenizer):
    """In the tokenizer's place, so that every job on text refuses a model of pictures."""

    def __init__(self, model: str) -> None:
        self.model, self.controls, self.unknown = model, {}, None
        self.single = self.pair = Template(())

    def _refuse(self, *_: object) -> NoReturn:
        raise HeedfulError(f"{self.model} reads pictures, not text. Use `classify` or `inspect`.")

    encode = decode = token = locate = _refuse  # type: ignore[assignment]
