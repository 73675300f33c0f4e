"""Each objective learns, and what it saves serves the matching job."""

import json
import math

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import heedful
from heedful.cli import main
from heedful.evaluation.judges import judge_labelled
from heedful.evaluation.records import Record
from heedful.training.corpus import Corpus
from heedful.training.learner import Learner, TokenLoss
from heedful.training.objectives import MaskedWords, NextToken, labels
from heedful.training.objectives.language import Line
from heedful.training.optimizers import orthogonalise
from tests.support import AWKWARD, loaded, small_checkpoint
from tests.training.examples import train, write


@pytest.mark.parametrize("recipe", ["modern", "classic"])
def test_a_translator_learns_its_languages_and_when_to_stop(tmp_path, recipe):
    steps = {"modern": 150, "classic": 500}[recipe]
    result = train("translate", tmp_path, steps=steps, recipe=recipe, dropout=0, batch_size=32)
    found = heedful.translate("owl cat dog", model=result.out)
    assert (found.text, found.stop_reason) == ("Eule Katze Hund", "end")
    with pytest.raises(heedful.HeedfulError, match="en to de"):
        heedful.translate("owl", model=result.out, to="fr")
    entries = [json.loads(line) for line in (result.out / "metrics.jsonl").read_text().splitlines()]
    assert (entries[-1].get("averaged") == 5) == (recipe == "classic")
    assert result.metrics["bleu"] == max(entry.get("bleu", 0) for entry in entries)
    assert (result.out / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert not (result.out / ".tokens").exists()


def test_validation_bleu_is_what_evaluate_gives(tmp_path):
    (tmp_path / "valid").mkdir()
    valid = write("translate", tmp_path / "valid", 40)
    result = train("translate", tmp_path, steps=30, valid=valid)
    assert 0 < result.metrics["bleu"] < 100
    assert result.metrics["bleu"] == pytest.approx(
        heedful.evaluate(*valid, model=result.out, beam=1)["bleu"]
    )


@pytest.mark.parametrize(
    ("task", "context", "again"),
    [("classify", 64, False), ("regress", 64, False), ("classify", 8, True)],
)
def test_a_classifier_is_validated_in_one_pass_unless_it_needs_windows(
    tmp_path, monkeypatch, task, context, again
):
    (tmp_path / "valid").mkdir()
    valid, calls = write(task, tmp_path / "valid", 60), []
    monkeypatch.setattr(labels, "judge_labelled", lambda *x: calls.append(x) or judge_labelled(*x))
    result = train(task, tmp_path, steps=4, context=context, valid=valid)
    report = heedful.evaluate(*valid, model=result.out)
    measure = "mse" if task == "regress" else "macro_f1"
    assert result.metrics[measure] == pytest.approx(report[measure], rel=1e-4)
    assert bool(calls) == again


def test_a_model_trained_on_whole_texts_is_not_fed_single_sentences(tmp_path):
    rows = [f"It is {a}. It was {b}. So there.\t{b} {a}" for a in range(9) for b in range(9)]
    (tmp_path / "pairs.tsv").write_text("\n".join(["source\ttarget", *rows * 3]))
    heedful.train(
        "translate",
        tmp_path / "pairs.tsv",
        out=tmp_path / "m",
        steps=150,
        batch_size=32,
        dropout=0,
        quiet=True,
    )
    assert heedful.translate("It is 2. It was 7. So there.", model=tmp_path / "m").text == "7 2"


@pytest.mark.parametrize("tokenizer", ["char", "bpe"])
def test_a_language_model_learns_and_can_write_any_character(tmp_path, tokenizer):
    model = heedful.load(
        train("lm", tmp_path, steps=300, dropout=0, context=32, tokenizer=tokenizer).out
    )
    assert (
        heedful.generate("the owl is", model=model, stop="\n", max_tokens=20).text
        == " Eule in German."
    )
    for text in [*AWKWARD, "</s> <mask> <0x41>"]:
        assert model.tokenizer.decode(model.tokenizer.encode(text)) == text


def test_a_language_model_trained_on_rows_learns_to_stop(tmp_path):
    rows = (json.dumps({"text": f"row {'ab'[i % 2]} ends here"}) for i in range(300))
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    heedful.train(
        "lm", tmp_path / "rows.jsonl", out=tmp_path / "m", steps=60, context=16, quiet=True
    )
    found = heedful.generate("row a", model=tmp_path / "m")
    assert (found.text, found.stop_reason) == (" ends here", "end")


def test_a_base_that_pads_with_its_end_token_learns_to_stop_and_is_saved_as_no_pickle(tmp_path):
    kind = dict(model_type="llama", architectures=["LlamaForCausalLM"], hidden_size=32)
    tokens = dict(tokenizer_class="BertTokenizer", pad_token_id=0, eos_token_id=0)
    small_checkpoint(tmp_path / "base", **kind, **tokens)
    (path := tmp_path / "rows.csv").write_text("text\n" + "good bad\n" * 300)
    options = dict(steps=30, context=16, learning_rate=0.02, quiet=True)
    out = heedful.train("lm", path, base=tmp_path / "base", out=tmp_path / "m", **options).out
    found = heedful.generate("good", model=out)
    assert (found.text, found.stop_reason) == (" bad", "end")
    assert {p.suffix for p in out.iterdir()} <= {".safetensors", ".json", ".jsonl", ".txt", ".png"}


def test_blocks_predict_every_token_once_and_shifted_ones_stay_in_order(tmp_path):
    model, text = loaded("generate"), " ".join(map(str, range(200)))
    objective, ids = NextToken(model, {"context": 16}), model.tokenizer.encode(text)
    corpus = Corpus.write(tmp_path / "c", objective.records([Line(text)]))
    assert [t for i in range(len(corpus)) for t in objective.draw(corpus, i, None).targets] == ids[
        1:
    ]
    for epoch in range(3):
        tokens, targets, *_ = objective.draw(corpus, 3, (0, epoch, 3))
        start = ids.index(tokens[0])
        assert [*tokens, targets[-1]] == ids[start : start + 17]


def test_masking_is_80_10_10_and_half_the_pairs_follow(tmp_path):
    model = loaded("fill")
    objective = MaskedWords(model, {"context": 128, "next_sentence": True})
    lines = [Line(f"{i} " + "one two three four five six " * 9) for i in range(50)]
    corpus = Corpus.write(tmp_path / "c", objective.records(lines))
    drawn = [objective.draw(corpus, i % 50, (0, i)) for i in range(600)]
    shown, true = (
        np.concatenate(x) for x in zip(*((r.tokens[r.rows], r.targets) for r in drawn), strict=True)
    )
    assert len(true) / sum(len(r.tokens) - 3 for r in drawn) == pytest.approx(0.15, abs=0.006)
    assert [(shown == model.tokenizer.mask).mean(), (shown == true).mean()] == pytest.approx(
        [0.8, 0.1], abs=0.015
    )
    assert not set(true) & set(model.tokenizer.controls.values())
    assert np.mean([r.follows for r in drawn]) == pytest.approx(0.5, abs=0.07)
    for record in drawn:
        record.tokens[record.rows] = record.targets
        first, second = (
            int(model.tokenizer.token(record.tokens[i])) for i in (1, record.segments.index(1))
        )
        assert bool(record.follows[0]) == (second == first + 1)


@pytest.mark.parametrize("next_sentence", [True, False])
def test_a_masked_model_learns_and_serves_as_a_base(tmp_path, next_sentence):
    result = train("mlm", tmp_path, steps=250, context=24, next_sentence=next_sentence, dropout=0)
    assert ("next_sentence_loss" in result.metrics) == next_sentence
    assert (
        heedful.fill("the owl is Eule [MASK] German.", model=result.out).candidates[0][0].text
        == "in"
    )
    tuned = train("classify", tmp_path, "tuned", base=result.out, steps=150, learning_rate=3e-3)
    assert tuned.metrics["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("task", "measure"),
    [("classify", "accuracy"), ("regress", "pearson"), ("tag", "f1"), ("answer", "exact_match")],
)
def test_labels_are_learnt_from_nothing(tmp_path, task, measure):
    result = train(task, tmp_path, steps=80, batch_size=32, dropout=0)
    assert result.metrics[measure] > 0.95
    assert heedful.evaluate(*write(task, tmp_path), model=result.out)[measure] > 0.95
    if task == "regress":  # in the data's own units
        assert heedful.classify("cat owl", model=result.out).scores["score"] == pytest.approx(
            6000, rel=0.05
        )


def test_the_demo_needs_no_files_and_records_for_tensorboard(tmp_path, capsys):
    main(["train", "demo", "--out", str(tmp_path), "--steps", "150", "--json", "--tensorboard"])
    printed = capsys.readouterr()
    assert json.loads(printed.out)["metrics"]["exact_match"] > 0.8
    assert "loss" in printed.err and " -> " in printed.err
    assert any((tmp_path / "tensorboard").iterdir())


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_fused_loss_has_the_gradients_of_cross_entropy(smoothing):
    torch.manual_seed(0)
    inputs = [
        torch.randn(*shape, dtype=torch.float64, requires_grad=True)
        for shape in ((700, 8), (33, 8), (33,))
    ]
    targets, logits = torch.randint(33, (700,)), functional.linear(*inputs)
    fused = TokenLoss.apply(*inputs, targets, smoothing)
    plain = functional.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)
    assert_close(fused, functional.cross_entropy(logits, targets, reduction="sum"))
    assert_close(torch.autograd.grad(3 * fused, inputs), torch.autograd.grad(3 * plain, inputs))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_mixed_precision_gives_nearly_the_same_gradients(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.manual_seed(0)
    shape = dict(
        vocabulary=40, width=64, heads=2, feed_forward=64, encoder_layers=1, decoder_layers=1
    )
    module = heedful.model.Transformer(heedful.model.Config(**shape, dropout=0, positions="rotary"))
    ids = np.arange(30, dtype=np.int32)
    records = [Record(ids[:n], ids[1 : n + 1], source=ids[n:]) for n in (3, 11, 20)]
    gradients = []
    for precision in ("float32", "mixed"):
        loss = Learner(module, {"precision": precision, "label_smoothing": 0.1}).to(device)(
            records
        )[0]
        gradients.append(
            torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*module.parameters()])])
        )
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.05 * gradients[0].norm()


@pytest.mark.parametrize("shape", [(2, 16, 48), (2, 48, 16)])
def test_muon_steps_are_near_the_orthogonal_factor(shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, v = torch.linalg.svd(x, full_matrices=False)
    assert (orthogonalise(x) - u @ v).norm() < 0.3 * math.sqrt(2 * 16)


def test_a_preset_gives_the_shape_and_options_override_it(tmp_path):
    result = train("lm", tmp_path, steps=1, preset="gpt2", heads=2, feed_forward=48)
    config = heedful.load(result.out).config
    assert (config.positions, config.activation, config.context) == ("learned", "gelu_tanh", 1024)
    assert (config.width, config.decoder_layers, config.feed_forward) == (32, 1, 48)
