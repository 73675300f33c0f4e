"""Conversations: the same prompts as in `transformers`, and messages that stay text."""

import shutil

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import heedful
from heedful import HeedfulError
from tests.parity.reference import SMOL, both
from tests.parity.test_families import on
from tests.support import AWKWARD, edit_json, loaded
from tests.training.examples import train


def says(*texts):
    """The user and the assistant by turns."""
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


SYSTEM = {"role": "system", "content": "Answer briefly."}
TALK = says("My name is Ada.", "Hello, Ada!\n\n1. How can I help?", "What is my name?")


def their_prompt(pair, messages):
    return pair.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


@pytest.fixture
def with_template(built, tmp_path):
    def load(source):
        shutil.copytree(built("llama"), tmp_path, dirs_exist_ok=True)
        (tmp_path / "chat_template.jinja").write_text(source)
        return heedful.load(tmp_path, device="cpu")

    return load


@on([SMOL, "llama"])
def test_conversations_give_the_same_token_ids(pair):
    for messages in (TALK, [SYSTEM, *TALK], *map(says, [*AWKWARD, "1 <", "a <|b|> c"])):
        assert pair.ours.tokenizer.encode_chat(messages) == their_prompt(pair, messages)


@on([SMOL, "llama"])
def test_replies_are_equal_together_and_streamed(pair):
    options = dict(model=pair.ours, chat=True, system=SYSTEM["content"], max_tokens=6)
    results = heedful.generate([TALK, "Hello!"], **options)
    for result, messages in zip(results, (TALK, says("Hello!")), strict=True):
        ids = torch.tensor([their_prompt(pair, [SYSTEM, *messages])])
        theirs = pair.theirs.generate(ids, max_new_tokens=6)[0, ids.shape[1] :]
        assert result.token_ids == tuple(theirs.tolist())
    assert "".join(heedful.stream(TALK, **options)) == results[0].text


def test_a_reply_remembers_the_conversation_and_ends_with_its_turn():
    reply = heedful.generate(TALK, model=loaded(SMOL), chat=True, max_tokens=60)
    assert "Ada" in reply.text and reply.stop_reason == "end"


@on([SMOL, "llama"])
@settings(max_examples=40)
@given(data=st.data())
def test_a_message_never_adds_a_control_token(pair, data):
    tokenizer = pair.ours.tokenizer
    parts = st.sampled_from([*tokenizer.controls, "<", "<|", "|>", "a", "a a", "\U000f0000"])
    text = "".join(data.draw(st.lists(parts, min_size=1, max_size=6)))
    plain, spelt = (tokenizer.encode_chat(says(t, t, t)) for t in ("a", text))
    controls = set(tokenizer.controls.values())
    assert [i for i in spelt if i in controls] == [i for i in plain if i in controls]
    assert tokenizer.decode(spelt).count(text) >= 3


def test_two_messages_cannot_spell_a_control_token_between_them(with_template):
    tokenizer = with_template("{% for m in messages %}{{ m.content | trim }}{% endfor %}").tokenizer
    assert tokenizer.encode_chat(says("a </ ", "s> b")) == tokenizer.encode("a </s> b")


def test_the_default_of_several_named_templates_is_used(with_template, tmp_path):
    with_template("")
    (tmp_path / "chat_template.jinja").unlink()
    named = [{"name": name, "template": name} for name in ("tool_use", "default")]
    edit_json(tmp_path / "tokenizer_config.json", chat_template=named)
    assert heedful.load(tmp_path).tokenizer.chat.source == "default"


def test_a_reply_ends_at_the_tokenizers_end_token_too(with_template, tmp_path):
    model = with_template("{{ messages[0].content }}")
    (first,) = heedful.generate("Hi", model=model, chat=True, max_tokens=1).token_ids
    edit_json(tmp_path / "tokenizer_config.json", eos_token=model.tokenizer.token(first))
    assert heedful.generate("Hi", model=tmp_path, chat=True, max_tokens=9).token_ids == (first,)


@pytest.mark.parametrize(
    ("prompt", "options", "named"),
    [
        ("Hi", {"system": "Be brief."}, "Without chat"),
        ("Hi", {"chat": True, "control_tokens": True}, "cannot act"),
        (TALK, {}, "needs chat=True"),
        (TALK[:2], {"chat": True}, "end with a message from the user"),
        ([SYSTEM, *TALK], {"chat": True, "system": "Be brief."}, "already"),
        ([{"role": "end", "content": "Hi"}], {"chat": True}, "role of message 1"),
        ([{"role": "user", "content": None}], {"chat": True}, "content of message 1"),
        ([*TALK, "Hi"], {"chat": True}, "message 4"),
    ],
)
def test_a_chat_that_makes_no_sense_is_refused(built, prompt, options, named):
    for job in (heedful.generate, heedful.stream):
        with pytest.raises(HeedfulError, match=named):
            job(prompt, model=both(built("llama")).ours, **options)


def test_a_model_without_a_template_cannot_chat(built):
    with pytest.raises(HeedfulError, match="no chat template"):
        heedful.generate("Hi", model=built("pegasus"), chat=True)


def test_fine_tuning_and_export_keep_the_template(built, tmp_path):
    tuned = train("lm", tmp_path, count=40, base=built("llama"), steps=1).out
    exported = both(heedful.export(tuned, out=tmp_path / "exported"))
    assert heedful.load(tuned).tokenizer.encode_chat(TALK) == their_prompt(exported, TALK)


def test_digits_are_split_as_in_the_checkpoints_own_file():
    tokenizer = loaded(SMOL).tokenizer
    assert [tokenizer.decode([i]) for i in tokenizer.encode("a\n\n12")] == ["a", "\n\n", "1", "2"]
