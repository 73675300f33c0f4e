"""What several test modules share: real models, loaded once, and awkward text."""

import functools
import json
import re
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import safetensors.torch
import torch
from huggingface_hub import snapshot_download

import heedful
from heedful.checkpoints.families import family_of
from heedful.checkpoints.files import TOKENIZER_FILES
from heedful.checkpoints.model import describe, from_description
from heedful.defaults import MODELS
from heedful.model import Transformer

GPT2 = "distilbert/distilgpt2"
T5 = "google-t5/t5-small"

AWKWARD = [
    "",
    " ",
    "Hello, world!",
    "ready , set !",
    "  two  spaces\tand a tab \n",
    "It's 3.14159, isn't it? DON'T!",
    "naïve café, and cafe\u0301 decomposed",
    "İstanbul ǅ ß ẞ ΟΔΥΣΣΕΥΣ",
    "ﬁ ½ Ｆｕｌｌ ① ™ …",
    "猫が好き。고양이 แมว",
    "مرحبا שלום नमस्ते",
    "🦉 👩\u200d👩\u200d👧 🇩🇪",
    "zero\u200bwidth soft\xadhyphen no\xa0break \ufeffmark",
    "a\u2028b\x85c\fd\r\ne\x00f\x7f\ufffd",
    "▁under ##hash Ġspace",
    "x" * 150,
]


@functools.cache
def loaded(name, precision="float32"):
    """A real checkpoint on the CPU, by its name or that of the job whose default it is."""
    if name in MODELS:
        return loaded(MODELS[name], precision)
    return heedful.load(name, precision=precision, device="cpu")


@functools.cache
def weightless(name):
    """A real checkpoint for its tokenizer's sake, without the download of its weights."""
    folder = Path(snapshot_download(name, allow_patterns=["config.json", *TOKENIZER_FILES]))
    with torch.device("meta"):
        module = Transformer(describe(folder).config)
    return from_description(str(folder), folder, describe(folder), module)


def edit_json(path, **changes):
    """Set keys of a JSON file, which is created if need be."""
    contents = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(contents | changes))


def small_checkpoint(folder, **settings):
    """A BERT classifier with random weights. Returns them, for a test to change and save again."""
    shape = dict(hidden_size=8, num_attention_heads=2, num_hidden_layers=1, intermediate_size=8)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad"]
    kind = dict(model_type="bert", architectures=["BertForSequenceClassification"])
    folder.mkdir(parents=True, exist_ok=True)
    edit_json(folder / "config.json", **kind | shape | {"vocab_size": len(words)} | settings)
    (folder / "vocab.txt").write_text("\n".join(words))
    description = describe(folder)
    family, config = family_of(description.settings), description.config
    weights = {
        source: part.detach().clone()
        for name, parameter in Transformer(config).named_parameters()
        if (sources := family.sources(name, config))
        for source, part in zip(sources, parameter.chunk(len(sources)), strict=True)
    }
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return weights


@contextmanager
def capped(megabytes=500, seconds=10):
    """The block fails if it takes this much more memory, or this much of the processor's time."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's limits on a process")
    import resource

    used = 1024 * int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    usual = signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"It took over {seconds} s."))
    resource.setrlimit(resource.RLIMIT_DATA, (used + megabytes * 2**20, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        signal.signal(signal.SIGPROF, usual)
