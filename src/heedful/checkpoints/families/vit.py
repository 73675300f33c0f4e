"""The Vision Transformer (Dosovitskiy et al. 2021): an encoder whose tokens are image patches."""

from typing import Any

from heedful.checkpoints.families.family import Family, Settings, Shapes, activation, within
from heedful.errors import HeedfulError, require_count
from heedful.model.config import Config, Task


def _config(settings: Settings, task: Task | None) -> dict[str, Any]:
    image, patch = _side(settings, "image_size", 224), _side(settings, "patch_size", 16)
    return dict(
        vocabulary=1,  # it has none
        image_size=image,
        patch_size=patch,
        channels=settings.get("num_channels", 3),
        width=settings.get("hidden_size", 768),
        heads=settings.get("num_attention_heads", 12),
        feed_forward=settings.get("intermediate_size", 3072),
        encoder_layers=settings.get("num_hidden_layers", 12),
        decoder_layers=0,
        context=1 + (image // patch) ** 2,
        positions="learned",
        scale_embeddings=False,
        pre_norm=True,
        norm_epsilon=settings.get("layer_norm_eps", 1e-12),
        activation=activation(settings.get("hidden_act", "gelu")),
        dropout=settings.get("hidden_dropout_prob", 0.0),
    )


def _side(settings: Settings, key: str, usual: int) -> int:
    value = settings.get(key, usual)
    height, width = value if isinstance(value, list) else (value, value)
    if height != width:
        raise HeedfulError(f"config.json sets {key} to {value}, but only squares are implemented.")
    require_count(key, height)
    return height


def _shapes(config: Config) -> Shapes:
    side = config.patch_size or 0
    return {
        "*.projection.weight": (config.width, config.channels, side, side),  # as a convolution
        "*.cls_token": (1, 1, config.width),
        "*.position_embeddings": (1, config.context, config.width),
    }


FAMILY = Family(
    config=_config,
    tokenizer="",
    prefix="vit.",
    classes={"classify": "ForImageClassification"},
    only={"qkv_bias": True},
    body={
        "embedding": "embeddings.patch_embeddings.projection",
        "embedding.first": "embeddings.cls_token",
        "encoder.positions.weight": "embeddings.position_embeddings",
        "encoder.final_norm": "layernorm",
        **within(
            "encoder.blocks.{n}.",
            "encoder.layer.{n}.",
            {
                "attention_norm": "layernorm_before",
                "attention.query_key_value": tuple(
                    f"attention.attention.{part}" for part in ("query", "key", "value")
                ),
                "attention.output": "attention.output.dense",
                "feed_forward_norm": "layernorm_after",
                "feed_forward.expand": "intermediate.dense",
                "feed_forward.contract": "output.dense",
            },
        ),
    },
    heads={"classify": {"head.output": "classifier"}},
    spare=("pooler.*",),
    shapes=_shapes,
)
