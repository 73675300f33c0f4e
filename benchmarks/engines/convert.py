"""Checkpoints in the peers' own formats, written once into the work folder."""

import json
import re
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.engines.jobs import CT2, LLAMA, ONNX, Job
from benchmarks.engines.trained import trained_to_ctranslate2
from heedful.kernels.byte_products import NARROW

CLASSES = {
    "classify": transformers.AutoModelForSequenceClassification,
    "tag": transformers.AutoModelForTokenClassification,
    "embed": transformers.AutoModel,
    "generate": transformers.AutoModelForCausalLM,
    "score": transformers.AutoModelForCausalLM,
}


def convert(engine: str, job: Job, target: Path) -> None:
    """Write the folder `target`, whole or not at all, with the tokenizer and config.json."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    quietly = warnings.catch_warnings(action="ignore")
    with quietly, tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        folder = Path(scratch, "model")
        folder.mkdir()
        if Path(job.model, "heedful.json").exists():
            trained_to_ctranslate2(job, folder)
            shutil.copy(Path(job.model, "tokenizer.json"), folder)
        else:
            {CT2: _ctranslate2, LLAMA: _gguf, ONNX: _onnx}[engine](job, folder)
            tokenizer = transformers.AutoTokenizer.from_pretrained(job.model).backend_tokenizer
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.save(str(folder / "tokenizer.json"))
            config = transformers.AutoConfig.from_pretrained(job.model)
            (folder / "checkpoint.json").write_text(json.dumps(config.to_dict()))
        folder.rename(target)


def _load(job: Job, **options: str) -> transformers.PreTrainedModel:
    return CLASSES[job.task].from_pretrained(job.model, dtype=torch.float32, **options).eval()


def _ctranslate2(job: Job, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(job.model).convert(str(folder), quantization=job.precision, force=True)
    if job.task in ("classify", "tag"):  # its encoders have no head
        head = {k: v.numpy() for k, v in _load(job).state_dict().items() if "classifier" in k}
        np.savez(folder / "head.npz", **head)


def _onnx(job: Job, folder: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    model, path = _load(job, attn_implementation="eager"), folder / "model.onnx"
    ids, names = torch.ones(2, 8, dtype=torch.long), ["input_ids", "attention_mask"]
    torch.onnx.export(
        _FirstOutput(model),
        (ids, ids.tril(6)),
        path,
        input_names=names,
        dynamic_axes={name: {0: "batch", 1: "length"} for name in names},
        opset_version=17,
        dynamo=False,
    )
    heads, width = model.config.num_attention_heads, model.config.hidden_size
    optimised = optimize_model(str(path), "bert", heads, width)
    if optimised.get_fused_operator_statistics()["Attention"] != model.config.num_hidden_layers:
        raise RuntimeError("ONNX Runtime did not fuse attention, so it would not be at its best.")
    optimised.save_model_to_file(str(path))
    if job.precision == "int8":
        floats = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        # Without VNNI its sums saturate on weights of 8 bits, and the results are noise.
        quantize_dynamic(path, path, per_channel=True, reduce_range=NARROW, extra_options=floats)


class _FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, attention_mask=mask)[0]


def _gguf(job: Job, folder: Path) -> None:
    """GPT-2 or Llama, without a vocabulary: every peer tokenizes with `tokenizers`."""
    import gguf

    model = _load(job)
    config, family = model.config, model.config.model_type
    heads, layers = config.num_attention_heads, config.num_hidden_layers
    writer = gguf.GGUFWriter(folder / "model.gguf", family)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    if family == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], layers)
    for name, parameter in model.named_parameters():
        x = parameter.detach().numpy()
        if re.search(r"\.c_\w+\.weight", name):  # GPT-2 keeps its matrices transposed
            x = x.T
        if re.search(r"[qk]_proj", name):  # llama.cpp rotates neighbours, not a head's two halves
            x = x.reshape(-1, 2, config.head_dim // 2, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        rounded = job.precision == "int8" and x.ndim == 2 and "wpe" not in name
        kind = gguf.GGMLQuantizationType["Q8_0" if rounded else "F32"]
        theirs = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(theirs, gguf.quantize(np.ascontiguousarray(x), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
