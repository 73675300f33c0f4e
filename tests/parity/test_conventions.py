"""What sets Llama, Pegasus and XLNet apart from the other families."""

import shutil

import pytest
import torch

import heedful
from heedful import HeedfulError
from heedful.checkpoints.tokenizers import load_tokenizers
from tests.parity.built import build_xlnet
from tests.parity.reference import TEXTS, assert_same_logprobs, assert_within, both
from tests.parity.test_families import on
from tests.parity.test_variants import build
from tests.support import AWKWARD, edit_json


@pytest.mark.parametrize(
    ("family", "change", "named"),
    [
        ("Llama", {"rope_scaling": {"type": "linear", "factor": 2.0}}, "linear"),
        ("Llama", {"rope_scaling": {"rope_type": "llama3"}}, "llama3"),
        ("Llama", {"rope_parameters": {"rope_type": "yarn"}}, "yarn"),
        ("Llama", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ("Llama", {"rope_interleaved": True}, "rope_interleaved"),
        ("Llama", {"num_key_value_heads": 1}, "k_proj"),
        ("XLNet", {"attn_type": "uni"}, "attn_type"),
        ("XLNet", {"clamp_len": 8}, "clamp_len"),
        ("XLNet", {"summary_type": "mean"}, "summary_type"),
    ],
    ids=str,
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, family, change, named):
    build(tmp_path, family)
    edit_json(tmp_path / "config.json", **change)
    with pytest.raises(HeedfulError, match=named):
        heedful.load(tmp_path)


def test_an_older_llama_config_keeps_its_rotary_base_at_the_top(tmp_path):
    build(tmp_path, "Llama")
    edit_json(tmp_path / "config.json", rope_parameters=None, rope_scaling=None, rope_theta=50.0)
    assert both(tmp_path).ours.config.rotary_base == 50
    assert_same_logprobs(both(tmp_path))


@on(["pegasus", "xlnet"])
def test_a_bare_sentencepiece_model_gives_the_same_ids(pair, tmp_path):
    shutil.copy(pair.folder / "spiece.model", tmp_path)
    ours, _ = load_tokenizers(tmp_path, type(pair.tokenizer).__name__)
    texts = [*AWKWARD, *TEXTS, "``Thanks''"]
    assert [ours.wrap(ours.encode(text)).ids for text in texts] == pair.tokenizer(texts)[
        "input_ids"
    ]
    assert set(ours.controls.values()) == set(pair.tokenizer.all_special_ids)


@on(["pegasus", "xlnet", "llama"])
def test_the_spelling_of_a_control_token_stays_text(pair):
    tokenizer = pair.ours.tokenizer
    ids = tokenizer.encode(" ".join(tokenizer.controls))
    assert set(ids) & set(tokenizer.controls.values()) <= {tokenizer.unknown}


@on(["pegasus"])
def test_pegasus_numbers_its_masks_writes_line_breaks_and_does_not_fill(pair):
    tokenizer = pair.ours.tokenizer
    assert [tokenizer.controls[c] for c in ("<mask_1>", "<mask_2>", "<unk>")] == [2, 3, 105]
    assert tokenizer.decode(tokenizer.encode("Thanks<n>Danke")) == "Thanks\nDanke"
    with pytest.raises(HeedfulError, match="no mask token"):
        heedful.fill("A [MASK]", model=pair.ours)


@on(["pegasus"])
def test_pegasus_summarises_with_its_own_beams(pair):
    banned = [[pair.tokenizer.unk_token_id]]
    found = pair.theirs.generate(
        torch.tensor([pair.ids(TEXTS[0])]), max_new_tokens=8, min_new_tokens=7, bad_words_ids=banned
    )
    ours = heedful.summarize(TEXTS[0], model=pair.ours, max_tokens=8, min_tokens=7)
    assert ours.text == pair.ours.tokenizer.decode(found[0].tolist()).strip()


def test_xlnet_classifies_from_the_last_token_with_three_segments(tmp_path):
    pair = both(build_xlnet(tmp_path, "ForSequenceClassification"))
    items = [TEXTS[0], tuple(TEXTS[1:])]
    for item, result in zip(items, heedful.classify(items, model=pair.ours), strict=True):
        texts = [item] if isinstance(item, str) else item
        inputs = pair.tokenizer(*texts, return_token_type_ids=True, return_tensors="pt")
        assert inputs["token_type_ids"][0, -1] == 2
        assert_within(
            list(result.scores.values()), pair.theirs(**inputs).logits[0].softmax(-1), 1e-5
        )


@on(["xlnet"])
def test_xlnet_fills_through_its_query_stream(pair):
    texts = ["The [MASK] keeper climbed the [MASK] [MASK] every evening", "[MASK]", "A <mask> is"]
    for text, result in zip(texts, heedful.fill(texts, model=pair.ours, top_k=3), strict=True):
        spelt = text.replace("[MASK]", "<mask>")
        inputs = pair.tokenizer(spelt, return_token_type_ids=True, return_tensors="pt")
        gaps = inputs["input_ids"][0] == pair.tokenizer.mask_token_id
        unseen, targets = gaps.float().expand(1, len(gaps), -1), torch.eye(len(gaps))[None, gaps]
        theirs = pair.theirs(**inputs, perm_mask=unseen, target_mapping=targets).logits[0]
        for candidates, row in zip(result.candidates, theirs.softmax(-1), strict=True):
            assert_within(
                [c.score for c in candidates], row[[c.token_id for c in candidates]], 1e-5
            )


@on(["xlnet"])
def test_longer_words_leave_single_tokens_as_they_are_and_fit_a_long_text(pair):
    (short,), (longer,) = (
        heedful.fill("A man in a [MASK]", model=pair.ours, top_k=200, max_tokens=n).candidates
        for n in (1, 3)
    )
    assert tuple(c for c in longer if len(c.token_ids) == 1) == short != longer
    text = "[MASK] " + "a " * 600 + "[MASK]"
    assert len(heedful.fill(text, model=pair.ours, max_tokens=2).candidates) == 2
