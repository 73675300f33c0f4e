"""BERT (Devlin et al. 2019)"""

from typing import Any

from heedful.checkpoints.families.family import Family, Settings, activation, within
from heedful.model.config import Task


def config(settings: Settings, task: Task | None) -> dict[str, Any]:
    inner = activation(settings.get("hidden_act", "gelu"))
    return dict(
        vocabulary=settings.get("vocab_size", 30_522),
        width=settings.get("hidden_size", 768),
        heads=settings.get("num_attention_heads", 12),
        feed_forward=settings.get("intermediate_size", 3072),
        encoder_layers=settings.get("num_hidden_layers", 12),
        decoder_layers=0,
        context=settings.get("max_position_embeddings", 512),
        positions="learned",
        segments=settings.get("type_vocab_size", 2),
        scale_embeddings=False,
        embedding_norm=True,
        norm_epsilon=settings.get("layer_norm_eps", 1e-12),
        activation=inner,
        dropout=settings.get("hidden_dropout_prob", 0.1),
        head_activation={"fill": inner, "classify": "tanh"}.get(task or ""),
    )


FAMILY = Family(
    config=config,
    tokenizer="Bert",
    prefix="bert.",
    only={"position_embedding_type": "absolute"},
    body={
        "embedding": "embeddings.word_embeddings",
        "encoder.positions": "embeddings.position_embeddings",
        "encoder.segments": "embeddings.token_type_embeddings",
        "encoder.embedding_norm": "embeddings.LayerNorm",
        **within(
            "encoder.blocks.{n}.",
            "encoder.layer.{n}.",
            {
                "attention.query_key_value": (
                    "attention.self.query",
                    "attention.self.key",
                    "attention.self.value",
                ),
                "attention.output": "attention.output.dense",
                "attention_norm": "attention.output.LayerNorm",
                "feed_forward.expand": "intermediate.dense",
                "feed_forward.contract": "output.dense",
                "feed_forward_norm": "output.LayerNorm",
            },
        ),
    },
    heads={
        "fill": {
            "head.hidden": "cls.predictions.transform.dense",
            "head.norm": "cls.predictions.transform.LayerNorm",
            "head.output": "cls.predictions.decoder",
        },
        "classify": {"head.hidden": "pooler.dense", "head.output": "classifier"},
        "tag": {"head.output": "classifier"},
        "answer": {"head.output": "qa_outputs"},
    },
    copies={"cls.predictions.bias": "cls.predictions.decoder.bias"},
    spare=("embeddings.*_ids", "pooler.*", "cls.seq_relationship.*", "cls.predictions.bias"),
)
