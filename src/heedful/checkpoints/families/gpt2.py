"""GPT-2 (Radford et al. 2019)"""

from typing import Any

from heedful.checkpoints.families.family import Family, Settings, activation, within
from heedful.model.config import Task


def _config(settings: Settings, task: Task | None) -> dict[str, Any]:
    width = settings.get("n_embd", 768)
    return dict(
        vocabulary=settings.get("vocab_size", 50_257),
        width=width,
        heads=settings.get("n_head", 12),
        feed_forward=settings.get("n_inner") or 4 * width,
        encoder_layers=0,
        decoder_layers=settings.get("n_layer", 12),
        context=settings.get("n_positions", 1024),
        positions="learned",
        scale_embeddings=False,
        pre_norm=True,
        norm_epsilon=settings.get("layer_norm_epsilon", 1e-5),
        scale_scores=settings.get("scale_attn_weights", True),
        scale_scores_by_depth=settings.get("scale_attn_by_inverse_layer_idx", False),
        activation=activation(settings.get("activation_function", "gelu_new")),
        dropout=settings.get("resid_pdrop", 0.1),
        output_bias=task in ("tag", "answer"),
    )


FAMILY = Family(
    config=_config,
    tokenizer="GPT2",
    prefix="transformer.",
    default_task="generate",
    classes={"generate": "LMHeadModel"},
    transposed=("h.*",),
    body={
        "embedding": "wte",
        "decoder.positions": "wpe",
        "decoder.final_norm": "ln_f",
        **within(
            "decoder.blocks.{n}.",
            "h.{n}.",
            {
                "attention_norm": "ln_1",
                "attention.query_key_value": "attn.c_attn",
                "attention.output": "attn.c_proj",
                "feed_forward_norm": "ln_2",
                "feed_forward.expand": "mlp.c_fc",
                "feed_forward.contract": "mlp.c_proj",
            },
        ),
    },
    heads={
        "generate": {"head.output": "lm_head"},
        "classify": {"head.output": "score"},
        "tag": {"head.output": "classifier"},
        "answer": {"head.output": "qa_outputs"},
    },
    spare=("h.*.attn.bias", "h.*.attn.masked_bias", "multiple_choice_head.*"),
)
