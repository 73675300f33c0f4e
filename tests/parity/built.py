"""Stand-ins for checkpoints that cannot be downloaded: their settings, with random weights."""

import io
import json
import random

import sentencepiece
import tokenizers
import transformers

from tests.parity.reference import TEXTS, scrambled

GERMAN = "Der alte Wärter stieg jeden Abend die Treppe hinauf, obwohl kein Schiff kam. Danke"
WORDS = " ".join([*TEXTS, GERMAN, 'Paris, France: "café" 猫'])


def _pieces(path, words, **options):
    chooser, model = random.Random(0), io.BytesIO()
    lines = (" ".join(chooser.choices(words.split(), k=8)) for _ in range(300))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines,
        model_writer=model,
        vocab_size=120 if options else 90,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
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
    source = [*markers, *_pieces(folder / "source.spm", " ".join(TEXTS))]
    target = _pieces(folder / "target.spm", GERMAN)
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


def build_pegasus(folder):
    pieces = dict(pad_id=0, eos_id=1, unk_id=2, bos_id=-1, user_defined_symbols=["<n>"])
    _pieces(folder / "spiece.model", WORDS, **pieces)
    masks = dict(mask_token="<mask_1>", mask_token_sent="<mask_2>")  # the converter's order
    converted = transformers.PegasusTokenizer.from_pretrained(folder, **masks)
    converted.backend_tokenizer.save(str(folder / "tokenizer.json"))
    config = transformers.PegasusConfig(
        vocab_size=len(converted),
        d_model=32,
        **{f"{side}_layers": 2 for side in ("encoder", "decoder")},
        **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
        **{f"{side}_ffn_dim": 48 for side in ("encoder", "decoder")},
        activation_function="relu",
        scale_embedding=True,
        normalize_before=True,
        add_final_layer_norm=True,
    )
    module = scrambled(transformers.PegasusForConditionalGeneration(config))
    module.final_logits_bias[0, 1] += 1  # so that some hypotheses end
    module.generation_config.update(num_beams=8, length_penalty=0.6, max_length=64)
    module.save_pretrained(folder)
    return folder


def build_xlnet(folder, head="LMHeadModel"):
    controls = ["<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
    _pieces(folder / "spiece.model", WORDS, control_symbols=controls)
    tokenizer = transformers.XLNetTokenizer.from_pretrained(folder)
    tokenizer.save_pretrained(folder)
    config = transformers.XLNetConfig(
        vocab_size=len(tokenizer), d_model=32, n_head=2, n_layer=2, d_inner=48
    )
    scrambled(getattr(transformers, f"XLNet{head}")(config)).save_pretrained(folder)
    return folder


def build_llama(folder):
    """With the tokenizer of Llama 2: a start token, a space before the first word, and bytes."""
    learner = tokenizers.SentencePieceBPETokenizer()
    learner.train_from_iterator([WORDS], vocab_size=120, min_frequency=1, show_progress=False)
    learned = json.loads(learner.to_str())["model"]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens = dict.fromkeys([*tokens, *learned["vocab"]])
    tokenizer = transformers.LlamaTokenizer(
        vocab={token: index for index, token in enumerate(tokens)},
        merges=[tuple(merge) for merge in learned["merges"]],
        add_bos_token=True,
    )
    tokenizer.add_tokens([tokenizers.AddedToken("<|end|>", rstrip=True)], special_tokens=True)
    tokenizer.add_tokens([f"<|{role}|>" for role in ("system", "user", "assistant")], True)
    tokenizer.chat_template = """{{ bos_token }}
{%- for message in messages %}
    {% generation %}{{ '<|' + message.role + '|>' + message.content | trim }}{% endgeneration %}
<|end|>
{% endfor %}
{% if add_generation_prompt %}<|assistant|>{% endif %}"""
    tokenizer.save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        num_attention_heads=2,
        num_key_value_heads=1,
        num_hidden_layers=2,
        intermediate_size=48,
    )
    scrambled(transformers.LlamaForCausalLM(config)).save_pretrained(folder)
    return folder


BUILDERS = {
    "marian": build_marian,
    "marian-separate": lambda folder: build_marian(folder, separate=True),
    "pegasus": build_pegasus,
    "xlnet": build_xlnet,
    "llama": build_llama,
}
