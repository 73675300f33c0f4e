"""T5 (Raffel et al. 2020), with its version 1.1 and FLAN-T5 (Chung et al. 2022)"""

from typing import Any

from heedful.checkpoints.families.family import Family, Names, Settings, activation, within
from heedful.model.config import Task


def _config(settings: Settings, task: Task | None) -> dict[str, Any]:
    kind, layers = settings.get("feed_forward_proj", "relu"), settings.get("num_layers", 6)
    inner = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    scaled = settings.get("scale_decoder_outputs", settings.get("tie_word_embeddings", True))
    return dict(
        vocabulary=settings.get("vocab_size", 32_128),
        width=settings.get("d_model", 512),
        heads=settings.get("num_heads", 8),
        head_width=settings.get("d_kv", 64),
        feed_forward=settings.get("d_ff", 2048),
        encoder_layers=layers,
        decoder_layers=0 if task in (None, "tag") else settings.get("num_decoder_layers") or layers,
        context=settings.get("n_positions", 512),
        positions="relative",
        relative_buckets=settings.get("relative_attention_num_buckets", 32),
        relative_distance=settings.get("relative_attention_max_distance", 128),
        scale_embeddings=False,
        pre_norm=True,
        norm="rms",
        norm_epsilon=settings.get("layer_norm_epsilon", 1e-6),
        bias=False,
        scale_scores=False,
        activation=activation(settings.get("dense_act_fn", inner)),
        gated=kind.startswith("gated-"),
        dropout=settings.get("dropout_rate", 0.1),
        head_activation="tanh" if task == "classify" else None,
        scale_output=task == "generate" and scaled,
    )


def _stack(side: str, last: int) -> Names:
    feed_forward = f"{last}.DenseReluDense"
    block: Names = {
        "attention_norm": "0.layer_norm",
        "attention.query_key_value": tuple(f"0.SelfAttention.{part}" for part in "qkv"),
        "attention.output": "0.SelfAttention.o",
        "cross_norm": "1.layer_norm",
        "cross.query": "1.EncDecAttention.q",
        "cross.key_value": ("1.EncDecAttention.k", "1.EncDecAttention.v"),
        "cross.output": "1.EncDecAttention.o",
        "feed_forward_norm": f"{last}.layer_norm",
        "feed_forward.expand": f"{feed_forward}.wi",
        "feed_forward.expand when gated": f"{feed_forward}.wi_0",
        "feed_forward.gated": f"{feed_forward}.wi_1",
        "feed_forward.contract": f"{feed_forward}.wo",
    }
    return {
        f"{side}.relative.table": f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias",
        f"{side}.final_norm": f"{side}.final_layer_norm",
        **within(f"{side}.blocks.{{n}}.", f"{side}.block.{{n}}.layer.", block),
    }


FAMILY = Family(
    config=_config,
    tokenizer="T5",
    prefix="transformer.",
    default_task="generate",
    body={"embedding": "shared", **_stack("encoder", 1), **_stack("decoder", 2)},
    heads={
        "generate": {"head.output": "lm_head"},
        "classify": {
            "head.hidden": "classification_head.dense",
            "head.output": "classification_head.out_proj",
        },
        "tag": {"head.output": "classifier"},
        "answer": {"head.output": "qa_outputs"},
    },
    copies={f"{side}.embed_tokens.weight": "shared.weight" for side in ("encoder", "decoder")},
    spare=("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight",),
)
