import csv
import gzip
import io
import json
import unicodedata
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from heedful import HeedfulError
from heedful.data import examples
from heedful.data.examples import Columns, read_labelled, read_pairs, read_text

ROWS = [
    ("Très bien, merci", "pos"),
    ('she said "no" twice', "neg"),
    ("two\nlines; one cell", "neg"),
    ("a fine café", "pos"),
]
TABLE = [("text", "label"), *ROWS]


def delimited(rows, delimiter=",", **options):
    csv.writer(out := io.StringIO(), delimiter=delimiter, **options).writerows(rows)
    return out.getvalue()


def saved(folder, text, name="data.csv", encoding="utf-8"):
    contents = text.encode(encoding)
    (folder / name).write_bytes(gzip.compress(contents) if name.endswith(".gz") else contents)
    return [folder / name]


def labelled(paths, **options):
    return [(*example.texts, example.label) for example in read_labelled(paths, Columns(**options))]


FORMS = {
    "clean.csv": delimited(TABLE, lineterminator="\n"),
    "windows.csv": "\ufeff" + delimited(TABLE),
    "packed.csv.gz": delimited(TABLE),
    "semicolons.csv": delimited(TABLE, ";"),
    "hint.csv": "sep=;\n" + delimited(TABLE, ";"),
    "excel.txt": delimited(TABLE, "\t"),
    "quoted.tsv": delimited(TABLE, "\t", quoting=csv.QUOTE_ALL),
    "headless.csv": delimited(ROWS),
    "title.csv": delimited([("Reviews of May", ""), (), *TABLE]),
    "title-without-header.csv": delimited([("Reviews of May", ""), (), *ROWS]),
    "bare-title-without-header.csv": delimited([("Reviews of May",), *ROWS]),
    "comments-without-header.csv": "# Exported on the first of May.\n" + delimited(ROWS),
    "wide-title.csv": "Reviews, May and June\n\n" + delimited(TABLE),
    "two-headers.csv": delimited(
        [("Who", "", "Mood"), ("id", *TABLE[0]), *((7, *r) for r in ROWS)]
    ),
    "typed.csv": delimited([*TABLE[:4], (ROWS[3][0], "ｐｏｓ.")]),
    "gaps.csv": delimited([row for full in TABLE for row in (full, ("", ""))]),
    "joined.csv": delimited([*TABLE[:3], TABLE[0], *TABLE[3:]]),
    "stray.csv": delimited([(" TEXT", "Label "), *ROWS[:3], (ROWS[3][0], " POS ")]),
    "decomposed.csv": unicodedata.normalize("NFD", delimited(TABLE)),
    "indexed.csv": delimited(
        [("", "label", "text"), *((i, b, a) for i, (a, b) in enumerate(ROWS))]
    ),
    "lines.jsonl": "\n".join(json.dumps({"label": b, "text": a}) for a, b in ROWS),
    "doccano.jsonl": "\n".join(json.dumps({"text": a, "label": [b]}) for a, b in ROWS),
    "array.json": json.dumps([{"text": a, "label": b} for a, b in ROWS], indent=1),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name):
    assert labelled(saved(tmp_path, FORMS[name], name)) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding):
    paths = saved(tmp_path, delimited(TABLE, "\t"), "excel.txt", encoding)
    with pytest.raises(HeedfulError, match="--encoding"):
        labelled(paths)
    assert labelled(paths, encoding=encoding) == ROWS


def test_a_workbook_is_read_and_one_of_several_sheets_must_be_chosen(tmp_path):
    book, path = Workbook(), tmp_path / "data.xlsx"
    for row in [("Reviews",), (), *TABLE]:
        book.active.append(row)
    book.save(path)
    assert labelled([path]) == ROWS
    book.create_sheet("Notes").append(["Ask Ada"])
    book.save(path)
    with pytest.raises(HeedfulError, match="--sheet"):
        labelled([path])
    assert labelled([path], sheet="sheet") == ROWS


def test_the_layout_of_tass_needs_no_options(tmp_path):
    rows = [("Qué día, de verdad", "P"), ('"Nada" me gusta', "N"), ("@ana a las diez", "NEU")]
    text = "".join(f"76821387627816550{i}\t{a}\t{b}\n" for i, (a, b) in enumerate(rows))
    assert labelled(saved(tmp_path, text, "es.tsv")) == rows


def test_bare_quotation_marks_between_tabs_never_join_rows(tmp_path):
    rows = [('"It opens here', "1"), ("and goes on", "0"), ('to close here"', "1")]
    text = "text\tlabel\n" + "".join(f"{a}\t{b}\n" for a, b in rows)
    assert labelled(saved(tmp_path, text, "data.tsv")) == rows


def test_quoting_that_begins_far_down_a_file_is_found(tmp_path):
    rows = [(f"plain text {i}", "pos") for i in range(1500)] + ROWS
    assert labelled(saved(tmp_path, delimited(rows, "\t"), "data.tsv")) == rows


def test_a_first_row_that_only_looks_like_a_header_is_kept(tmp_path):
    rows = [("bad review", "no"), ("I like it", "si"), ("not at all", "no"), ("so good", "si")]
    assert labelled(saved(tmp_path, delimited(rows))) == rows


def test_decimal_commas_do_not_pass_for_delimiters(tmp_path):
    found = labelled(saved(tmp_path, "A dog runs.;A dog walks.;3,5\nIt rains.;I sing.;0,25\n"))
    assert examples.as_numbers(["０．５"]) == [0.5]
    assert examples.as_numbers([row[2] for row in found]) == [3.5, 0.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,label\nfine day,pos\nwell, no,neg\nso so,neg\n", "Line 3 .* 3 cells"),
        ('text,label\nfine day,pos\n"never closed,neg\nso so,neg\n', "Line 3 .*--no-quoting"),
        ('text,label\n"two\nlines",pos\nso so,\n', "Line 4 .* no label"),
        ("text,label\nfine day,pos\n,neg\n", "Line 3 .* no text"),
        ("text,mood,topic\nfine day,pos,a\nbad day,neg,b\n", "--label"),
        ("title,review,label\nA day,It was fine,1\nA night,It was not,0\n", "--text"),
        ("Hund,dog\nKatze,cat\n", "Line 1 .*--no-header"),
        ("no,nein\nI see.,Ach so.\n", "Line 1 .*--no-header"),
        ("ok,ok\nI see.,Ach so.\n", "Line 1 .*--no-header"),
        ("text\nWell, so good.\nNo, so bad.\n", "Line 1 .* --skip 1 or --skip 0"),
        ("day,label\n2024-03-10,pos\n2024-03-11,neg\n", "--text"),
        ("text,label\n", "no rows"),
        ("a fine day,\nso good,pos\nso bad,neg\nso so,pos\n", "Line 1 .* --skip 1 or --skip 0"),
        ("From,Ada\ntext,label\nso good,pos\nso bad,neg\n", "Line 1 .* --skip 1 or --skip 0"),
        ("Time,How did you like it?\n1/2/2026,So good\n2/2/2026,So bad\n", "Line 1 .*--header"),
        ("Good question,Gute Frage\nI see.,Ach so.\n", "Line 1 .*--no-header"),
        ("Nice review\nIt was bad\nNot at all\n", "Line 1 .*--no-header"),
        ("ok\nIt was bad\nNot at all\n", "Line 1 .*--no-header"),
        ("Item,,Sales\nsku,blurb,price\nA1,so good,3\nA2,so bad,4\n", "Line 1 .* --skip 1 or"),
        ('{"text": "a b", "label": ["pos", "new"]}\n', "Line 1 .* several values in label"),
        ('{"text": ["a b", "c d"], "label": [0, 1]}\n', "Line 1 .* several values in text"),
        ('{"text": "a b", "label": []}\n', "Line 1 .* no label"),
        ("text,label\nfine\0,pos\n", "Line 2 .* NUL"),
        ('{"text": "a b", "label": 1}\n{"text": \n', "Line 2 .* JSON"),
        ('{"text": "a \\ud83d", "label": 1}\n', "Line 1 .* JSON"),
    ],
)
def test_a_faulty_or_ambiguous_table_is_refused_with_its_place_and_remedy(tmp_path, text, message):
    with pytest.raises(HeedfulError, match=message) as error:
        labelled(saved(tmp_path, text))
    assert "data.csv" in str(error.value)


@pytest.mark.parametrize("table", [TABLE, ROWS])
def test_skip_settles_what_stands_above_a_table(tmp_path, table):
    paths = saved(tmp_path, '"Never closed; a title\nFrom,Ada\n' + delimited(table))
    assert labelled(paths, skip=2) == ROWS


def test_a_title_above_numbered_rows_is_no_row(tmp_path):
    text = "Tweets of May\t\t\n" + "".join(f"{i}\tso good {i}\tP\n" for i in range(5))
    assert labelled(saved(tmp_path, text, "es.tsv")) == [(f"so good {i}", "P") for i in range(5)]


@pytest.mark.parametrize(
    "text",
    [
        ",text\n0,so good\n1,so bad\n",
        "My notes\n\ntext\nso good\nso bad\n",
        "Review text\nso good\nso bad\n",
    ],
)
def test_the_header_of_a_single_column_is_not_taken_for_a_text(tmp_path, text):
    assert list(read_text(saved(tmp_path, text))) == ["so good", "", "so bad", ""]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_single_column_is_not_cut_at_the_marks_in_its_texts(tmp_path, delimiter):
    texts = ["Well, so good", "So bad", "Yes, I see", "No, not at all; never"]
    paths = saved(tmp_path, delimited(zip(["Review", *texts]), delimiter))
    assert list(read_text(paths))[::2] == texts


def test_notes_beside_a_sheets_table_and_hidden_sheets_make_no_difference(tmp_path):
    book, path = Workbook(), tmp_path / "data.xlsx"
    for row in TABLE:
        book.active.append(row)
    book.active["E3"] = "Ask Ada about this one"
    book.create_sheet("Lists").append(["pos", "neg"])
    book["Lists"].sheet_state = "hidden"
    book.save(path)
    assert labelled([path]) == ROWS


@pytest.mark.parametrize("odd", ["n/a", "#DIV/0!", '"1,234"'])
def test_a_doubtful_score_is_refused_with_its_line(tmp_path, odd):
    rows = [f"so so,{odd if i == 7 else i + 0.5}\n" for i in range(12)]
    found = labelled(saved(tmp_path, "text,score\n" + "".join(rows)))
    with pytest.raises(HeedfulError, match=r"\(line 9 of .*data\.csv\)"):
        examples.as_numbers([label for _, label in found])


def test_a_label_that_the_model_lacks_is_refused_with_its_line(tmp_path):
    found = labelled(saved(tmp_path, delimited(TABLE)))
    with pytest.raises(HeedfulError, match=r"'neg' \(line 3 of .*data\.csv\)"):
        examples.match_labels([label for _, label in found], ["pos", "neutral"])


def test_columns_are_chosen_by_name_or_number(tmp_path):
    paths = saved(tmp_path, "Title,Review,mood,topic\nA day,It was fine,pos,a\n")
    assert labelled(paths, text=("review", "1"), label="4") == [("It was fine", "A day", "a")]
    with pytest.raises(HeedfulError, match=r"3 \(mood\)"):
        labelled(paths, text="review", label="mod")


def test_a_pair_keeps_its_order_when_its_columns_are_swapped(tmp_path):
    paths = saved(tmp_path, "hypothesis,premise,label\nIt is wet,It rains,1\n")
    assert labelled(paths) == [("It rains", "It is wet", "1")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "A dog runs.\tEin Hund läuft.\n"),
        ("a.csv", "en,de\nA dog runs.,Ein Hund läuft.\n"),
        ("a.csv", "EN,DE\nA dog runs.,Ein Hund läuft.\n"),
        ("a.csv", "id,target,source\n7,Ein Hund läuft.,A dog runs.\n"),
        ("a.jsonl", '{"translation": {"en": "A dog runs.", "de": "Ein Hund läuft."}}\n'),
    ],
)
def test_pairs_come_from_one_table(tmp_path, name, text):
    assert list(read_pairs(saved(tmp_path, text, name))) == [("A dog runs.", "Ein Hund läuft.")]


@pytest.mark.parametrize("languages", [("en", "de"), (None, "de"), ("en", None)])
def test_the_languages_choose_the_columns_that_are_named_for_them(tmp_path, languages):
    text = '{"translation": {"de": "Ein Hund läuft.", "en": "A dog runs."}}\n'
    pairs = read_pairs(saved(tmp_path, text, "a.jsonl"), Columns(languages=languages))
    assert list(pairs) == [("A dog runs.", "Ein Hund läuft.")]


def test_parallel_files_of_unequal_length_are_refused_with_both_counts(tmp_path):
    paths = saved(tmp_path, "a\nb\n", "x.en") + saved(tmp_path, "a\n", "x.de")
    with pytest.raises(HeedfulError, match=r"2 lines .* 1"):
        list(read_pairs(paths))


def test_plain_text_is_kept_whole_and_a_table_gives_one_passage_a_row(tmp_path):
    assert list(read_text(saved(tmp_path, "a, b\n\n c\td\n", "x.txt"))) == ["a, b", "", " c\td"]
    lines = list(read_text(saved(tmp_path, delimited(TABLE))))
    assert "\n".join(lines) == "\n".join(f"{text}\n" for text, _ in ROWS)


def test_rows_come_before_the_rest_of_the_file_is_read(tmp_path):
    paths = saved(tmp_path, delimited(TABLE + ROWS * 1000) + "\0")
    assert len(list(islice(read_labelled(paths), 2000))) == 2000


CELLS = st.text('ab é猫,;\t"\n\u2028|', min_size=1, max_size=12).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(CELLS, st.sampled_from(["pos", "neg"])), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter, quoting):
    text = delimited([TABLE[0], *rows], delimiter, quoting=quoting)
    # A quoted cell with a tab on each of its lines can also be read as rows with bare quotes.
    doubtful = delimiter == "\t" and any("\t" in cell and "\n" in cell for cell, _ in rows)
    assert labelled(saved(tmp_path_factory.getbasetemp(), text), quoting=doubtful or None) == rows
