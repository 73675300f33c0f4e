import io
import sys

import pytest

from heedful.cli import main
from tests.support import loaded


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run a command in this process, on models that are already loaded, and return its output."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        main(arguments)
        return capsys.readouterr().out

    monkeypatch.setattr("heedful.cli.options.Running.load", _load_once)
    return command


def _load_once(running, default):
    return loaded(running.model or default, running.precision)
