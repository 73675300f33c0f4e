"""How a checkpoint wants its pictures, from its preprocessor_config.json."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Resampling

from heedful import limits
from heedful.checkpoints.files import read_json, reading
from heedful.errors import HeedfulError, require_choice, require_count
from heedful.model import Config
from heedful.text.images import Pictures


def load_pictures(folder: Path, config: Config) -> Pictures:
    path = folder / "preprocessor_config.json"
    if not path.exists():
        raise HeedfulError(f"{folder} has no {path.name}, to say how pictures are prepared.")
    require_choice("num_channels", config.channels, (1, 3))
    settings = {key: value for key, value in read_json(path).items() if value is not None}
    with reading(path):
        kind = settings.get("image_processor_type", settings.get("feature_extractor_type", "ViT"))
        if not kind.startswith("ViT"):
            raise HeedfulError(f"{path} asks for {kind}, which is not implemented.")
        resize = _size(settings.get("size", 224)) if settings.get("do_resize", True) else None
        crop = _size(settings["crop_size"]) if settings.get("do_center_crop") else None
        side, normalise = config.image_size, settings.get("do_normalize", True)
        if (crop or resize) not in ((side, side), None) or min(np.ravel(resize or side)) < side:
            raise HeedfulError(
                f"{path} does not make pictures of {side} by {side} pixels, as config.json asks."
            )
        mean, spread = (
            np.broadcast_to(
                np.float32(settings.get(key, 0.5) if normalise else idle), config.channels
            )
            for key, idle in (("image_mean", 0), ("image_std", 1))
        )
        scale = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
        resample = Resampling(settings.get("resample", Resampling.BILINEAR))
        return Pictures(config, resize, resample, crop is not None, float(scale), mean, spread)


def _size(size: Any) -> tuple[int, int] | int:
    """Width and height, or the length of the shorter side."""
    size = size if isinstance(size, dict) else {"width": size, "height": size}
    size = {key: value for key, value in size.items() if value is not None}
    for key, value in size.items():
        require_choice("A picture's size", key, ("width", "height", "shortest_edge"))
        require_count(f"A picture's {key}", value)
        limits.require_within(f"A picture's {key}", value, limits.CONFIG["image_size"])
    return size.get("shortest_edge") or (size["width"], size["height"])
