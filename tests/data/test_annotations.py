import json

import pytest

from heedful import HeedfulError
from heedful.data.examples import Columns, Question, Tagged, read_questions, read_tagged

SENTENCES = [Tagged(("#", "Ada", "ran"), ("O", "B-PER", "O")), Tagged(("#go",), ("O",))]
FORMS = {
    "tabs.conll": "# id = 1\n#\tO\nAda\tB-PER\nran\tO\n\t\n#go\to\n",
    "2003.txt": "-DOCSTART- -X- O\n\n# SYM O\nAda NNP B-PER\nran VBD O\n\n\n#go NN O\n\n",
    "header.csv": "Tag,Word\nO,#\nB-PER,Ada\nO,ran\n,\nO,#go\n",
    "title.csv": "Names of May,\n,\nword,tag\n#,O\nAda,B-PER\nran,O\n,\n#go,O\n",
    "lists.jsonl": "\n".join(
        json.dumps({"pos_tags": s.words, "tokens": s.words, "ner_tags": s.labels})
        for s in SENTENCES
    ),
}


def saved(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return [folder / name]


@pytest.mark.parametrize("name", FORMS)
def test_tagged_sentences_read_the_same_in_every_format(tmp_path, name):
    assert list(read_tagged(saved(tmp_path, name, FORMS[name]))) == SENTENCES


def test_conllu_gives_words_but_not_ranges_or_empty_nodes(tmp_path):
    rows = ["1-2|del|_|_|_", "1|de|de|ADP|a", "2|el|el|DET|d", "2.1|x|x|X|x", "3|10 000|_|NUM|z"]
    text = "# text = del\n" + "".join(f"{row}|_|_|_|_|_\n" for row in rows).replace("|", "\t")
    paths, words = saved(tmp_path, "es.conllu", text), ("de", "el", "10 000")
    assert list(read_tagged(paths)) == [Tagged(words, ("ADP", "DET", "NUM"))]
    assert list(read_tagged(paths, Columns(label="XPOS"))) == [Tagged(words, ("a", "d", "z"))]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.conll", "Ada\tB-PER\nran\n"),
        ("a.csv", "Ada,B-PER\n,O\n"),
        ("a.jsonl", '\n{"tokens": ["Ada", "ran"], "tags": ["O"]}'),
    ],
)
def test_a_missing_word_or_tag_is_refused_with_its_line(tmp_path, name, text):
    with pytest.raises(HeedfulError, match=f"Line 2 of .*{name}"):
        list(read_tagged(saved(tmp_path, name, text)))


def test_squad_reads_the_same_nested_and_flat(tmp_path):
    context = "Ada lived in London."
    asked = [
        {"question": "Where?", "answers": [{"text": "London", "answer_start": 13}]},
        {"question": "Why?", "answers": [], "is_impossible": True},
    ]
    nested = {"data": [{"paragraphs": [{"context": context, "qas": asked}]}]}
    flat = [
        {"question": "Where?", "answers": {"text": ["London"], "answer_start": [13]}},
        {"question": "Why?", "answers": {"text": [], "answer_start": []}},
    ]
    lines = "\n".join(json.dumps(item | {"context": context}) for item in flat)
    for text in (json.dumps(nested), json.dumps(nested, indent=1), lines):
        assert list(read_questions(saved(tmp_path, "a.json", text))) == [
            Question("Where?", context, (("London", 13),)),
            Question("Why?", context, ()),
        ]


def question(folder, context, text, start):
    item = {"question": "?", "context": context, "answers": [{"text": text, "answer_start": start}]}
    return next(read_questions(saved(folder, "a.jsonl", json.dumps(item))))


def test_an_answer_keeps_its_place_when_accents_are_composed(tmp_path):
    assert question(tmp_path, "Rome, Jose\u0301, Rome", "Rome", 13).answers == (("Rome", 12),)


def test_a_wrong_start_is_mended_only_if_one_place_fits(tmp_path):
    assert question(tmp_path, "in Rome", "Rome", 1).answers == (("Rome", 3),)
    with pytest.raises(HeedfulError, match="answer_start"):
        question(tmp_path, "in Rome or Rome", "Rome", 1)
