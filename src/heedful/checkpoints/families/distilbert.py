"""DistilBERT (Sanh et al. 2019)"""

from typing import Any

from heedful.checkpoints.families.family import Family, Settings, activation, within
from heedful.model.config import Task


def _config(settings: Settings, task: Task | None) -> dict[str, Any]:
    inner = activation(settings.get("activation", "gelu"))
    return dict(
        vocabulary=settings.get("vocab_size", 30_522),
        width=settings.get("dim", 768),
        heads=settings.get("n_heads", 12),
        feed_forward=settings.get("hidden_dim", 3072),
        encoder_layers=settings.get("n_layers", 6),
        decoder_layers=0,
        context=settings.get("max_position_embeddings", 512),
        positions="learned",  # with sinusoidal_pos_embds too, the table is in the checkpoint
        scale_embeddings=False,
        embedding_norm=True,
        norm_epsilon=1e-12,
        activation=inner,
        dropout=settings.get("dropout", 0.1),
        head_activation={"fill": inner, "classify": "relu"}.get(task or ""),
    )


FAMILY = Family(
    config=_config,
    tokenizer="Bert",
    prefix="distilbert.",
    body={
        "embedding": "embeddings.word_embeddings",
        "encoder.positions": "embeddings.position_embeddings",
        "encoder.embedding_norm": "embeddings.LayerNorm",
        **within(
            "encoder.blocks.{n}.",
            "transformer.layer.{n}.",
            {
                "attention.query_key_value": (
                    "attention.q_lin",
                    "attention.k_lin",
                    "attention.v_lin",
                ),
                "attention.output": "attention.out_lin",
                "attention_norm": "sa_layer_norm",
                "feed_forward.expand": "ffn.lin1",
                "feed_forward.contract": "ffn.lin2",
                "feed_forward_norm": "output_layer_norm",
            },
        ),
    },
    heads={
        "fill": {
            "head.hidden": "vocab_transform",
            "head.norm": "vocab_layer_norm",
            "head.output": "vocab_projector",
        },
        "classify": {"head.hidden": "pre_classifier", "head.output": "classifier"},
        "tag": {"head.output": "classifier"},
        "answer": {"head.output": "qa_outputs"},
    },
    spare=("embeddings.position_ids",),
)
