"""Small checkpoints that `transformers` builds: every head, config option and file format."""

import json
import shutil

import pytest
import safetensors.torch
import torch
import transformers

import heedful
from heedful.checkpoints.files import find
from heedful.checkpoints.tokenizers import load_tokenizers
from heedful.tasks.languages import direction
from heedful.tasks.reading import hidden_states
from tests.parity.built import build_marian
from tests.parity.reference import (
    TEXTS,
    assert_same_logprobs,
    assert_within,
    both,
    scrambled,
)
from tests.support import AWKWARD, edit_json

_ENCODER = dict(hidden_size=24, num_attention_heads=2, num_hidden_layers=2, intermediate_size=40)
SHAPES = {
    "GPT2": dict(n_embd=24, n_head=2, n_layer=2, eos_token_id=2, bos_token_id=2),
    "Bert": _ENCODER,
    "Roberta": _ENCODER,
    "XLMRoberta": _ENCODER,
    "DistilBert": dict(dim=24, n_heads=2, n_layers=2, hidden_dim=40),
    "T5": dict(
        d_model=24, d_kv=8, num_heads=2, num_layers=2, d_ff=40, eos_token_id=2, pad_token_id=1
    )
    | {"decoder_start_token_id": 1},
    "Bart": dict(d_model=24, encoder_layers=2, decoder_layers=2)
    | {f"{side}_attention_heads": 2 for side in ("encoder", "decoder")}
    | {f"{side}_ffn_dim": 40 for side in ("encoder", "decoder")},
    "Llama": _ENCODER | dict(num_attention_heads=4, num_key_value_heads=2, eos_token_id=2),
    "XLNet": dict(d_model=24, n_head=2, n_layer=2, d_inner=40),
}
SHAPES["Pegasus"] = SHAPES["Bart"] | dict(eos_token_id=2, forced_eos_token_id=2)
LACKING = {("Bart", "tag"), ("Llama", "answer")}
LACKING |= {("Pegasus", task) for task in ("classify", "tag", "answer")}
LANGUAGE_MODELS = {
    "GPT2": "LMHeadModel",
    "XLNet": "LMHeadModel",
    "Llama": "ForCausalLM",
} | dict.fromkeys(("T5", "Bart", "Pegasus"), "ForConditionalGeneration")
VARIANTS = [
    *((family, {}) for family in SHAPES),
    *((family, {"tie_word_embeddings": False}) for family in SHAPES),
    ("GPT2", {"scale_attn_by_inverse_layer_idx": True, "reorder_and_upcast_attn": True}),
    ("GPT2", {"scale_attn_weights": False, "n_inner": 17, "activation_function": "relu"}),
    ("Bert", {"hidden_act": "gelu_new", "layer_norm_eps": 0.01, "type_vocab_size": 1}),
    ("Roberta", {"hidden_act": "relu", "pad_token_id": 3}),
    ("DistilBert", {"sinusoidal_pos_embds": True, "activation": "relu"}),
    ("T5", {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    ("T5", {"feed_forward_proj": "gated-silu", "num_decoder_layers": 1}),
    ("T5", {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}),
    ("Bart", {"decoder_layers": 1, "decoder_attention_heads": 3, "decoder_ffn_dim": 16}),
    ("Bart", {"scale_embedding": True, "activation_function": "swish"}),
    ("XLNet", {"ff_activation": "relu", "layer_norm_eps": 0.01}),
    ("Pegasus", {"scale_embedding": True, "decoder_layers": 1}),
    ("Llama", {"tie_word_embeddings": True, "num_key_value_heads": 1, "head_dim": 32}),
    ("Llama", {"num_key_value_heads": 4, "attention_bias": True, "mlp_bias": True}),
    ("Llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}),
]


def having(task):
    return [family for family in SHAPES if (family, task) not in LACKING]


def build(folder, family, head=None, **options):
    """Every family gets a byte-level tokenizer, which keeps the vocabulary small."""
    from tokenizers.pre_tokenizers import ByteLevel

    tokens = ["<s>", "<pad>", "</s>", "<unk>", *sorted(ByteLevel.alphabet()), "<mask>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.RobertaTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    options = {"vocab_size": len(tokens)} | SHAPES[family] | options
    config = getattr(transformers, f"{family}Config")(**options)
    head = head or LANGUAGE_MODELS.get(family, "ForMaskedLM")
    module = scrambled(getattr(transformers, family + head)(config)).requires_grad_(False)
    module.save_pretrained(folder)
    return module


def inputs(pair, *texts):
    """For both libraries: with the same segments, if the model has any."""
    ours = pair.ours.tokenizer.wrap(*map(pair.ours.tokenizer.encode, texts))
    theirs = {"input_ids": torch.tensor([ours.ids])}
    if pair.ours.config.segments or pair.ours.config.positions == "xl":
        theirs["token_type_ids"] = torch.tensor([ours.segments])
    return ours, theirs


@torch.inference_mode()
def token_scores(pair, wrapped):
    return pair.ours.module.head(hidden_states(pair.ours, [wrapped])[0])


@pytest.mark.parametrize(("family", "options"), VARIANTS, ids=str)
def test_config_options_act_as_in_the_reference(tmp_path, family, options):
    build(tmp_path, family, **options)
    assert_same_logprobs(both(tmp_path))


@pytest.mark.parametrize("family", having("classify"))
def test_classification_heads_agree(tmp_path, family):
    module = build(tmp_path, family, "ForSequenceClassification", num_labels=3)
    pair = both(tmp_path)
    for texts in (TEXTS[:1], TEXTS[1:]):
        (result,) = heedful.classify([texts if len(texts) == 2 else texts[0]], model=pair.ours)
        logits = module(**inputs(pair, *texts)[1]).logits[0]
        assert_within(list(result.scores.values()), logits.softmax(-1), 1e-4)


@pytest.mark.parametrize(
    ("options", "finish"),
    [
        ({"num_labels": 1}, torch.clone),
        ({"num_labels": 3, "problem_type": "multi_label_classification"}, torch.sigmoid),
    ],
)
def test_regression_and_multiple_labels_are_not_softmaxed(tmp_path, options, finish):
    module = build(tmp_path, "Bert", "ForSequenceClassification", **options)
    logits = module(**inputs(both(tmp_path), TEXTS[0])[1]).logits[0]
    assert_within(list(heedful.classify(TEXTS[0], model=tmp_path).scores.values()), finish(logits))


@pytest.mark.parametrize("family", having("tag"))
def test_tagging_heads_agree(tmp_path, family):
    module = build(tmp_path, family, "ForTokenClassification", num_labels=3)
    ours, theirs = inputs(both(tmp_path), TEXTS[0])
    assert_within(token_scores(both(tmp_path), ours), module(**theirs).logits[0])


@pytest.mark.parametrize("family", having("answer"))
def test_answering_heads_agree(tmp_path, family):
    module = build(tmp_path, family, "ForQuestionAnswering" + "Simple" * (family == "XLNet"))
    ours, theirs = inputs(both(tmp_path), *TEXTS[1:])
    found = module(**theirs)
    logits = torch.cat([found.start_logits, found.end_logits]).T
    assert_within(token_scores(both(tmp_path), ours), logits)


@pytest.mark.parametrize("family", SHAPES)
def test_models_without_a_head_embed_as_the_mean_of_their_states(tmp_path, family):
    module = build(tmp_path, family, "EncoderModel" if family == "T5" else "Model")
    module = module.encoder if family in ("Bart", "Pegasus") else module
    states = module(**inputs(both(tmp_path), TEXTS[0])[1]).last_hidden_state[0]
    assert_within(heedful.embed(TEXTS[0], model=tmp_path), states.mean(0))


def test_the_head_of_bert_pre_training_fills_masks(tmp_path):
    build(tmp_path, "Bert", "ForPreTraining")
    assert_same_logprobs(both(tmp_path))


@pytest.mark.parametrize("family", SHAPES)
@pytest.mark.parametrize("form", ["shards", "bin", "old bin", "bin shards", "float16", "bfloat16"])
def test_weights_load_from_every_kind_of_file(tmp_path, family, form):
    module = build(tmp_path, family)
    (tmp_path / "model.safetensors").unlink()
    weights = module.state_dict()
    if form == "shards":
        module.save_pretrained(tmp_path, max_shard_size="20KB")
    elif form == "bin shards":
        places = {name: f"pytorch_model-{i % 2}-of-2.bin" for i, name in enumerate(weights)}
        for shard in set(places.values()):
            torch.save({k: v for k, v in weights.items() if places[k] == shard}, tmp_path / shard)
        edit_json(tmp_path / "pytorch_model.bin.index.json", weight_map=places, metadata={})
    elif "bin" in form:
        path = tmp_path / "pytorch_model.bin"
        torch.save(weights, path, _use_new_zipfile_serialization=form == "bin")
        if form == "old bin":  # with a recent PyTorch, transformers itself cannot open it
            ours = heedful.load(tmp_path).module.state_dict()
            torch.save(weights, path)
            torch.testing.assert_close(
                ours, heedful.load(tmp_path).module.state_dict(), rtol=0, atol=0
            )
    else:
        rounded = module.to(getattr(torch, form)).state_dict()
        if family == "Pegasus":  # only the reference would use the rounded sinusoids
            rounded = {name: x for name, x in rounded.items() if "embed_positions" not in name}
        module.save_pretrained(tmp_path, state_dict=rounded)
    assert_same_logprobs(both(tmp_path))


def test_norms_may_be_named_gamma_and_beta(tmp_path):
    weights = build(tmp_path, "Bert").state_dict()
    old = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor.clone()
        for name, tensor in weights.items()
    }
    safetensors.torch.save_file(old, tmp_path / "model.safetensors", {"format": "pt"})
    assert_same_logprobs(both(tmp_path))


def test_decoding_settings_in_an_old_config_are_obeyed(tmp_path):
    module = build(tmp_path, "Bart")
    (tmp_path / "generation_config.json").unlink()
    old = dict(num_beams=3, max_length=9, min_length=5, no_repeat_ngram_size=2, length_penalty=2.0)
    old |= dict(forced_bos_token_id=0, forced_eos_token_id=2, early_stopping=True)
    edit_json(tmp_path / "config.json", **old)
    theirs = module.generate(**inputs(both(tmp_path), TEXTS[0])[1], **old)[0, 1:]
    assert heedful.generate(TEXTS[0], model=tmp_path).token_ids == tuple(theirs.tolist())


def test_an_old_marian_checkpoint_with_position_tables_and_copies_loads(tmp_path):
    module = transformers.MarianMTModel.from_pretrained(build_marian(tmp_path))
    (tmp_path / "model.safetensors").unlink()
    torch.save(module.state_dict(), tmp_path / "pytorch_model.bin")
    old = dict(normalize_embedding=False, static_position_embeddings=True, add_bias_logits=False)
    edit_json(tmp_path / "config.json", normalize_before=False, _num_labels=3, **old)
    assert_same_logprobs(both(tmp_path))


def test_marian_is_told_its_target_language_by_a_marker(tmp_path):
    pair = both(build_marian(tmp_path, markers=(">>fr<<", ">>es<<")))
    ids = pair.tokenizer(f">>es<< {TEXTS[2]}", return_tensors="pt")["input_ids"]
    banned = [[pair.tokenizer.pad_token_id], [pair.tokenizer.unk_token_id]]
    theirs = pair.theirs.generate(
        ids, max_new_tokens=8, min_new_tokens=7, num_beams=1, bad_words_ids=banned
    )
    ours = heedful.translate(TEXTS[2], model=pair.ours, to="es", beam=1, max_tokens=8, min_tokens=7)
    assert ours.text == pair.ours.target_tokenizer.decode(theirs[0].tolist()).strip()
    with pytest.raises(heedful.HeedfulError, match="es, fr"):
        heedful.translate(TEXTS[2], model=pair.ours)


@pytest.mark.parametrize(
    ("name", "kind", "files"),
    [
        ("google-bert/bert-base-cased", "Bert", ["vocab.txt", "tokenizer_config.json"]),
        ("google-bert/bert-base-uncased", "Bert", ["vocab.txt"]),
        ("distilbert/distilgpt2", "GPT2", ["vocab.json", "merges.txt"]),
        ("FacebookAI/roberta-base", "Roberta", ["vocab.json", "merges.txt"]),
        ("FacebookAI/xlm-roberta-base", "XLMRoberta", ["sentencepiece.bpe.model"]),
        ("google-t5/t5-small", "T5", ["spiece.model"]),
    ],
)
def test_a_bare_vocabulary_gives_the_same_ids_as_tokenizer_json(tmp_path, name, kind, files):
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for file in files:
        shutil.copy(try_to_load_from_cache(name, file) or hf_hub_download(name, file), tmp_path)
    ours, theirs = load_tokenizers(tmp_path, kind)[0], both(name).tokenizer
    assert [ours.wrap(ours.encode(text)).ids for text in AWKWARD] == theirs(AWKWARD)["input_ids"]
    assert set(theirs.all_special_ids) == set(ours.controls.values())


@pytest.mark.parametrize("listed_in", ["tokenizer.json", "added_tokens.json"])
def test_words_added_after_pre_training_keep_their_ids(tmp_path, listed_in):
    folder = find("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    theirs.add_tokens(["zorvathia", "quill mere"])
    if listed_in == "tokenizer.json":
        theirs.save_pretrained(tmp_path)
    else:
        shutil.copy(folder / "vocab.txt", tmp_path)
        (tmp_path / listed_in).write_text(json.dumps({"quill mere": 30523, "zorvathia": 30522}))
    ours, text = load_tokenizers(tmp_path, "Bert")[0], "Zorvathia hired Quill Mere."
    assert ours.wrap(ours.encode(text)).ids == theirs(text)["input_ids"]
    assert {30522, 30523} < set(ours.encode(text))


@pytest.mark.parametrize(
    ("flags", "pool"),
    [
        (["cls_token"], lambda x: x[0]),
        (["mean_tokens"], lambda x: x.mean(0)),
        (["lasttoken"], lambda x: x[-1]),
        (["mean_tokens", "max_tokens"], lambda x: torch.cat([x.amax(0), x.mean(0)])),
    ],
)
def test_sentence_encoders_pool_project_and_normalise_as_they_specify(tmp_path, flags, pool):
    module, dense = build(tmp_path, "Bert", "Model"), torch.nn.Linear(24 * len(flags), 5)
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense", "Normalize": "3_Norm"}
    steps = [{"type": f"sentence_transformers.models.{k}", "path": v} for k, v in paths.items()]
    (tmp_path / "modules.json").write_text(json.dumps(steps))
    for name in ("1_Pooling", "2_Dense"):
        (tmp_path / name).mkdir()
    edit_json(tmp_path / "1_Pooling/config.json", **{f"pooling_mode_{f}": True for f in flags})
    edit_json(tmp_path / "2_Dense/config.json", in_features=dense.in_features, out_features=5)
    torch.save(dense.state_dict(prefix="linear."), tmp_path / "2_Dense/pytorch_model.bin")
    states = module(**inputs(both(tmp_path), TEXTS[0])[1]).last_hidden_state[0]
    expected = torch.nn.functional.normalize(dense(pool(states)).tanh(), dim=0)
    assert_within(heedful.embed(TEXTS[0], model=tmp_path), expected, 1e-5)
    (tmp_path / "modules.json").write_text(json.dumps(steps[:2]))
    assert_within(heedful.embed(TEXTS[0], model=tmp_path), pool(states), 1e-5)


@pytest.mark.parametrize(
    ("own", "to", "marker"),
    [
        ("zho", "zh", "cmn_Hans"),
        ("zho", None, "cmn_Hans"),
        ("zho", "zh-Hant", "cmn_Hant"),
        ("mul", "yue", "yue"),
        ("ara", "ar", "ara"),
    ],
)
def test_two_letter_codes_find_the_markers_of_three_letter_models(tmp_path, own, to, marker):
    markers = [f">>{code}<<" for code in ("cmn", "cmn_Hant", "cmn_Hans", "yue", "ara_Latn", "ara")]
    edit_json(
        build_marian(tmp_path, markers=markers) / "tokenizer_config.json",
        source_lang="eng",
        target_lang=own,
    )
    model = heedful.load(tmp_path)
    way = direction(model, to, None)
    assert (way.source, way.marker) == ("en", (model.tokenizer.controls[f">>{marker}<<"],))
    with pytest.raises(heedful.HeedfulError, match="not fr"):
        direction(model, to, "fr")
