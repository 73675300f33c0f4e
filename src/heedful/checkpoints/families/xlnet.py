"""XLNet (Yang et al. 2019), without Transformer-XL's memory of earlier windows"""

from typing import Any

from heedful.checkpoints.families.family import Family, Settings, Shapes, activation, within
from heedful.model.config import Config, Task


def _config(settings: Settings, task: Task | None) -> dict[str, Any]:
    return dict(
        vocabulary=settings.get("vocab_size", settings.get("n_token", 32_000)),
        width=settings.get("d_model", 1024),
        heads=settings.get("n_head", 16),
        feed_forward=settings.get("d_inner", 4096),
        encoder_layers=settings.get("n_layer", 24),
        decoder_layers=0,
        context=512,  # its config states no limit, but it was trained on this many tokens
        positions="xl",
        scale_embeddings=False,
        norm_epsilon=settings.get("layer_norm_eps", 1e-12),
        attention_bias=False,
        activation=activation(settings.get("ff_activation", "gelu")),
        dropout=settings.get("dropout", 0.1),
        head_activation="tanh" if task == "classify" else None,
        summary="last",
    )


def _shapes(config: Config) -> Shapes:
    return {
        "*.rel_attn.[qkvor]": (config.width, config.heads, config.head_size),
        "mask_emb": (1, 1, config.width),
    }


FAMILY = Family(
    config=_config,
    tokenizer="XLNet",
    prefix="transformer.",
    classes={"fill": "LMHeadModel", "answer": "ForQuestionAnsweringSimple"},
    only=dict(attn_type="bi", bi_data=False, clamp_len=-1)
    | dict(summary_type="last", summary_use_proj=True, summary_activation="tanh"),
    body={
        "embedding": "word_embedding",
        "encoder.blank": "mask_emb",
        **within(
            "encoder.blocks.{n}.",
            "layer.{n}.",
            {
                "attention.query_key_value.weight": tuple(f"rel_attn.{part}" for part in "qkv"),
                "attention.output.weight": "rel_attn.o",
                "attention.score.distances.weight": "rel_attn.r",
                "attention.score.content_bias": "rel_attn.r_w_bias",
                "attention.score.distance_bias": "rel_attn.r_r_bias",
                "attention.score.segment_bias": "rel_attn.r_s_bias",
                "attention.score.segments": "rel_attn.seg_embed",
                "attention_norm": "rel_attn.layer_norm",
                "feed_forward.expand": "ff.layer_1",
                "feed_forward.contract": "ff.layer_2",
                "feed_forward_norm": "ff.layer_norm",
            },
        ),
    },
    heads={
        "fill": {"head.output": "lm_loss"},
        "classify": {"head.hidden": "sequence_summary.summary", "head.output": "logits_proj"},
        "tag": {"head.output": "classifier"},
        "answer": {"head.output": "qa_outputs"},
    },
    transposed=("*.rel_attn.[qkvr]",),
    shapes=_shapes,
)
