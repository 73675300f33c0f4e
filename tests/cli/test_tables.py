"""Running on a column of a table, and getting the table back."""

import csv
import gzip
import io
import json
import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

import heedful
from heedful.data.chooser import Chooser
from heedful.data.columns import Columns
from heedful.data.results import write_table
from heedful.data.tables import open_table
from tests.support import loaded

GOOD, BAD = "A joy, truly.", "Dull and slow."


@pytest.fixture(scope="module")
def scores():
    found = heedful.classify([GOOD, BAD], model=loaded("classify"))
    return [round(result.scores[result.label], 4) for result in found]


@pytest.mark.parametrize(
    ("name", "marked"),
    [  # «» encloses what is to be added
        (
            "a.csv",
            'id,text«,prediction,probability»\n007,"{g}"«,POSITIVE,{p}»\n8,{b}«,NEGATIVE,{n}»',
        ),
        (
            "a.csv",
            "\ufeffsep=;\r\nMay\r\n\r\nText;Sum«;prediction;probability»\r\n"
            "{g};=1+1«;POSITIVE;{P}»\r\n;\r\n;3«;;»\r\n {b} «;;NEGATIVE;{N}»\r\n",
        ),
        ("a.tsv", "11\t{g}«\tPOSITIVE\t{p}»\r12\t{b}«\tNEGATIVE\t{n}»\r"),
        (
            "a.csv",
            '"text","prediction"«,"prediction_2","probability_2"»\n'
            '"{g}","two\r\nlines"«,"POSITIVE","{p}"»\n',
        ),
    ],
)
def test_a_table_keeps_every_character_and_gains_two_columns(run, tmp_path, scores, name, marked):
    p, n = map(str, scores)
    marked = marked.format(g=GOOD, b=BAD, p=p, n=n, P=p.replace(".", ","), N=n.replace(".", ","))
    parts = marked.replace("»", "«").split("«")
    (tmp_path / name).write_bytes("".join(parts[::2]).encode())
    run("classify", "-i", name, "-o", name)
    assert (tmp_path / name).read_bytes().decode() == "".join(parts)


@pytest.mark.parametrize(("given", "written"), [("cp1252", "utf-8-sig"), ("utf-16", "utf-16")])
def test_a_table_from_excel_comes_back_in_an_encoding_that_excel_opens(
    run, tmp_path, given, written
):
    (tmp_path / "in.txt").write_bytes("café\ttext\r\nthé\tYes\r\n".encode(given))
    run("translate", "-i", "in.txt", "--column=TEXT", "--encoding", given, "--to=de", "-o", "out")
    expected = "café\ttext\ttranslation\r\nthé\tYes\tJa\r\n"
    assert (tmp_path / "out").read_bytes() == expected.encode(written)


def test_a_table_may_be_piped_gzipped_or_json(run, tmp_path):
    table = run("translate", "--text=a", "--to=de", stdin='a,b\n"Yes\nNo",1\n')
    assert table == 'a,b,translation\n"Yes\nNo",1,"Ja\nNein"\n'
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b'{"Text": "Yes", "n": [1]}\n'))
    run("translate", "-i", "a.jsonl.gz", "--to=de", "-o", "a.jsonl.gz")
    written = json.loads(gzip.decompress((tmp_path / "a.jsonl.gz").read_bytes()))
    assert written == {"Text": "Yes", "n": [1], "translation": "Ja"}


def test_embed_and_json_give_one_result_for_each_row_of_data(run, tmp_path):
    (tmp_path / "a.csv").write_text(f'May\n\nid,text\n1,"{GOOD}"\n\n2,\n3,{BAD}\n')
    run("embed", "-i", "a.csv", "-o", "a.npy")
    expected = heedful.embed([GOOD, "", BAD], model=loaded("embed"))
    np.testing.assert_array_equal(np.load("a.npy"), expected)
    lines = run("classify", "-i", "a.csv", "--json").splitlines()
    assert [json.loads(line)["label"] for line in lines[::2]] == ["POSITIVE", "NEGATIVE"]


@pytest.mark.parametrize(
    ("command", "names"),
    [
        (["tag"], ["spans"]),
        (["fill"], ["filled", "candidates"]),
        (["score"], ["perplexity"]),
        (["generate", "--max-tokens=2"], ["continuation"]),
        (["summarize", "--max-tokens=2", "--model=translate"], ["summary"]),
        (["answer", "--context=Ada lives in Paris.", "--always"], ["answer"]),
    ],
)
def test_every_job_reads_a_column_and_adds_its_own(run, tmp_path, command, names):
    text = "Ada, of Paris, is a [MASK]."
    (tmp_path / "a.csv").write_text(f'id,text\n1,"{text}"\n2,\n')
    header, filled, empty = csv.reader(io.StringIO(run(*command, "-i", "a.csv")))
    assert (header, empty) == (["id", "text", *names], ["2", "", *[""] * len(names)])
    assert filled[-1] and filled[-1] in run(*command, text).replace("\t", "; ")


def test_two_columns_are_classified_as_a_pair(run, tmp_path):
    (tmp_path / "a.csv").write_text("premise,hypothesis\nIt is dull.,It is fine.\n")
    expected = run("classify", "--json", "--pairs", "It is dull.", "It is fine.")
    assert run("classify", "--json", "--pairs", "-i", "a.csv") == expected
    assert run("classify", "--json", "-i", "a.csv", "--text=1", "--text=2") == expected


def test_a_workbook_changes_only_by_the_new_cells(run, tmp_path, scores):
    book = Workbook()
    sheet = book.active
    for row in [("May",), (), ("text", "stars"), (GOOD, 5), (None, "=B4"), (BAD, 1, None, "note")]:
        sheet.append(row)
    sheet["E4"].font = sheet["H4"].font = Font(bold=True)
    chart = BarChart()
    chart.add_data(Reference(sheet, min_col=2, min_row=4, max_row=6))
    sheet.add_chart(chart)
    book.create_sheet("Empty")
    book.save("a.xlsx")
    run("classify", "-i", "a.xlsx", "-o", "b.xlsx")
    written = load_workbook("b.xlsx").active
    assert [row[:6] for row in written.values][2:] == [
        ("text", "stars", None, None, "prediction", "probability"),
        (GOOD, 5, None, None, "POSITIVE", scores[0]),
        (None, "=B4", None, None, None, None),
        (BAD, 1, None, "note", "NEGATIVE", scores[1]),
    ]
    assert written["E4"].font.bold
    with zipfile.ZipFile("a.xlsx") as old, zipfile.ZipFile("b.xlsx") as new:
        changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
    assert changed == ["xl/worksheets/sheet1.xml"]


def written_back(folder, source, target, text):
    """The cells of a table that holds `text`, after `text` has also been added as a result."""
    if source == "a.xlsx":
        book = Workbook()
        book.active.append(["id", "text"])
        book.active.append([7, "=A1"])
        book.active["B2"].data_type = "s"
        book.save(folder / source)
    else:
        (folder / source).write_text("id,text\n7,=A1\n".replace(",", ",\t"[source == "a.tsv"]))
    table, output = open_table(folder / source, Columns(), Chooser.text), folder / target
    with output.open("wb") as file:
        write_table(table, ["result"], [[text]], file, output)
    return output


FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "\r=1", '"=1"', "＝1", "x;=1", "x\t=1"]


@pytest.mark.parametrize("source", ["a.csv", "a.tsv", "a.xlsx"])
@pytest.mark.parametrize("text", FORMULAS)
def test_our_text_never_becomes_a_formula(tmp_path, source, text):
    row = load_workbook(written_back(tmp_path, source, "b.xlsx", text)).active[2]
    assert [cell.data_type for cell in row[1:]] == ["s", "s"]
    assert row[2].value == text.replace("\r", "_x000D_")
    for target, delimiter in (("b.csv", ","), ("b.tsv", "\t")):
        saved = written_back(tmp_path, source, target, text).read_bytes().decode()
        _, (_, own, added) = csv.reader(io.StringIO(saved, newline=""), delimiter=delimiter)
        assert added[0] in "'x"
        assert own == ("=A1" if source[1:] == target[1:] else "'=A1")


@pytest.mark.parametrize(
    ("name", "written"), [("a.csv", '\'=1+1\n"1,=2\t=3"\n'), ("a.tsv", "'=1+1\n1,=2\t'=3\n")]
)
def test_nor_does_a_line_that_is_written_for_a_spreadsheet(run, tmp_path, name, written):
    run("translate", "--to=de", "-o", name, stdin="=1+1\n1,=2\t=3\n")
    assert (tmp_path / name).read_text() == written


def test_a_rare_key_is_not_lost_on_the_way_to_another_form(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a b"}\n' * 1000 + '{"text": "c", "note": 1}\n')
    table = open_table(tmp_path / "a.jsonl", Columns(), Chooser.text)
    with pytest.raises(heedful.HeedfulError, match=r"Line 1001 .* as \.jsonl"):
        write_table(table, ["result"], [["x"]] * 1001, io.BytesIO(), tmp_path / "b.csv")


def test_a_negative_label_stays_a_number(tmp_path):
    assert written_back(tmp_path, "a.csv", "b.csv", "-1").read_text().endswith(",-1\n")


@settings(max_examples=40)
@given(st.text('ab é猫,;\t"\n\x1b_x0', min_size=1).map(str.strip).filter(bool))
def test_what_is_written_is_read_back(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    for source, target in (("a.csv", "b.csv"), ("a.csv", "b.xlsx"), ("a.xlsx", "b.xlsx")):
        table = open_table(written_back(folder, source, target, text), Columns("3"), Chooser.text)
        assert [cells for _, cells in table.data()] == [[text]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["classify", "-i", "a.csv"], r"--text\. It has 1 \(title\), 2 \(body\)"),
        (["classify", "-i", "a.csv", "--text=bod"], r"2 \(body\)"),
        (["classify", "-i", "a.csv", "--text=1", "--sheet=a"], "--sheet cannot act"),
        (["classify", "-i", "a.csv", "--text=1", "-o", "b.ods"], "Choose .csv"),
        (["classify", "-i", "a.csv", "--text=1", "--json", "-o", "a.csv"], "Choose .jsonl"),
        (["classify", "-i", "b.csv"], "Line 3 of b.csv has 3 cells"),
        (["classify", "fine", "--text=1"], "cannot act"),
        (["classify", "fine", "-o", "b.xlsx"], "Only a table"),
        (["embed", "-i", "a.csv", "--text=1", "--text=2"], "once"),
        (["score", "-i", "a.xlsx", "--whole"], "no lines"),
        (["answer", "-i", "a.csv"], "--text"),
        (["tag", "fine", "--encoding=cp1252"], "--encoding cannot act"),
        (["evaluate", "a.csv", "--model=classify", "--sheet=a"], "--sheet cannot act on a.csv"),
        (["train", "classify", "a.csv", "--out=m", "--sheet=a"], "--sheet cannot act"),
        (["train", "demo", "--out=m", "--no-header"], "its own data"),
        (["compare", "translate", "a.csv", "--out=m", "--sheet=a"], "--sheet cannot act"),
    ],
)
def test_a_doubtful_table_is_refused_and_nothing_is_written(run, tmp_path, arguments, message):
    tables = {"a.csv": "title,body\nA day,It was fine\n", "b.csv": "id,text\n1,a b\n2,a, b\n"}
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(SystemExit, match=message):
        run(*arguments)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == tables


def test_decomposed_accents_give_the_same_results_with_offsets_into_the_file(run):
    clean = "José Muñoz visited Málaga."
    saved = unicodedata.normalize("NFD", clean)
    expected, found = (json.loads(run("tag", "--json", stdin=t))["spans"] for t in (clean, saved))
    assert [span["score"] for span in found] == [span["score"] for span in expected]
    assert [saved[span["start"] : span["end"]] for span in found] == [saved[:12], saved[21:28]]
    answer = json.loads(run("answer", "Which city?", "--context", saved, "--json"))
    assert (answer["start"], answer["end"]) == (21, 28)
