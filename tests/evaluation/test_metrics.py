"""Each measure against a case worked from its definition."""

import math

from pytest import approx

from heedful.evaluation import metrics


def test_bleu_is_the_mean_of_ngram_precisions_with_a_penalty_for_brevity():
    report = metrics.translation(["a b c d x"], ["a b c d e f"])
    assert report["bleu"] == approx(100 * math.exp(1 - 6 / 5) * (4 / 5 * 3 / 4 * 2 / 3 / 2) ** 0.25)
    assert "case:mixed" in report["bleu_signature"] and "tok:13a" in report["bleu_signature"]


def test_languages_without_spaces_are_not_scored_as_one_word():
    assert metrics.translation(["我喜欢小猫"], ["我喜欢小狗"], "zh")["bleu"] > 50


def test_f1_is_for_the_positive_class_wherever_the_model_lists_it():
    for labels in (["0", "1"], ["1", "0"]):
        report = metrics.classification(list("11100"), list("10000"), labels)
        assert report["accuracy"] == approx(3 / 5)
        assert report["f1"] == approx(1 / 2)
        assert report["macro_f1"] == approx((1 / 2 + 2 / 3) / 2)
        assert report["confusion"] == {"0": {"0": 2, "1": 2}, "1": {"0": 0, "1": 1}}


def test_f1_is_undefined_only_if_neither_side_has_a_positive():
    assert metrics.classification(list("00"), list("00"), ["0", "1"])["f1"] is None
    assert metrics.classification(list("00"), list("01"), ["0", "1"])["f1"] == 0
    assert metrics.entities([["O"]], [["O"]]) == {"f1": None, "precision": None, "recall": None}
    assert metrics.entities([["O"]], [["B-PER"]]) == {"f1": 0, "precision": None, "recall": 0}


def test_an_entity_counts_only_with_its_kind_and_both_ends():
    true = [["B-PER", "I-PER", "O", "B-LOC"], ["B-ORG", "B-ORG"]]
    predicted = [["B-PER", "O", "O", "B-LOC"], ["I-LOC", "O"]]
    assert metrics.entities(predicted, true) == approx(
        {"precision": 1 / 3, "recall": 1 / 4, "f1": 2 / 7}
    )


def test_correlation_is_linear_and_by_rank_and_none_when_undefined():
    assert metrics.correlation([1, 2, 3], [1, 2, 6]) == approx(
        {"pearson": 5 / math.sqrt(2 * 14), "spearman": 1}
    )
    assert metrics.correlation([1, 1], [1, 2]) == {"pearson": None, "spearman": None}


def test_answers_ignore_case_articles_and_punctuation_and_take_the_closest_reference():
    report = metrics.answers(
        ["The Thames.", "in old London", "Ada", ""], [["x", "thames"], ["London"], [], []]
    )
    assert report == approx({"exact_match": 2 / 4, "f1": (1 + 1 / 2 + 0 + 1) / 4})
