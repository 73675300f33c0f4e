import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is too large and too restricted for the repository."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("HEEDFUL_DATA", beside))
    if not folder.is_dir():
        pytest.skip(f"There are no data sets in {folder}. Name their folder in HEEDFUL_DATA.")
    return folder
