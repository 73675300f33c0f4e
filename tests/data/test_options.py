"""An option for reading must act on one of the files."""

import pytest

from heedful import HeedfulError
from heedful.data.examples import Columns, require_use

GIVEN = dict(text="1", label="2", encoding="cp1252", header=False, skip=1)
GIVEN |= dict(delimiter=",", quoting=False, sheet="May")


@pytest.mark.parametrize(
    ("task", "names", "idle"),
    [
        ("classify", "a.csv", "sheet"),
        ("classify", "a.txt", "sheet"),
        ("classify", "a.xlsx", "encoding delimiter quoting"),
        ("classify", "a.jsonl", "header skip delimiter quoting sheet"),
        ("classify", "a.csv a.xlsx", ""),
        ("classify", ".", " ".join(GIVEN)),
        ("translate", "a.txt", "sheet"),
        ("translate", "a.en a.de", "header quoting sheet"),
        ("lm", "a.txt", "label header quoting sheet"),
        ("skip-gram", "a.csv", "label sheet"),
        ("tag", "a.conll", "quoting sheet"),
        ("tag", "a.csv", "sheet"),
        ("tag", "a.jsonl", "header skip delimiter quoting sheet"),
        ("answer", "a.txt", "header skip delimiter quoting sheet"),
    ],
)
def test_just_the_options_that_cannot_act_are_refused(tmp_path, task, names, idle):
    files = [tmp_path / name for name in names.split()]
    for path in files:
        path.touch()
    for name, value in GIVEN.items():
        if name in idle.split():
            with pytest.raises(HeedfulError, match=f"{name} cannot act"):
                require_use(task, Columns(**{name: value}), files)
        else:
            require_use(task, Columns(**{name: value}), files)
