import json
import math

import pytest
import sacrebleu
from cyclopts import App
from pytest import approx

import heedful
from heedful import HeedfulError
from heedful.cli.evaluate import evaluate as command
from heedful.data.examples import Question, Tagged
from heedful.defaults import MODELS
from heedful.evaluation.evaluate import evaluate
from heedful.evaluation.judges import judge_questions, judge_tagged
from tests.support import GPT2, T5, loaded

REVIEWS = "text,label\nA joy to watch.,{1}\nA dreadful bore.,{0}\nI loved it.,{0}\n"
CONFUSION = {"NEGATIVE": {"NEGATIVE": 1, "POSITIVE": 1}, "POSITIVE": {"NEGATIVE": 0, "POSITIVE": 1}}


def saved(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize("labels", [("negative", "Positive"), ("0", "1")])
def test_labels_in_another_order_or_case_or_as_indices_score_the_same(tmp_path, labels):
    report = evaluate(saved(tmp_path / "a.csv", REVIEWS.format(*labels)), model=loaded("classify"))
    assert report["confusion"] == CONFUSION
    assert (report["accuracy"], report["f1"], report["examples"]) == approx((2 / 3, 2 / 3, 3))


def test_bleu_is_sacrebleu_on_what_translate_writes(tmp_path):
    sources = ["The house is small.", "A man rides a red bicycle."]
    references = ["Das Haus ist klein.", "Ein Mann fährt auf einem roten Fahrrad."]
    files = (
        saved(tmp_path / "a.en", "\n".join(sources)),
        saved(tmp_path / "a.de", "\n".join(references)),
    )
    options = dict(model=loaded(T5), to="de", beam=1)
    outputs = [result.text for result in heedful.translate(sources, **options)]
    report = evaluate(*files, **options)
    assert report["bleu"] == approx(sacrebleu.corpus_bleu(outputs, [references]).score)
    assert report["chrf"] == approx(sacrebleu.corpus_chrf(outputs, [references]).score)
    assert report["loss"] < 1.5  # it is far higher if T5 is not told its task


def test_a_language_model_reads_the_file_as_one_text(tmp_path):
    text = "It rained.\n\nThe shop closed."
    report = evaluate(saved(tmp_path / "a.txt", text), model=loaded(GPT2))
    assert report["perplexity"] == approx(heedful.score(text, model=loaded(GPT2)).perplexity)
    assert report["loss"] == approx(math.log(report["perplexity"]))


def test_a_masked_model_is_judged_on_the_same_hidden_tokens_every_time(tmp_path):
    path = saved(tmp_path / "a.txt", "the cat sat on the mat and the dog sat on the floor . " * 50)
    report = evaluate(path, model=loaded("fill"))
    assert report == approx(evaluate(path, model=loaded("fill"), batch_size=1), abs=1e-3)
    assert report["tokens"] == approx(0.15 * 700, abs=1)
    assert report["accuracy"] > 0.5


def test_a_masked_token_costs_what_fill_says(tmp_path):
    (candidates,) = heedful.fill("[MASK]", model=loaded("fill"), top_k=1000).candidates
    report = evaluate(saved(tmp_path / "a.txt", "."), model=loaded("fill"))
    assert report["perplexity"] == approx(
        1 / next(c.score for c in candidates if c.text == "."), 1e-3
    )


def test_words_that_hold_a_space_or_give_no_token_keep_one_label_each():
    words = ("Ada", "\u200b", "lived", "", "in", "New York", "today")
    labels = ("b-per", "O", "O", "O", "O", "B-LOC", "O")
    report = judge_tagged(loaded("tag"), [Tagged(words, labels)])
    assert (report["accuracy"], report["f1"]) == (1, 1)


def test_answers_are_scored_against_their_references():
    context = "Ada Lovelace lived in London."
    asked = [Question("Where did she live?", context, a) for a in ((("London", 22),), ())]
    assert judge_questions(loaded("answer"), asked) == {
        "exact_match": 0.5,
        "f1": 0.5,
        "examples": 2,
    }


def test_an_embedding_model_is_judged_by_the_cosine_of_scored_pairs(tmp_path):
    rows = "A dog runs.;A dog is running.;4,8\nA dog runs.;A cat runs.;2\nA dog runs.;Tax is due.;0"
    assert evaluate(saved(tmp_path / "a.csv", rows), model=loaded("embed"))["spearman"] == approx(1)


def test_an_option_that_cannot_act_and_an_empty_file_are_refused(tmp_path):
    empty = saved(tmp_path / "a.txt", "")
    with pytest.raises(HeedfulError, match="beam cannot act"):
        evaluate(empty, model=loaded("classify"), beam=4)
    for name in (GPT2, "fill", "tag"):
        with pytest.raises(HeedfulError, match="empty"):
            evaluate(empty, model=loaded(name))


def test_the_command_prints_one_object_or_a_table(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(heedful, "evaluate", evaluate, raising=False)
    app = App(default_command=command, result_action="return_none")
    path = saved(tmp_path / "a.csv", REVIEWS.format(0, 1))
    arguments = [str(path), "--model", MODELS["classify"], "--text", "1", "--header"]
    app([*arguments, "--json"])
    assert json.loads(capfd.readouterr().out)["confusion"] == CONFUSION
    app(arguments)
    rows = [line.split() for line in capfd.readouterr().out.splitlines()]
    assert ["accuracy", "0.6667"] in rows and ["NEGATIVE", "1", "1"] in rows
