"""RoBERTa (Liu et al. 2019) and XLM-RoBERTa (Conneau et al. 2020): BERT with other heads."""

from dataclasses import replace
from typing import Any

from heedful.checkpoints.families import bert
from heedful.checkpoints.families.family import Settings
from heedful.model.config import Task


def _config(settings: Settings, task: Task | None) -> dict[str, Any]:
    config = bert.config(settings, task)
    offset = settings.get("pad_token_id", 1) + 1  # positions count on from the padding token's id
    config |= {"position_offset": offset, "context": config["context"] - offset}
    return config | ({"head_activation": "gelu"} if task == "fill" else {})


FAMILY = replace(
    bert.FAMILY,
    config=_config,
    tokenizer="Roberta",
    prefix="roberta.",
    heads={
        **bert.FAMILY.heads,
        "fill": {
            "head.hidden": "lm_head.dense",
            "head.norm": "lm_head.layer_norm",
            "head.output": "lm_head.decoder",
        },
        "classify": {"head.hidden": "classifier.dense", "head.output": "classifier.out_proj"},
    },
    copies={"lm_head.bias": "lm_head.decoder.bias"},
    spare=("embeddings.*_ids", "pooler.*", "lm_head.bias"),
)
MULTILINGUAL = replace(FAMILY, tokenizer="XLMRoberta")
