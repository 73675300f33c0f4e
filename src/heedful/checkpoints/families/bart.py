"""BART (Lewis et al. 2020)"""

from typing import Any

from heedful.checkpoints.families.family import Family, Names, Settings, activation, within
from heedful.model.config import Task


def config(settings: Settings, task: Task | None) -> dict[str, Any]:
    vocabulary = settings.get("vocab_size", 50_265)
    return dict(
        vocabulary=vocabulary,
        decoder_vocabulary=None if settings.get("tie_word_embeddings", True) else vocabulary,
        width=settings.get("d_model", 1024),
        heads=settings.get("encoder_attention_heads", 16),
        feed_forward=settings.get("encoder_ffn_dim", 4096),
        encoder_layers=settings.get("encoder_layers", 12),
        decoder_heads=settings.get("decoder_attention_heads", 16),
        decoder_feed_forward=settings.get("decoder_ffn_dim", 4096),
        decoder_layers=settings.get("decoder_layers", 12),
        context=settings.get("max_position_embeddings", 1024),
        positions="learned",
        position_offset=2,
        scale_embeddings=settings.get("scale_embedding", False),
        embedding_norm=True,
        activation=activation(settings.get("activation_function", "gelu")),
        dropout=settings.get("dropout", 0.1),
        head_activation="tanh" if task == "classify" else None,
        output_bias=True,
    )


def _stack(side: str) -> Names:
    block: Names = {
        "attention.query_key_value": tuple(f"self_attn.{part}_proj" for part in "qkv"),
        "attention.output": "self_attn.out_proj",
        "attention_norm": "self_attn_layer_norm",
        "cross.query": "encoder_attn.q_proj",
        "cross.key_value": ("encoder_attn.k_proj", "encoder_attn.v_proj"),
        "cross.output": "encoder_attn.out_proj",
        "cross_norm": "encoder_attn_layer_norm",
        "feed_forward.expand": "fc1",
        "feed_forward.contract": "fc2",
        "feed_forward_norm": "final_layer_norm",
    }
    return {
        f"{side}_embedding": f"{side}.embed_tokens",  # if the stacks do not share one
        f"{side}.positions": f"{side}.embed_positions",
        f"{side}.embedding_norm": f"{side}.layernorm_embedding",
        **within(f"{side}.blocks.{{n}}.", f"{side}.layers.{{n}}.", block),
    }


FAMILY = Family(
    config=config,
    tokenizer="Roberta",
    prefix="model.",
    default_task="generate",
    only={"normalize_before": False, "add_final_layer_norm": False},
    body={"embedding": "shared", **_stack("encoder"), **_stack("decoder")},
    heads={
        "generate": {"head.output": "lm_head", "head.output.bias": "final_logits_bias"},
        "classify": {
            "head.hidden": "classification_head.dense",
            "head.output": "classification_head.out_proj",
        },
        "answer": {"head.output": "qa_outputs"},
    },
    copies={f"{side}.embed_tokens.weight": "shared.weight" for side in ("encoder", "decoder")},
    spare=("encoder.version", "decoder.version"),
    zero_if_absent=("final_logits_bias",),
    shapes=lambda config: {"final_logits_bias": (1, config.outputs)},
)
