import base64
import json
import math
import re
import signal
from xml.etree import ElementTree

import pytest
from torch.testing import assert_close

import heedful
from heedful import HeedfulError
from heedful.cli import main
from tests.training.examples import TINY, at_step, state, write

ODD = "_<script>$\\frac$ 猫/../&"


def compare(task, folder, variants, out="study", count=60, **options):
    files, usual = write(task, folder, count), TINY | dict(steps=4, validations=1)
    return heedful.compare(task, *files, out=folder / out, variants=variants, **usual | options)


def test_the_report_has_what_evaluate_finds_and_shows_names_as_text(tmp_path):
    (tmp_path / "test").mkdir()
    test, variants = write("translate", tmp_path / "test", 30), {ODD: {"architecture": "conv"}}
    found = compare("translate", tmp_path, variants | {"b": {}}, test=test, steps=40)
    for outcome in found.outcomes:
        scores = heedful.evaluate(*test, model=tmp_path / "study" / outcome.folder)
        assert outcome.scores == {"bleu": scores["bleu"], "chrf": scores["chrf"]}
        assert outcome.steps == 40 and [*outcome.by_length] == ["4", "5"]  # BLEU needs four words
    longest = tmp_path / "longest.tsv"
    pairs = zip(*(path.read_text().splitlines() for path in test), strict=True)
    ranked = sorted(pairs, key=lambda pair: len(pair[0].split()))
    name, count = [*found.groups.items()][-1]
    longest.write_text("".join(f"{a}\t{b}\n" for a, b in ranked[-count:]))
    conv = found.outcomes[0]
    part = heedful.evaluate(longest, model=tmp_path / "study" / conv.folder, header=False)
    assert conv.by_length[name] == part["bleu"] > 0
    assert found.outcomes[1].scores["chrf"] > 30 and sum(found.groups.values()) == 30
    page = found.report.read_text("utf-8")
    assert "<script" not in page and "_&lt;script&gt;$\\frac$ 猫/../&amp;" in page
    assert f"<td>{scores['bleu']:.1f}</td>" in page
    charts = re.findall(r'(?:src|href)="(.*?)"', page)
    assert len(charts) == 3
    for chart in charts:
        svg = base64.b64decode(chart.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ODD in ElementTree.fromstring(svg).itertext()


@pytest.mark.parametrize(("task", "measure"), [("classify", "accuracy"), ("tag", "f1")])
def test_other_tasks_are_scored_as_evaluate_scores_them(tmp_path, task, measure):
    test = write(task, tmp_path, 60)
    last = compare(task, tmp_path, "heads=1,2", test=test).outcomes[-1]
    expected = heedful.evaluate(*test, model=tmp_path / "study" / last.folder)[measure]
    assert next(iter(last.scores.items())) == (measure, pytest.approx(expected))


def test_language_models_are_scored_by_the_character_so_that_tokenizers_compare(tmp_path):
    (test,) = write("lm", tmp_path, 60)
    found = compare("lm", tmp_path, "tokenizer=bpe,char", test=test)
    for outcome in found.outcomes:
        own = heedful.evaluate(test, model=tmp_path / "study" / outcome.folder)
        bits = math.log2(own["perplexity"]) * own["tokens"] / len(test.read_text().rstrip())
        assert [*outcome.scores.values()] == pytest.approx([bits, own["perplexity"]])
    assert f"{len(test.read_text()):,} characters of" in found.report.read_text("utf-8")


def test_scores_are_on_the_languages_that_were_trained(tmp_path):
    table = tmp_path / "words.csv"
    table.write_text("de,en,fr\n" + "".join(f"Eule {n},a b c d {n},e f {n}\n" for n in range(30)))
    options = TINY | dict(steps=1, out=tmp_path / "study", variants="seed=1,2")
    found = heedful.compare("translate", table, source="en", to="fr", **options)
    assert [*found.groups] == ["5"]
    files = write("translate", tmp_path, 30)
    with pytest.raises(HeedfulError, match="other order"):
        heedful.compare("translate", *files, test=files[::-1], **options)


def test_other_test_data_scores_the_same_models_again(tmp_path, monkeypatch):
    first, test = compare("classify", tmp_path, "heads=1,2"), write("classify", tmp_path, 60)
    monkeypatch.setattr("heedful.comparison.compare.train", None)
    again = compare("classify", tmp_path, "heads=1,2", test=test, resume=True)
    assert (first.examples, again.examples) == (6, 60)
    for outcome in again.outcomes:
        own = heedful.evaluate(*test, model=tmp_path / "study" / outcome.folder)
        assert outcome.scores["accuracy"] == own["accuracy"]


def test_it_resumes_where_it_stopped_and_takes_new_variants(tmp_path):
    whole, study = compare("classify", tmp_path, "heads=1,2", "whole"), tmp_path / "study"
    updates = []

    def stop_the_second(_):
        updates.append(None)
        if len(updates) == 2:
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        at_step(patch, 2, stop_the_second)
        with pytest.raises(KeyboardInterrupt):
            compare("classify", tmp_path, "heads=1,2")
        for changed, message in [
            (dict(), "already holds a comparison"),
            (dict(resume=True, steps=9), "--steps 4, not 9"),
            (dict(resume=True, count=61), "other training data"),
            (dict(resume=True, variants={"heads=1": {"seed": 1}, "b": {}}), "other options"),
        ]:
            with pytest.raises(HeedfulError, match=message):
                compare("classify", tmp_path, **{"variants": "heads=1,2"} | changed)
        resumed = compare("classify", tmp_path, "heads=1,2,4", resume=True)
    assert len(updates) == 3  # no step was made twice
    assert [x.scores for x in resumed.outcomes[:2]] == [x.scores for x in whole.outcomes]
    assert_close(state(study / "heads-2"), state(tmp_path / "whole" / "heads-2"), rtol=0, atol=0)

    (study / "heads-1" / "notes.txt").write_text("mine")
    again = compare("classify", tmp_path, "heads=1,2", overwrite=True, steps=2)
    assert [x.steps for x in again.outcomes] == [2, 2] and not (study / "heads-4").exists()
    assert (study / "heads-1" / "notes.txt").read_text() == "mine"


def test_with_minutes_one_test_of_the_machine_sizes_every_variant(tmp_path):
    found = compare("classify", tmp_path, "seed=1,2", steps=None, minutes=0.001)
    plans = [
        json.loads((tmp_path / "study" / x.folder / "run.json").read_text()) for x in found.outcomes
    ]
    assert plans[0] | {"seed": 2} == plans[1]


def test_a_variant_that_fails_is_reported_and_the_others_finish(tmp_path, capsys):
    (file,), options = write("classify", tmp_path, 60), "--steps 2 --width 32 --variant heads=5,2"
    with pytest.raises(SystemExit, match="These variants failed: heads=5"):
        main(["compare", "classify", str(file), "--out", str(tmp_path), "-q", *options.split()])
    table = capsys.readouterr().out
    assert [line.split()[0] for line in table.splitlines()] == ["Variant", "heads=2"]
    assert "does not divide into 5 heads" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(steps=None), "budget"),
        (dict(variants=["default", "cell=gru"]), "In the variant cell=gru: --cell cannot act"),
        (dict(resume=True), "no comparison to resume"),
        (dict(), "would replace"),
    ],
)
def test_mistakes_are_found_before_any_training(tmp_path, options, message):
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "report.html").write_text("mine")
    with pytest.raises(HeedfulError, match=message):
        compare("translate", tmp_path, **{"variants": ()} | options)
    assert [path.read_text() for path in (tmp_path / "study").iterdir()] == ["mine"]
