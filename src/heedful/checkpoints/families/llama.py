"""Llama (Touvron et al. 2023), and the decoders built like it, such as SmolLM2"""

from typing import Any

from heedful.checkpoints.families.family import Family, Settings, activation, within
from heedful.errors import HeedfulError
from heedful.model.config import Task


def _config(settings: Settings, task: Task | None) -> dict[str, Any]:
    heads, bias = settings.get("num_attention_heads", 32), bool(settings.get("attention_bias"))
    if bias != bool(settings.get("mlp_bias")):
        raise HeedfulError(
            "config.json sets only one of attention_bias and mlp_bias, which is not implemented."
        )
    return dict(
        vocabulary=settings.get("vocab_size", 32_000),
        width=settings.get("hidden_size", 4096),
        heads=heads,
        key_heads=settings.get("num_key_value_heads"),
        head_width=settings.get("head_dim"),
        feed_forward=settings.get("intermediate_size", 11_008),
        encoder_layers=0,
        decoder_layers=settings.get("num_hidden_layers", 32),
        context=settings.get("max_position_embeddings", 2048),
        positions="rotary",
        rotary_base=_rotary_base(settings),
        scale_embeddings=False,
        pre_norm=True,
        norm="rms",
        norm_epsilon=settings.get("rms_norm_eps", 1e-6),
        bias=bias,
        activation=activation(settings.get("hidden_act", "silu")),
        gated=True,
        dropout=0.0,
        tied=settings.get("tie_word_embeddings", False),
        output_bias=task == "tag" and settings.get("token_classification_bias", True),
    )


def _rotary_base(settings: Settings) -> float:
    """Newer configs gather under rope_parameters what older ones keep at the top."""
    rope = settings | (settings.get("rope_scaling") or settings.get("rope_parameters") or {})
    if (kind := rope.get("rope_type", rope.get("type", "default"))) != "default":
        raise HeedfulError(
            f"config.json asks for rotary positions of the type {kind!r}, which is not implemented."
        )
    if (share := rope.get("partial_rotary_factor") or 1) != 1:
        raise HeedfulError(
            f"config.json sets partial_rotary_factor to {share!r}, which is not implemented."
        )
    return rope.get("rope_theta", 10_000.0)


FAMILY = Family(
    config=_config,
    tokenizer="Llama",
    prefix="model.",
    classes={"generate": "ForCausalLM"},
    only={"rope_interleaved": False},
    body={
        "embedding": "embed_tokens",
        "decoder.final_norm": "norm",
        **within(
            "decoder.blocks.{n}.",
            "layers.{n}.",
            {
                "attention_norm": "input_layernorm",
                "attention.query_key_value": tuple(f"self_attn.{part}_proj" for part in "qkv"),
                "attention.output": "self_attn.o_proj",
                "feed_forward_norm": "post_attention_layernorm",
                "feed_forward.expand": "mlp.gate_proj",
                "feed_forward.gated": "mlp.up_proj",
                "feed_forward.contract": "mlp.down_proj",
            },
        ),
    },
    heads={
        "generate": {"head.output": "lm_head"},
        "classify": {"head.output": "score"},
        "tag": {"head.output": "score"},
    },
    spare=("*.rotary_emb.inv_freq",),
)
