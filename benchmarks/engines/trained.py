"""A translator trained with Heedful's default recipe, with the same weights, for CTranslate2."""

from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from ctranslate2 import specs

import heedful
from benchmarks.engines.jobs import Job


def trained_to_ctranslate2(job: Job, folder: Path) -> None:
    model = heedful.load(job.model, device="cpu")
    config = model.config
    recipe = config.positions, config.pre_norm, config.activation, config.bias, config.gated
    if recipe != ("rotary", True, "relu", False, False) or not config.encoder_layers:
        raise ValueError(f"{job.model} is not a translator trained with the default recipe")
    weights = {name: x.numpy() for name, x in model.module.state_dict().items()}

    def norm(spec: Any, name: str) -> None:
        spec.gamma = weights[f"{name}.weight"]
        spec.beta = weights.get(f"{name}.bias", np.zeros_like(spec.gamma))

    def sublayer(spec: Any, name: str, linears: list[Any], *parts: str) -> None:
        norm(spec.layer_norm, f"{name}_norm")
        for linear, part in zip(linears, parts, strict=True):
            linear.weight = weights[f"{name}.{part}.weight"]

    rotary = dict(rotary_dim=config.head_size, rotary_interleave=False)
    encoder = specs.TransformerEncoderSpec(config.encoder_layers, config.heads, **rotary)
    decoder = specs.TransformerDecoderSpec(config.decoder_layers, config.heads, **rotary)
    encoder.embeddings[0].weight = weights["embedding.weight"]
    decoder.embeddings.weight = weights["decoder_embedding.weight"]
    decoder.projection.weight = weights["head.output.weight"]
    for side, stack in (("encoder", encoder), ("decoder", decoder)):
        if hasattr(stack, "position_encodings"):  # or it would add sinusoids
            stack.position_encodings.encodings = np.zeros((config.context, config.width), "f")
        norm(stack.layer_norm, f"{side}.final_norm")
        for index, layer in enumerate(stack.layer):
            block, own, ffn = f"{side}.blocks.{index}", layer.self_attention, layer.ffn
            sublayer(own, f"{block}.attention", own.linear, "query_key_value", "output")
            linears = [ffn.linear_0, ffn.linear_1]
            sublayer(ffn, f"{block}.feed_forward", linears, "expand", "contract")
            if stack is decoder:
                cross = layer.attention
                sublayer(cross, f"{block}.cross", cross.linear, "query", "key_value", "output")

    tokenizer = tokenizers.Tokenizer.from_file(str(Path(job.model, "tokenizer.json")))
    vocabulary = [tokenizer.id_to_token(i) or f"<unused{i}>" for i in range(config.vocabulary)]
    spec = specs.TransformerSpec(encoder, decoder)
    spec.register_source_vocabulary(vocabulary)
    spec.register_target_vocabulary(vocabulary)
    spec.config.eos_token = vocabulary[model.generation["eos_token_id"]]
    spec.config.decoder_start_token = spec.config.unk_token = vocabulary[model.start]
    spec.config.bos_token = vocabulary[model.start]
    spec.config.layer_norm_epsilon = config.norm_epsilon
    spec.validate()
    spec.optimize(job.precision)
    spec.save(str(folder))
    (folder / "checkpoint.json").write_text("{}")
