"""A checkpoint as Heedful and as `transformers` load it, and small ones that the latter builds."""

import functools
import io
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers

from heedful.checkpoints.files import find
from heedful.model import Packed
from tests.support import loaded

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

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
        return transformers.AutoTokenizer.from_pretrained(self.folder)

    @functools.cached_property
    def theirs(self):
        config = self.ours.config
        auto = _AUTO[config.task]
        if config.task == "generate" and config.encoder_layers:
            auto = transformers.AutoModelForSeq2SeqLM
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
    ours = loaded(str(name))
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
            fixed = module.config.model_type == "marian" and "embed_positions" in name
            if tensor.is_floating_point() and not fixed:
                tensor.normal_(is_gain and name.endswith("weight"), 0.2, generator=generator)
    return module.eval()


def _pieces(path, words):
    chooser, model = random.Random(0), io.BytesIO()
    lines = (" ".join(chooser.choices(words.split(), k=8)) for _ in range(300))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines,
        model_writer=model,
        vocab_size=90,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(index) for index in range(3, len(processor))]


def _vocabulary(path, pieces):
    tokens = ["</s>", "<unk>", *dict.fromkeys(pieces), "<pad>"]
    path.write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    return len(tokens)


def build_marian(folder, separate=False, markers=()):
    """Random weights under the settings of the OPUS-MT checkpoints."""
    german = "Der alte Wärter stieg jeden Abend die Treppe hinauf, obwohl kein Schiff kam. Danke"
    source = [*markers, *_pieces(folder / "source.spm", " ".join(TEXTS))]
    target = _pieces(folder / "target.spm", german)
    size = outputs = _vocabulary(folder / "vocab.json", source if separate else source + target)
    if separate:
        outputs = _vocabulary(folder / "target_vocab.json", target)
    transformers.MarianTokenizer(
        *(str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")),
        target_vocab_file=str(folder / "target_vocab.json") if separate else None,
        separate_vocabs=separate,
        source_lang="en",
        target_lang="de",
    ).save_pretrained(folder)
    pad = min(size, outputs) - 1
    tokens = dict(pad_token_id=pad, decoder_start_token_id=pad, eos_token_id=0)
    config = transformers.MarianConfig(
        vocab_size=size,
        decoder_vocab_size=outputs,
        share_encoder_decoder_embeddings=not separate,
        d_model=32,
        encoder_layers=2,
        decoder_layers=2,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=48,
        decoder_ffn_dim=48,
        max_position_embeddings=512,
        activation_function="swish",
        scale_embedding=True,
        **tokens,
    )
    module = scrambled(transformers.MarianMTModel(config))
    module.final_logits_bias[0, pad] += 3  # so that banning it matters
    module.final_logits_bias[0, 0] += 1  # so that some hypotheses end
    module.generation_config = transformers.GenerationConfig(
        bad_words_ids=[[pad]],
        forced_eos_token_id=0,
        max_length=512,
        num_beams=4,
        renormalize_logits=True,
        **tokens,
    )
    module.save_pretrained(folder)
    return folder
