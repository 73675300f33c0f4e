"""Formulas in workbooks, as each kind of program saves them."""

import io
import zipfile

import pytest
from openpyxl import Workbook

from heedful import HeedfulError
from heedful.data.examples import Columns, read_labelled, read_tagged, read_text


def workbook(folder, saved="><f>Z9</f><v/>", recalculate=True, header=("text", "label")):
    """Its cell A3 is a formula, saved as this XML."""
    book, file, path = Workbook(), io.BytesIO(), folder / "a.xlsx"
    for row in [header, ("good", "pos"), ("=Z9", "neg")]:
        book.active.append(row)
    book.calculation.fullCalcOnLoad = recalculate
    book.save(file)
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            before, cell, rest = old.read(name).partition(b'<c r="A3"')
            inner = f"{saved}</c>".encode() if cell else b""
            new.writestr(name, before + cell + inner + rest.partition(b"</c>")[2])
    return [path]


@pytest.mark.parametrize("saved", ["><f>Z9</f><v/>", "><f>Z9</f><v>0</v>", ' t="str"><f>Z9</f>'])
@pytest.mark.parametrize(
    ("read", "name"), [(read_text, "text"), (read_labelled, "text"), (read_tagged, "word")]
)
def test_a_formula_that_a_script_wrote_is_refused_by_its_cell(tmp_path, saved, read, name):
    with pytest.raises(HeedfulError, match=r"Cell A3 of .*a\.xlsx .* spreadsheet program"):
        list(read(workbook(tmp_path, saved, header=(name, "label"))))


@pytest.mark.parametrize(
    ("saved", "text"),
    [
        (' t="str"><f>Z9</f><v>bad</v>', "bad"),
        (' t="str"><f>Z9</f><v/>', ""),
        ("><f/><v>0</v>", "0"),
    ],
)
def test_a_formula_gives_the_value_that_a_spreadsheet_saved(tmp_path, saved, text):
    assert list(read_text(workbook(tmp_path, saved, recalculate=False)))[::2] == ["good", text]


def test_a_formula_in_another_column_does_no_harm(tmp_path):
    assert list(read_text(workbook(tmp_path), Columns("label")))[::2] == ["pos", "neg"]
