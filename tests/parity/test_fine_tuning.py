"""Fine-tuning every family, and exporting the result to `transformers`."""

import itertools
import json
import shutil

import pytest
import torch
import transformers
from torch.testing import assert_close

import heedful
from heedful.model import Transformer
from heedful.tasks.reading import hidden_states
from tests.parity.built import build_marian
from tests.parity.reference import assert_same_logprobs, assert_within, both
from tests.parity.test_variants import SHAPES, build, having
from tests.training.examples import state, train, write
from tests.training.test_runs import interrupted

WRITING = {"GPT2": "lm", "T5": "translate", "Bart": "translate", "Marian": "translate"}
WRITING |= {"Llama": "lm", "Pegasus": "translate", "XLNet": "permutation"}
HEADS = [(family, task) for task in ("classify", "tag", "answer") for family in having(task)]


def tuned(folder, family, task, **options):
    base = folder / "base"
    base.mkdir()
    if family == "Marian":  # its small vocabulary lacks some capitals
        files = write(task, folder, 40)
        files[1].write_text("Der alte Wärter\n" * 40, "utf-8")
        return heedful.train(
            task, *files, base=build_marian(base), out=folder / "model", steps=3
        ).out
    build(base, family)
    files = write(task.replace("permutation", "lm"), folder, 40)
    options |= dict(base=base, steps=3, learning_rate=0.01, device="cpu", quiet=True)
    task = task.replace("regress", "classify")
    return heedful.train(task, *files, out=folder / "model", precision="float32", **options).out


def exported(model, folder):
    out = heedful.export(model, out=folder / "exported")
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(out).architectures[0])
    module, found = kind.from_pretrained(out, output_loading_info=True)
    assert not any(found.values()), found
    assert_close(heedful.load(out).module.state_dict(), heedful.load(model).module.state_dict())
    return module, transformers.AutoTokenizer.from_pretrained(out)


@pytest.mark.parametrize("family", [*SHAPES, "Marian"])
def test_an_exported_language_model_gives_equal_outputs(tmp_path, family):
    exported(tuned(tmp_path, family, WRITING.get(family, "mlm")), tmp_path)
    assert_same_logprobs(both(tmp_path / "exported"))


@pytest.mark.parametrize(
    ("family", "task", "options"),
    [
        *((*head, {}) for head in HEADS),
        ("Bert", "regress", {}),
        ("GPT2", "classify", {"lora": True}),
        ("Llama", "classify", {"lora": True}),
    ],
)
def test_an_exported_head_gives_equal_outputs(tmp_path, family, task, options):
    model = heedful.load(tuned(tmp_path, family, task, **options), device="cpu")
    module, tokenizer = exported(model.name, tmp_path)
    with torch.inference_mode():
        theirs = module(**tokenizer("the owl and Ada", return_tensors="pt"))
        (hidden,) = hidden_states(
            model, [model.tokenizer.wrap(model.tokenizer.encode("the owl and Ada"))]
        )
        ours = model.module.head(hidden)
    if task == "answer":
        assert_within(ours, torch.stack([theirs.start_logits[0], theirs.end_logits[0]], dim=1))
    else:
        row = slice(None) if task == "tag" else model.config.summary_row
        assert_within(ours[row], theirs.logits[0])
        assert tuple(module.config.id2label.values()) == model.config.labels


def changes(folder, model):
    before, after = (
        dict(heedful.load(path).module.named_parameters()) for path in (folder / "base", model)
    )
    return {name: after[name] - before[name] for name in after if not name.startswith("head.")}


def test_lora_changes_only_the_blocks_matrices_and_by_a_low_rank(tmp_path):
    model = tuned(tmp_path, "Bert", "classify", lora=True, lora_rank=2)
    for name, change in changes(tmp_path, model).items():
        if ".blocks." in name and change.dim() == 2:
            assert torch.linalg.matrix_rank(change, atol=1e-5) == 2
        else:
            assert not change.any()


@pytest.mark.parametrize("task", ["classify", "tag", "answer"])
def test_freezing_changes_only_the_head_and_computes_features_once(tmp_path, monkeypatch, task):
    build(tmp_path / "base", "Bert")
    read, hidden = [], Transformer.hidden

    def counted(self, tokens, *more, **named):
        read.append(len(tokens.lengths))
        return hidden(self, tokens, *more, **named)

    monkeypatch.setattr(Transformer, "hidden", counted)
    result = train(task, tmp_path, count=40, base=tmp_path / "base", epochs=5, freeze=True)
    judged = 0 if task == "classify" else 1 + (task == "answer")  # from the texts, as by evaluate
    assert read == [36, 4, *[4] * judged]
    assert not any(change.any() for change in changes(tmp_path, result.out).values())


@pytest.mark.parametrize("options", [{}, {"lora": True}, {"freeze": True}])
def test_fine_tuning_resumes_exactly_even_without_its_base(tmp_path, options):
    build(tmp_path / "base", "Bert")
    options = dict(count=40, base=tmp_path / "base", steps=6, **options)
    straight = train("regress", tmp_path, "straight", **options)
    interrupted(4, "regress", tmp_path, **options)
    shutil.rmtree(tmp_path / "base")
    assert_close(
        state(train("regress", tmp_path, resume=True, **options)), state(straight), rtol=0, atol=0
    )


def test_a_trained_head_is_kept_when_the_data_has_its_labels_in_another_order_or_case(tmp_path):
    build(
        tmp_path / "base", "Bert", "ForSequenceClassification", id2label={0: "p", 1: "neu", 2: "n"}
    )
    result = train(
        "classify", tmp_path, count=40, base=tmp_path / "base", steps=1, learning_rate=1e-9
    )
    before, after = (
        heedful.classify("owl", model=path) for path in (tmp_path / "base", result.out)
    )
    assert after.scores == pytest.approx(before.scores, abs=1e-5)


def test_a_base_of_the_wrong_arrangement_and_an_export_from_nothing_are_refused(tmp_path):
    build(tmp_path / "base", "GPT2")
    with pytest.raises(heedful.HeedfulError, match="encoder-decoder"):
        heedful.train(
            "translate", *write("translate", tmp_path), base=tmp_path / "base", out=tmp_path / "m"
        )
    with pytest.raises(heedful.HeedfulError, match="from nothing"):
        heedful.export(train("classify", tmp_path, steps=1).out, out=tmp_path / "out")


@pytest.mark.parametrize(("family", "row"), [("Bert", 0), ("XLNet", -1)])
def test_a_model_learns_to_give_no_answer_by_pointing_at_cls(tmp_path, family, row):
    build(tmp_path / "base", family)
    rows = []
    for context in map(",".join, itertools.product("bcdX", repeat=3)):
        if context.count("X") > 1:
            continue
        answers = [{"text": "X", "answer_start": i} for i, c in enumerate(context) if c == "X"]
        rows.append({"question": "?", "context": context, "answers": answers})
    (data := tmp_path / "squad.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = dict(base=tmp_path / "base", steps=60, learning_rate=0.01, device="cpu", quiet=True)
    model = heedful.train("answer", data, out=tmp_path / "model", **options).out
    found, none = heedful.answer([("?", "d,X,b"), ("?", "d,c,b")], model=model)
    assert (found.text, none.text) == ("X", "")
    assert heedful.answer("?", context="d,c,b", model=model, always=True).text
    assert heedful.evaluate(data, model=model)["exact_match"] == 1
    module, tokenizer = exported(model, tmp_path)
    inputs = tokenizer("?", "d,c,b", return_tensors="pt", return_token_type_ids=True)
    assert (starts := module(**inputs).start_logits[0]).max() == starts[row]
