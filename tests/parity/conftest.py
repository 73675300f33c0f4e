import functools

import pytest

from tests.parity.built import BUILDERS
from tests.parity.reference import both


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The folder of a stand-in checkpoint, by its name."""
    return functools.cache(lambda name: BUILDERS[name](tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def pair(request, built):
    """The checkpoint that the test is parametrised with, in both libraries."""
    return both(built(request.param) if request.param in BUILDERS else request.param)
