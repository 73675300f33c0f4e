"""Public data sets read as published, with no options, and give their published counts."""

from collections import Counter

import pytest

from heedful.data.examples import as_numbers, read_labelled, read_pairs, read_tagged, read_text


@pytest.mark.parametrize(
    ("name", "rows", "texts", "labels"),
    [
        ("sst2/train.tsv.gz", 67_349, 1, {"0", "1"}),
        ("sst2/dev.tsv", 872, 1, {"0", "1"}),
        ("mrpc/train.tsv", 3668, 2, {"0", "1"}),
        ("mrpc/dev.tsv", 408, 2, {"0", "1"}),
        ("mrpc/msr_paraphrase_test.txt", 1725, 2, {"0", "1"}),
        ("stsb/stsb-en-train.csv", 5749, 2, None),
        ("stsb/stsb-en-dev.csv", 1500, 2, None),
        ("stsb/stsb-en-test.csv", 1379, 2, None),
    ],
)
def test_labelled_sets_keep_every_row(data, name, rows, texts, labels):
    found = list(read_labelled([data / name]))
    assert Counter(len(example.texts) for example in found) == {texts: rows}
    spelt = [example.label for example in found]
    assert (None if as_numbers(spelt) else set(spelt)) == labels


def test_tweets_of_several_lines_keep_their_labels(data):
    found = read_labelled([data / "sentimp-es/sp_simple.csv"])
    assert Counter(example.label for example in found) == {"-1": 206, "0": 75, "1": 137}


@pytest.mark.parametrize(
    ("name", "sentences", "words", "tags"),
    [
        ("wnut17/wnut17train.conll", 3394, 62_730, 13),
        ("wnut17/emerging.dev.conll", 1009, 15_733, 13),
        ("wnut17/emerging.test.annotated", 1287, 23_394, 13),
        ("ud-english-ewt/en_ewt-ud-dev.conllu.gz", 2001, 25_147, 17),
        ("ud-english-ewt/en_ewt-ud-test.conllu.gz", 2077, 25_094, 17),
    ],
)
def test_tagged_sets_keep_every_word(data, name, sentences, words, tags):
    found = list(read_tagged([data / name]))
    labels = Counter(label for example in found for label in example.labels)
    assert (len(found), labels.total(), len(labels)) == (sentences, words, tags)


def test_text_and_parallel_text_keep_every_line(data):
    pairs = read_pairs([data / "multi30k/train.en.gz", data / "multi30k/train.de.gz"])
    assert len(list(pairs)) == 29_000
    assert len(list(read_text([data / "wikitext-2-raw/wiki.test.raw.gz"]))) == 4358
    lines = read_text([data / "tinyshakespeare/input.txt.gz"])
    assert sum(len(line) + 1 for line in lines) == 1_115_394
