import pytest

from heedful import HeedfulError
from heedful.data.examples import as_numbers, match_labels


@pytest.mark.parametrize(
    "labels",
    [["0", "1"], ["-1", "0", "1"], ["1.0", "5.0"], ["P", "N"], list(map(str, range(77))), []],
)
def test_names_and_small_whole_numbers_are_classes(labels):
    assert as_numbers(labels) is None


def test_fractions_and_scattered_whole_numbers_are_scores():
    assert as_numbers(["5.0", "2.5", "-1e-1"]) == [5, 2.5, -0.1]
    assert as_numbers(["5", "3,333"]) == [5, 3.333]
    assert as_numbers([str(n * n) for n in range(30)]) == [n * n for n in range(30)]


@pytest.mark.parametrize("odd", ["n/a", "NaN", "1,234"])
def test_a_doubtful_score_is_refused_by_name(odd):
    with pytest.raises(HeedfulError, match=odd):
        as_numbers(["2.5"] * 9 + [odd])


def test_labels_match_by_name_in_any_order_and_case():
    assert match_labels(["positive", "Negative"], ["NEGATIVE", "POSITIVE"]) == {
        "positive": "POSITIVE",
        "Negative": "NEGATIVE",
    }
    assert match_labels(["0", "1.0"], ["1", "0"]) == {"0": "0", "1.0": "1"}


def test_whole_numbers_are_indices_only_when_no_name_matches():
    assert match_labels(["1", "0"], ["bad", "good"]) == {"0": "bad", "1": "good"}
    with pytest.raises(HeedfulError):
        match_labels(["0", "1"], ["1", "2"])


def test_labels_that_do_not_match_are_refused_with_both_sets():
    with pytest.raises(HeedfulError, match=r"-1, 0, 1.*bad, good, mixed"):
        match_labels(["-1", "0", "1"], ["bad", "mixed", "good"])
