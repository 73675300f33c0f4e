"""A checkpoint as Heedful and as `transformers` load it."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from heedful.checkpoints.files import find
from heedful.model import Packed
from tests.support import loaded, weightless

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENIZER_ONLY = [  # their weights would take 2 GB, and are laid out like others that are tested
    "google-bert/bert-base-cased",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
TEXTS = [
    "The old lighthouse keeper climbed the stairs every evening, although no ships came any more.",
    "Thanks",
    "A man in a blue shirt is",
]
_AUTO = {
    "fill": transformers.AutoModelForMaskedLM,
    "classify": transformers.AutoModelForSequenceClassification,
    "tag": transformers.AutoModelForTokenClassification,
    "answer": transformers.AutoModelForQuestionAnswering,
    "generate": transformers.AutoModelForCausalLM,
    None: transformers.AutoModelForTextEncoding,
}


@dataclass
class Both:
    folder: Path
    ours: Any

    @functools.cached_property
    def tokenizer(self):
        if self.ours.name == SMOL:  # its GPT2Tokenizer would not split digits, as its file says to
            return transformers.PreTrainedTokenizerFast.from_pretrained(self.folder)
        return transformers.AutoTokenizer.from_pretrained(self.folder)

    @functools.cached_property
    def theirs(self):
        config = self.ours.config
        auto = _AUTO[config.task]
        if config.task == "generate" and config.encoder_layers:
            auto = transformers.AutoModelForSeq2SeqLM
        if config.positions == "xl" and config.task == "fill":
            auto = transformers.XLNetLMHeadModel
        return auto.from_pretrained(self.folder, dtype=torch.float32).requires_grad_(False)

    @property
    def writes_from_source(self):
        return bool(self.ours.config.encoder_layers and self.ours.config.decoder_layers)

    def ids(self, text):
        return self.ours.tokenizer.wrap(self.ours.tokenizer.encode(text)).ids

    def rows(self, texts):
        """The tokens of the last stack, and an encoder-decoder's sources."""
        if not self.writes_from_source:
            return [self.ids(text) for text in texts], None
        start, target = self.ours.generation["decoder_start_token_id"], self.ours.target_tokenizer
        rows = [[start, *target.wrap(target.encode(text)).ids] for text in texts]
        return rows, [self.ids(text) for text in texts]

    @torch.inference_mode()
    def logprobs(self, rows, sources=None):
        batch = Packed.of(rows)
        return batch.split(self.ours.module(batch, sources and Packed.of(sources)).log_softmax(-1))

    def their_logprobs(self, row, source=None):
        inputs = {"input_ids": torch.tensor([source or row])}
        if source:
            inputs["decoder_input_ids"] = torch.tensor([row])
        return self.theirs(**inputs).logits[0].log_softmax(-1)


@functools.cache
def both(name):
    ours = weightless(name) if name in TOKENIZER_ONLY else loaded(str(name))
    return Both(find(ours.name), ours)


def assert_within(ours, theirs, tolerance=1e-3):
    torch.testing.assert_close(
        torch.as_tensor(ours), torch.as_tensor(theirs), atol=tolerance, rtol=0, check_dtype=False
    )


def assert_same_logprobs(pair):
    rows, sources = pair.rows(TEXTS)
    for index, ours in enumerate(pair.logprobs(rows, sources)):
        assert_within(ours, pair.their_logprobs(rows[index], sources and sources[index]))


def scrambled(module):
    """New models have zero biases and unit gains, under which a mixed-up name would not show."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            is_gain = "norm" in name.lower() or "ln_" in name
            fixed = module.config.model_type in ("marian", "pegasus") and "embed_positions" in name
            if tensor.is_floating_point() and not fixed:
                tensor.normal_(is_gain and name.endswith("weight"), 0.2, generator=generator)
    return module.eval()
